"""The transcript files that supplement a table: those of recordings that it does not list."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import is_file, is_media
from fewhours.corpus.layouts.sidecars import Source, is_sidecar, read_sidecars
from fewhours.corpus.layouts.table_files import detect_tables, read_tables
from fewhours.corpus.utterance import Utterance, make_sentence_key
from fewhours.errors import UserError
from fewhours.fileio.names import fold_file_name

# With this fraction of a file's text in the table, the table's clips were cut from that file's recording.
MIN_EXPORTED_FRACTION = 0.5


@dataclass(frozen=True)
class Listing:
    """The utterances of a table, indexed for comparison with other transcripts."""

    utterances: list[Utterance]

    @cached_property
    def recordings(self) -> set[Path]:
        return {item.audio for item in self.utterances}

    @cached_property
    def _sentence_keys(self) -> set[str]:
        return {make_sentence_key(item.text) for item in self.utterances}

    def contains_text_of(self, utterances: list[Utterance]) -> bool:
        keys = [make_sentence_key(item.text) for item in utterances]
        listed_length = sum(len(key) for key in keys if key in self._sentence_keys)
        return listed_length >= MIN_EXPORTED_FRACTION * sum(map(len, keys))


def read_nested_tables(
    directory: Path, names: list[str], listing: Listing, context: ScanContext
) -> list[Utterance]:
    """Read the tables of a listing's subdirectory, if they have other recordings and texts than `listing`."""
    # The exclusions of a table that is not used would be misleading.
    table_context = replace(context, used_files=set(), exclusions=[], errors=[])
    try:
        paths = detect_tables(directory, [name for name in names if not is_media(name)], table_context)
        utterances = read_tables(paths, table_context)
    except UserError:
        return []
    recordings = {item.audio for item in utterances}
    if not any(map(is_file, recordings)) or any(item.split for item in utterances):
        return []
    if not recordings.isdisjoint(listing.recordings) or listing.contains_text_of(utterances):
        return []
    context.exclusions += table_context.exclusions
    context.errors += table_context.errors
    context.mark_used(*table_context.used_files)
    return utterances


def read_supplements(files: list[Path], listing: Listing, context: ScanContext) -> list[Source]:
    """Read the transcripts among `files` whose recordings exist and are not those of `listing`."""
    listed_stems = set(map(_get_stem, listing.recordings))
    files = [path for path in files if is_media(path.name) or path not in context.used_files]
    # Comparing names avoids parsing the alignments that a published corpus has for every clip.
    files = [path for path in files if _get_stem(path) not in listed_stems]
    if not (unlisted_stems := {_get_stem(path) for path in files if is_media(path.name)}):
        return []
    paths = [
        path
        for path in files
        if not is_media(path.name)
        and (
            is_sidecar(path, context) or (path.suffix.lower() == ".txt" and _get_stem(path) in unlisted_stems)
        )
    ]
    if not paths:
        return []
    # A file counts as used only if its source is selected below.
    file_context = replace(context, used_files=set())
    try:
        sources = read_sidecars(paths, file_context, listing.recordings)
    except UserError as error:
        context.report_error(error, paths[0])
        return []
    selected = []
    for path, utterances in sources:
        is_segmented = any(item.start is not None for item in utterances)
        if is_segmented and listing.contains_text_of(utterances):
            context.exclude(path, "superseded_transcript", "a table lists its segments as clips.")
        elif all(map(is_file, {item.audio for item in utterances})):
            selected.append((path, utterances))
    return selected


def _get_stem(path: Path) -> str:
    return fold_file_name(path.stem)
