"""Scanning a corpus: the one detection chain, applied to a file, a directory tree or in-memory rows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.context import Exclusion, NoCorpusError, ScanContext
from fewhours.corpus.layouts.id_lists import is_superseded_test_split
from fewhours.corpus.layouts.media import MediaFinder, is_media, list_file_names, walk_directory
from fewhours.corpus.layouts.registry import LAYOUTS
from fewhours.corpus.layouts.sidecars import is_sidecar, read_sidecars, suggest_transcript_suffix
from fewhours.corpus.layouts.split_names import infer_directory_splits, parse_split_name
from fewhours.corpus.layouts.table_files import DELIMITED_SUFFIXES
from fewhours.corpus.reading_exclusions import (
    FileTree,
    account_for_files,
    exclude_derived_files,
    log_exclusions,
)
from fewhours.corpus.reading_metadata import check_single_language, normalize_metadata, select_references
from fewhours.corpus.reading_supplements import Listing, read_nested_tables, read_supplements
from fewhours.corpus.rows import ROWS_PATH, Rows, read_rows
from fewhours.corpus.utterance import SplitName, Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.fileio.names import fold_file_name
from fewhours.fileio.tables import get_table_suffix

type CorpusSource = str | os.PathLike[str] | Rows | Mapping[str, Rows]
# Each transcript file or listing directory, with its utterances.
type Sources = list[tuple[Path, list[Utterance]]]

UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or .csv"),
    **dict.fromkeys((".doc", ".docx", ".odt", ".pages", ".pdf"), "Save it as plain text"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "Extract it and pass the directory"),
    ".arrow": "Export the dataset with to_parquet()",
}


@dataclass(frozen=True)
class CorpusScan:
    """The utterances of a corpus. Each of its files is in `used_files` or has an entry in `exclusions`."""

    utterances: list[Utterance]
    used_files: list[Path]
    """The transcript files and the recordings, as absolute paths."""
    exclusions: list[Exclusion]
    """The files, and the lines of used files, that contribute no utterance."""


def read_corpus(path: CorpusSource, choices: Choices | None = None) -> list[Utterance]:
    """Return the utterances of a file, a directory or in-memory rows, with unique ids.

    An invalid row or file is skipped with a warning; `scan_corpus` also returns those.
    """
    return scan_corpus(path, choices).utterances


def scan_corpus(path: CorpusSource, choices: Choices | None = None) -> CorpusScan:
    """Like `read_corpus`, and also return the files used and the reason for every exclusion."""
    choices = choices or Choices()
    if isinstance(path, str | os.PathLike):
        return scan_path(Path(path), create_context(Path(path), choices))[0]
    context = ScanContext(choices, MediaFinder(choices.audio_dir or ROWS_PATH))
    return _complete_scan(ROWS_PATH, read_rows(path, context), [], context)[0]


def create_context(
    path: Path, choices: Choices, *, requires_audio: bool = True, is_hypothesis: bool = False
) -> ScanContext:
    """Validate `path` and `choices`, and return the context for scanning `path`."""
    if not path.exists():
        raise UserError(
            "there is no such file or directory. Check the path.", code="path_not_found", path=path
        )
    if choices.audio_dir and not Path(choices.audio_dir).is_dir():
        raise UserError(
            "there is no such directory. Check `audio_dir`.",
            code="path_not_found",
            path=choices.audio_dir,
            parameter="audio_dir",
        )
    is_directory, suffix = path.is_dir(), get_table_suffix(path)
    if not is_directory and suffix in UNSUPPORTED_SUFFIXES:
        raise UserError(
            f"{suffix} files are not supported. {UNSUPPORTED_SUFFIXES[suffix]}.",
            code="unsupported_format",
            path=path,
        )
    media = MediaFinder(Path(choices.audio_dir or (path if is_directory else path.parent)))
    return ScanContext(choices, media, requires_audio, is_hypothesis, is_single_file=not is_directory)


def scan_path(path: Path, context: ScanContext) -> tuple[CorpusScan, list[Utterance]]:
    """Return the scan of a file or directory, and the drafts that it excludes."""
    tree: FileTree = []
    if context.is_single_file:
        root, sources = path.parent, _read_file(path, context)
    else:
        tree = [
            (directory, list(subdirectories), names)
            for directory, subdirectories, names in walk_directory(path)
        ]
        root, sources = path, _read_tree(exclude_derived_files(tree, context), context)
    directories = [source if source.is_dir() else source.parent for source, _ in sources]
    splits = infer_directory_splits(set(directories), root)
    utterances = [
        replace(utterance, split=split) if split and not utterance.split else utterance
        for split, (_, source_utterances) in zip(map(splits.get, directories), sources, strict=True)
        for utterance in source_utterances
    ]
    return _complete_scan(path, utterances, tree, context)


def _complete_scan(
    path: Path, utterances: list[Utterance], tree: FileTree, context: ScanContext
) -> tuple[CorpusScan, list[Utterance]]:
    if conflicts := context.media.find_conflicts():
        utterances = [
            replace(item, audio=conflicts.get((item.origin, item.audio), item.audio)) for item in utterances
        ]
    utterances, drafts = select_references(utterances, path, context)
    # A recognizer may output nothing, and a text file may be empty.
    may_be_empty = context.accepts_text_only and (context.is_hypothesis or not context.exclusions)
    if not utterances and (context.errors or not may_be_empty):
        raise _explain_empty_corpus(path, tree, context)
    used_files, exclusions = account_for_files(utterances, tree, context)
    log_exclusions(exclusions)
    return CorpusScan(normalize_metadata(utterances, context), used_files, exclusions), drafts


def _explain_empty_corpus(path: Path, tree: FileTree, context: ScanContext) -> UserError:
    for error in context.errors:
        if not isinstance(error, NoCorpusError):
            return error
    files = [directory / name for directory, _, names in tree for name in names]
    if not context.choices.transcript_suffix and (suffix := suggest_transcript_suffix(files)):
        return NoCorpusError(
            f"no transcripts were found. If the {suffix} files are plain-text transcripts, set "
            f"`transcript_suffix` to {suffix}.",
            code="no_corpus",
            path=path,
            parameter="transcript_suffix",
        )
    if context.errors:
        return context.errors[0]
    cause = (
        f"The first exclusion: {context.exclusions[0]}"
        if context.exclusions
        else "A corpus is a table with audio and text columns, a directory of recordings with .txt, .eaf, "
        ".TextGrid or subtitle files, or a published layout such as Common Voice or Kaldi. If nothing is "
        "transcribed yet, start with: fewhours app"
    )
    return NoCorpusError(f"no transcribed audio was found. {cause}", code="no_corpus", path=path)


def _read_listing(directory: Path, names: list[str], context: ScanContext) -> list[Utterance] | None:
    """Read the first registered layout that yields utterances; return None if none is detected."""
    utterances = None
    for layout in LAYOUTS:
        if paths := layout.detect(directory, names, context):
            utterances = layout.read(paths, context)
            if utterances:
                break
            # A rejected file must not be reinterpreted by a more permissive layout.
            names = [name for name in names if directory / name not in paths]
    return utterances


def _read_file(path: Path, context: ScanContext) -> Sources:
    if is_media(path.name):
        files = [
            path.parent / name
            for name in list_file_names(path.parent)
            if fold_file_name(Path(name).stem) == fold_file_name(path.stem)
        ]
        return read_sidecars(files, context, set())
    utterances = _read_listing(path.parent, [path.name], context)
    return read_sidecars([path], context, set()) if utterances is None else [(path, utterances)]


def _read_tree(tree: FileTree, context: ScanContext) -> Sources:
    """Read each directory that has a listing from that listing, and the rest as sidecar files."""
    sources: Sources = []
    unclaimed_files: list[Path] = []
    skipped_directories: set[Path] = set()
    # A listing with predefined splits defines an experiment, so nothing is added to it.
    extensible_listings: dict[Path, Listing] = {}
    for directory, subdirectories, names in tree:
        check_cancelled()
        if directory in skipped_directories:
            listing = next(filter(None, map(extensible_listings.get, directory.parents)), None)
            if listing and (nested_utterances := read_nested_tables(directory, names, listing, context)):
                sources.append((directory, nested_utterances))
            skipped_directories.update(directory / name for name in subdirectories)
        elif directory != tree[0][0] and is_superseded_test_split(directory):
            context.exclude(
                directory, "known_speakers", "the test split is 'test', whose speakers are unseen."
            )
            skipped_directories.update(directory / name for name in subdirectories)
        elif utterances := _read_directory(directory, names, context):
            sources.append((directory, utterances))
            # Only a split that the listing lacks, such as `test/` beside `train.tsv`, is still searched.
            splits: set[SplitName | None] = {utterance.split for utterance in utterances}
            if splits == {None}:
                extensible_listings[directory] = Listing(utterances)
            skipped_directories.update(
                directory / name
                for name in subdirectories
                if None in splits or parse_split_name(name) in {*splits, None}
            )
        else:
            unclaimed_files += [directory / name for name in names]
    if context.requires_audio:
        check_single_language(sources, tree[0][0] if tree else Path())
    elif not any(is_media(name) for _, _, names in tree for name in names):
        # Without recordings, a .txt file is running text instead of one clip's transcript.
        unclaimed_files = [path for path in unclaimed_files if is_sidecar(path, context)]
    if supplement_files := _list_supplement_files(tree, set(extensible_listings)):
        listed = [utterance for _, utterances in sources for utterance in utterances]
        sources += read_supplements(supplement_files, Listing(listed), context)
    if all(is_media(path.name) for path in unclaimed_files):
        return sources
    claimed_audio = {utterance.audio for _, utterances in sources for utterance in utterances}
    return sources + read_sidecars(unclaimed_files, context, claimed_audio)


def _list_supplement_files(tree: FileTree, roots: set[Path]) -> list[Path]:
    """Return the files in and below `roots`; none if they have no possible transcript file."""
    entries = [
        (directory, name)
        for directory, _, names in tree
        if directory in roots or not roots.isdisjoint(directory.parents)
        for name in names
    ]
    if all(is_media(name) or name.endswith(DELIMITED_SUFFIXES) for _, name in entries):
        return []
    return [directory / name for directory, name in entries]


def _read_directory(directory: Path, names: list[str], context: ScanContext) -> list[Utterance] | None:
    try:
        return _read_listing(directory, [name for name in names if not is_media(name)], context)
    except UserError as error:
        # Skipping a split's file, or both of two conflicting tables, would change the experiment.
        path = Path(error.path or directory)
        if (
            error.code == "conflicting_tables"
            or parse_split_name(path.name)
            or parse_split_name(directory.name)
        ):
            raise
        context.report_error(error, directory)
        return None
