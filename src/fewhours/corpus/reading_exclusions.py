"""Accounting for every file of a corpus directory, and summarizing the exclusions in the log."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fewhours.corpus.layouts.common_voice import is_rejection_list
from fewhours.corpus.layouts.context import Exclusion, ScanContext, parse_origin
from fewhours.corpus.layouts.conventions import CORPUS_OUTPUT_TYPE
from fewhours.corpus.layouts.media import is_media, is_system_file, make_absolute
from fewhours.corpus.layouts.records import NO_AUDIO
from fewhours.corpus.layouts.sidecars import is_sidecar
from fewhours.corpus.layouts.sniffing import is_documentation
from fewhours.corpus.layouts.table_files import TABLE_SUFFIXES
from fewhours.corpus.rows import ROWS_PATH
from fewhours.corpus.utterance import Utterance
from fewhours.execution.progress import logger
from fewhours.fileio.names import fold_file_name
from fewhours.fileio.output_manifest import INPUT_DEPTH_KEY, MANIFEST_NAME, find_record, is_unmodified_output
from fewhours.fileio.tables import escape_surrogates, get_table_suffix
from fewhours.messages import format_count, format_list

# Each directory with the names of its subdirectories and files, parents first.
type FileTree = list[tuple[Path, list[str], list[str]]]

MAX_LOGGED_ERRORS = 5

# The auxiliary files of Kaldi, lhotse and Common Voice.
_METADATA_NAME = re.compile(
    r"(spk|utt|reco)2\w+|.*recordings.*\.jsonl(\.gz)?"
    r"|(clip_durations|\w*validated_sentences)\.tsv|.*qa-summary\.json"
)
_REASONS = {
    "metadata": "it is metadata that is not needed.",
    "rejection_list": "it lists clips that were rejected or not validated.",
    "derived_output": "it was converted from this corpus. To read it, pass it as an input of its own.",
    "hidden_file": "it is a hidden or temporary file.",
    "duplicate_link": "it links to a directory that is already scanned.",
    "unreadable_directory": "the directory cannot be listed. Check its permissions.",
    "unreferenced_audio": "no transcript refers to this recording.",
    "documentation": "it is documentation.",
    "unused_text": (
        "it is not part of the detected layout. If it contains transcripts, pass it as an input of its own."
    ),
    "unrecognized_file": "it is neither a recording nor a supported transcript format.",
}
# These are expected in a valid corpus. Any other exclusion may be lost data, and is a warning.
_LOG_LEVELS = {
    "derived_output": logging.INFO,
    **dict.fromkeys(("hidden_file", "documentation", "metadata"), logging.DEBUG),
    **dict.fromkeys(("duplicate_link", "unreferenced_audio", "unrecognized_file", "title_row"), logging.INFO),
    **dict.fromkeys(("rejection_list", "held_out_overlap", "known_speakers", "unvalidated"), logging.INFO),
}


def exclude_derived_files(tree: FileTree, context: ScanContext) -> FileTree:
    """Return `tree` without unedited conversions of it, which would hide later corrections."""
    remaining: FileTree = []
    for directory, subdirectories, names in tree:
        derived_names: set[str] = set()
        if (directory / MANIFEST_NAME).exists():
            max_depth = len(directory.relative_to(tree[0][0]).parts)
            derived_names = {name for name in names if _is_derived(directory / name, max_depth)}
        for name in sorted(derived_names):
            context.exclude(directory / name, "derived_output", _REASONS["derived_output"])
        remaining.append((directory, subdirectories, [name for name in names if name not in derived_names]))
    return remaining


def _is_derived(path: Path, max_depth: int) -> bool:
    record = find_record(path)
    if not record or record.output_type != CORPUS_OUTPUT_TYPE:
        return False
    is_source_scanned = record.metadata.get(INPUT_DEPTH_KEY) in range(max_depth + 1)
    return is_source_scanned and (is_media(path.name) or is_unmodified_output(path))


def account_for_files(
    utterances: list[Utterance], tree: FileTree, context: ScanContext
) -> tuple[list[Path], list[Exclusion]]:
    """Return the files used, and exclusions that cover every other entry of `tree`. Paths are absolute."""
    origins = {origin.rpartition(":")[0] or origin: origin for origin in (item.origin for item in utterances)}
    transcript_paths = {Path(parse_origin(origin)[0]) for origin in origins.values() if origin} - {ROWS_PATH}
    used_paths = {str(path): path for path in map(make_absolute, transcript_paths | context.used_files)}
    if not context.accepts_text_only:
        used_paths |= {str(item.audio): item.audio for item in utterances if item.audio != NO_AUDIO}

    # A file that one layout rejected may have been used, or rejected again, by another.
    exclusions: list[Exclusion] = []
    file_exclusions: dict[str, Exclusion] = {}
    for exclusion in context.exclusions:
        if exclusion.path != ROWS_PATH:
            exclusion = replace(exclusion, path=make_absolute(exclusion.path))
        key = str(exclusion.path)
        if exclusion.line is not None or exclusion.is_error:
            exclusions.append(exclusion)
        elif key not in used_paths:
            file_exclusions.setdefault(key, exclusion)
    reported_paths = {str(exclusion.path) for exclusion in exclusions}
    exclusions += [exclusion for key, exclusion in file_exclusions.items() if key not in reported_paths]

    entries = dict(_list_entries(tree))
    # On a case-insensitive file system, a listing may spell a file's name differently.
    folded_paths = {fold_file_name(key) for key in used_paths.keys() - entries.keys()}
    for key in sorted(entries.keys() - used_paths.keys() - reported_paths - file_exclusions.keys()):
        path = Path(key)
        if fold_file_name(key) in folded_paths:
            used_paths[key] = path
        elif not any(str(parent) in file_exclusions for parent in path.parents[:2]):
            code = entries[key] or _classify_unused_file(path, context)
            exclusions.append(Exclusion(path, code, _REASONS[code], is_error=code == "unreadable_directory"))
    return [used_paths[key] for key in sorted(used_paths)], exclusions


def _list_entries(tree: FileTree) -> Iterator[tuple[str, str | None]]:
    """Yield the absolute path of each file and skipped directory, with a code if the scan skipped it."""
    scanned_directories = {directory for directory, _, _ in tree}
    for directory, subdirectories, names in tree:
        prefix = os.path.join(make_absolute(directory), "")  # noqa: PTH118
        yield from ((prefix + name, None) for name in names)
        for name in set(os.listdir(directory)).difference(names, subdirectories):  # noqa: PTH208
            yield prefix + name, "hidden_file" if is_system_file(name) else "duplicate_link"
        for name in subdirectories:
            if directory / name not in scanned_directories:
                yield prefix + name, "unreadable_directory"


def _classify_unused_file(path: Path, context: ScanContext) -> str:
    if is_media(path.name):
        return "unreferenced_audio"
    if _METADATA_NAME.fullmatch(path.name):
        return "metadata"
    if is_rejection_list(path, context):
        return "rejection_list"
    if is_documentation(path):
        return "documentation"
    may_have_text = get_table_suffix(path) in TABLE_SUFFIXES or is_sidecar(path, context)
    return "unused_text" if may_have_text else "unrecognized_file"


def log_exclusions(exclusions: list[Exclusion]) -> None:
    """Log the first errors of each code individually, and one summary for the other exclusions of a code."""
    groups: dict[tuple[str, bool], list[Exclusion]] = defaultdict(list)
    for exclusion in exclusions:
        groups[exclusion.code, exclusion.is_error].append(exclusion)
    for (code, is_error), group in groups.items():
        level = _LOG_LEVELS.get(code, logging.WARNING)
        logged_count = MAX_LOGGED_ERRORS if is_error else 1
        messages = [f"Excluded {exclusion}" for exclusion in group[:logged_count]]
        if others := group[logged_count:]:
            noun = "file" if others[0].line is None else "line"
            locations = [f"{item.path.name}:{item.line}" if item.line else item.path.name for item in others]
            messages[-1] += f" Also excluded: {format_count(len(others), noun)} ({format_list(locations)})."
        for message in messages:
            logger.log(level, "%s", escape_surrogates(message))
