"""Reading transcripts without their audio, for scoring and for language models."""

import shutil
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.context import Exclusion, NoCorpusError, ScanContext, parse_origin
from fewhours.corpus.layouts.media import is_file, is_media, list_files, walk_directory
from fewhours.corpus.layouts.records import NO_AUDIO, TextRecord
from fewhours.corpus.layouts.registry import LAYOUTS, PLAIN_TEXT
from fewhours.corpus.layouts.sidecars import is_sidecar
from fewhours.corpus.layouts.sniffing import is_documentation
from fewhours.corpus.layouts.split_names import infer_directory_splits, infer_split, parse_split_name
from fewhours.corpus.layouts.table_files import TABLE_SUFFIXES
from fewhours.corpus.layouts.text_lines import read_lines
from fewhours.corpus.reading import create_context, scan_path
from fewhours.corpus.reading_exclusions import FileTree, account_for_files, log_exclusions
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, logger
from fewhours.fileio.output_manifest import find_record
from fewhours.fileio.tables import get_table_suffix
from fewhours.formats import read_segments
from fewhours.messages import format_count


@dataclass(frozen=True)
class Transcripts:
    """The utterances of a file or directory, read without their audio."""

    path: Path
    utterances: list[Utterance]
    has_ids: bool
    is_timed: bool = False
    """Whether the utterances are the timed segments of annotation, subtitle, STM or CTM files."""
    used_files: list[Path] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    excluded_drafts: list[Utterance] = field(default_factory=list)
    """The segments that are not references: unedited machine text, and those that an STM file ignores."""

    @property
    def has_audio(self) -> bool:
        """Whether the utterances refer to recordings, which may or may not exist."""
        return any(utterance.audio != NO_AUDIO for utterance in self.utterances)

    @property
    def sentences(self) -> list[str]:
        """Each utterance's text; for a directory of text files, their lines."""
        texts = [utterance.text for utterance in self.utterances]
        if self.path.is_dir() and not self.has_audio:
            return [line for text in texts for line in text.split("\n")]
        return texts

    @cached_property
    def texts(self) -> dict[str, str] | list[str]:
        """The texts by id, or in order if there are no ids. A repeated or empty id raises `UserError`."""
        if not self.has_ids:
            return [utterance.text for utterance in self.utterances]
        texts = {utterance.id: utterance.text for utterance in self.utterances}
        if len(texts) < len(self.utterances) or "" in texts:
            _check_ids(self.utterances)
        return texts

    @property
    def speakers(self) -> list[str | None] | None:
        return _collapse_empty([utterance.speaker for utterance in self.utterances])

    @property
    def languages(self) -> list[str | None] | None:
        return _collapse_empty([utterance.language for utterance in self.utterances])

    @property
    def durations(self) -> list[float | None] | None:
        """In seconds, where a duration column or the times give them."""
        return _collapse_empty(list(map(_get_duration_seconds, self.utterances)))


def _collapse_empty[T](values: list[T | None]) -> list[T | None] | None:
    return values if any(values) else None


def _get_duration_seconds(utterance: Utterance) -> float | None:
    if utterance.start is not None and utterance.end is not None:
        return utterance.end - utterance.start
    return utterance.duration_seconds if isinstance(utterance, TextRecord) else None


def _check_ids(utterances: list[Utterance]) -> None:
    first_utterances: dict[str, Utterance] = {}
    for utterance in utterances:
        first = first_utterances.setdefault(utterance.id, utterance)
        if first is not utterance or not utterance.id:
            path, line = parse_origin(utterance.origin)
            cause = f"the id {first.id!r} is also at {first.origin}" if utterance.id else "this row has no id"
            raise UserError(
                f"{cause}. Give each utterance a unique id.",
                code="duplicate_id" if utterance.id else "missing_id",
                path=path,
                line=line,
            )


def read_transcripts(
    path: str | PathLike[str], choices: Choices | None = None, *, is_hypothesis: bool = False
) -> Transcripts:
    """Read a corpus in any layout, a table or list without audio, or plain text with one utterance per line.

    With `is_hypothesis`, drafts are included and a table's hypothesis column is preferred.
    """
    with _spool_pipe(Path(path)) as file_path:
        context = create_context(
            file_path, choices or Choices(), requires_audio=False, is_hypothesis=is_hypothesis
        )
        return replace(_read_transcripts(file_path, context), path=Path(path))


def read_sentences(
    path: str | PathLike[str], choices: Choices | None = None, *, include_held_out: bool = False
) -> list[str]:
    """Return the texts of any input of `read_transcripts`, without dev and test unless `include_held_out`."""
    with _spool_pipe(Path(path)) as file_path:
        context = create_context(file_path, choices or Choices(), requires_audio=False)
        context.accepts_word_ids = False
        if _is_plain_text(file_path, context):  # An object per line would be slow for millions of lines.
            return read_lines(file_path, context)[0]
        transcripts = _read_transcripts(file_path, context)
    splits = {utterance.split for utterance in transcripts.utterances}
    if include_held_out or not splits & {"dev", "test"}:
        return transcripts.sentences
    if splits == {"dev", "test"}:
        raise UserError(
            "every transcript is marked dev or test. To use them as training text, set `resplit`.",
            code="only_held_out_text",
            path=path,
            parameter="resplit",
        )
    if len(splits) == 1:  # As for training, a mark that every utterance has is ignored.
        logger.warning("%s: every transcript is marked %s; all are used.", path, splits.pop())
        return transcripts.sentences
    utterances = [utterance for utterance in transcripts.utterances if utterance.split in (None, "train")]
    excluded_count = len(transcripts.utterances) - len(utterances)
    logger.info("%s: excluded %s of dev and test.", path, format_count(excluded_count, "transcript"))
    return replace(transcripts, utterances=utterances).sentences


@contextmanager
def _spool_pipe(path: Path) -> Generator[Path]:
    """Yield `path`, or for a pipe a temporary copy, because detection reads a file more than once."""
    if not path.is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, path.name)
        with path.open("rb") as source, copy_path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
        yield copy_path


def _is_plain_text(path: Path, context: ScanContext) -> bool:
    """Return whether `path` is plain text that cannot contain drafts."""
    if not context.is_single_file or is_media(path.name) or find_record(path):
        return False
    return (
        next((item for item in LAYOUTS if item.detect(path.parent, [path.name], context)), None) is PLAIN_TEXT
    )


def _read_transcripts(path: Path, context: ScanContext) -> Transcripts:
    try:
        scan, drafts = scan_path(path, context)
    except NoCorpusError:
        if context.is_single_file or not (transcripts := _read_text_directory(path, context)):
            raise
        return transcripts
    utterances = scan.utterances
    is_timed = False
    if all(utterance.start is not None for utterance in utterances):
        source_paths = set(map(Path, {parse_origin(item.origin)[0] for item in utterances})) or {path}
        is_timed = all(is_sidecar(source_path, context) for source_path in source_paths)
        if ignored_origins := _find_ignored_origins(source_paths, context):
            drafts += [utterance for utterance in utterances if utterance.origin in ignored_origins]
            utterances = [utterance for utterance in utterances if utterance.origin not in ignored_origins]
    has_ids = any(utterance.id for utterance in utterances)
    return Transcripts(path, utterances, has_ids, is_timed, scan.used_files, scan.exclusions, drafts)


def _find_ignored_origins(paths: set[Path], context: ScanContext) -> set[str]:
    """Return the origins of the segments that STM files exclude from scoring."""
    return {
        f"{path}:{annotation.line}"
        for path in paths
        if path.suffix.lower() == ".stm" and is_file(path)
        for annotation in read_segments(path, encoding=context.choices.encoding)
        if annotation.is_ignored
    }


def _read_text_directory(root: Path, scan_context: ScanContext) -> Transcripts | None:
    """Read each text file of a directory without recordings. A plain-text file is one utterance."""
    context = create_context(root, scan_context.choices, requires_audio=False)
    tree: FileTree = list(walk_directory(root))
    if any(is_media(name) for _, _, names in tree for name in names):
        return None
    suffixes = (*TABLE_SUFFIXES, ".trn", ".lab", (context.choices.transcript_suffix or ".txt").lower())
    paths = [
        path
        for path in list_files(root)
        if (get_table_suffix(path) in suffixes or path.name == "text") and not is_documentation(path)
    ]
    directory_splits = infer_directory_splits({path.parent for path in paths}, root)
    file_splits = {parse_split_name(path.name) for path in paths}
    utterances: list[Utterance] = []
    for path in paths:
        check_cancelled()
        split = infer_split(path.name.partition(".")[0], file_splits) or directory_splits[path.parent]
        with context.isolate_errors(path):
            file_context = create_context(
                path, context.choices, requires_audio=False, is_hypothesis=scan_context.is_hypothesis
            )
            file_context.accepts_word_ids = scan_context.accepts_word_ids
            utterances += [
                replace(utterance, split=split)
                if split and not (utterance.split or context.choices.resplit)
                else utterance
                for utterance in _read_text_file(path, file_context)
            ]
    if not utterances:
        if context.errors:
            raise context.errors[0]
        return None
    used_files, exclusions = account_for_files(utterances, tree, context)
    log_exclusions(exclusions)
    has_ids = all(utterance.id for utterance in utterances)
    return Transcripts(root, utterances, has_ids, used_files=used_files, exclusions=exclusions)


def _read_text_file(path: Path, context: ScanContext) -> list[Utterance]:
    if _is_plain_text(path, context):
        lines = read_lines(path, context)[0]
    else:
        utterances = scan_path(path, context)[0].utterances
        if any(utterance.id or utterance.split for utterance in utterances):
            return utterances
        lines = [utterance.text for utterance in utterances]
    return [TextRecord(id=path.stem, text="\n".join(lines), origin=f"{path}:1")]
