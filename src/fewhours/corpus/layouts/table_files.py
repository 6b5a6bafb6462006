"""The table layout: which files are transcript tables, and how the tables of one directory combine."""

import re
from dataclasses import replace
from pathlib import Path

from fewhours.corpus.layouts.common_voice import is_rejection_list, parse_common_voice
from fewhours.corpus.layouts.context import NoCorpusError, ScanContext
from fewhours.corpus.layouts.media import MEDIA_SUFFIXES, get_media_stem
from fewhours.corpus.layouts.parquet import read_parquet
from fewhours.corpus.layouts.sidecars import is_sidecar
from fewhours.corpus.layouts.sniffing import is_documentation, sniff_lines
from fewhours.corpus.layouts.split_names import (
    get_name_qualifiers,
    infer_split,
    parse_split_name,
    warn_unconfirmed_split,
)
from fewhours.corpus.layouts.study_run import read_study_run
from fewhours.corpus.layouts.table import parse_utterances
from fewhours.corpus.layouts.table_columns import get_header_names, is_text_header
from fewhours.corpus.layouts.table_header import open_table
from fewhours.corpus.utterance import SplitName, Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.fileio.table_model import MAX_HEADER_SEARCH_ROWS, count_header_matches, normalize_column_name
from fewhours.fileio.tables import JSON_SUFFIXES, WORKBOOK_SUFFIXES, get_table_suffix

DELIMITED_SUFFIXES = (".tsv", ".csv", ".psv", ".tab")
STRUCTURED_SUFFIXES = (".parquet", *WORKBOOK_SUFFIXES, *JSON_SUFFIXES)
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *STRUCTURED_SUFFIXES, ".txt")
# Most such files in a corpus are transcripts, licenses or settings.
GENERIC_SUFFIXES = (".txt", ".json")

_MEDIA_NAME = "(?:" + "|".join(map(re.escape, MEDIA_SUFFIXES)) + ")"
_DELIMITED_ROW = re.compile(rf"\S\s*\t\s*\S|{_MEDIA_NAME}\s*[,;|]|[,;|]\S+{_MEDIA_NAME}$|^[\w-]*\d\|", re.I)

type UtterancesByTable = dict[Path, list[Utterance]]


def detect_tables(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    if context.is_single_file:
        paths = [directory / name for name in names if not is_sidecar(directory / name, context)]
        return [path for path in paths if context.requires_audio or _is_tabular(path, context)]
    # A file with the name of a recording is that recording's transcript.
    paths = [
        directory / name
        for name in names
        if not (
            name.lower().endswith(GENERIC_SUFFIXES)
            and context.media.list_recordings(get_media_stem(name.rpartition(".")[0]))
        )
    ]
    return [
        path
        for path in paths
        if (suffix := get_table_suffix(path)) in TABLE_SUFFIXES
        and (suffix not in GENERIC_SUFFIXES or _may_list_recordings(path, context))
        and not is_sidecar(path, context)
    ]


def _is_tabular(path: Path, context: ScanContext) -> bool:
    """Distinguish a table from plain text, whose sentences contain commas too."""
    suffix = get_table_suffix(path)
    if suffix in STRUCTURED_SUFFIXES or suffix == ".trn":
        return suffix != ".trn"
    lines = sniff_lines(path, context.choices.encoding)
    if not lines or is_text_header(path, lines[0], context.choices):
        return False
    if suffix in DELIMITED_SUFFIXES:
        has_separators = 2 * sum(bool(re.search("[|;,]", line)) for line in lines) > len(lines)
        if has_separators or any("\t" in line for line in lines):
            return True
    keys = set(map(normalize_column_name, get_header_names(context.choices)))
    rows = (re.split("[\t|]|[;,](?! )", line.replace('"', "")) for line in lines[:MAX_HEADER_SEARCH_ROWS])
    has_header = any(count_header_matches(cells, keys) > 1 for cells in rows)
    return has_header or 2 * sum(bool(_DELIMITED_ROW.search(line[:1000])) for line in lines) >= len(lines)


def _may_list_recordings(path: Path, context: ScanContext) -> bool:
    if is_documentation(path):
        return False
    text = "\n".join(sniff_lines(path, context.choices.encoding))
    has_tabs = get_table_suffix(path) == ".txt" and "\t" in text
    return bool(has_tabs or parse_split_name(path.name) or re.search(_MEDIA_NAME, text, re.IGNORECASE))


def read_tables(paths: list[Path], context: ScanContext) -> list[Utterance]:
    if context.is_single_file:
        return _read_table_file(paths[0], context)
    tables: UtterancesByTable = {}
    for path in sorted(paths, key=lambda path: parse_split_name(path.name) is None):
        check_cancelled()
        if is_rejection_list(path, context):
            continue
        try:
            if utterances := _read_table_file(path, context):
                tables[path] = utterances
        except UserError as error:
            is_generic = get_table_suffix(path) in GENERIC_SUFFIXES
            if parse_split_name(path.name) and not is_generic and not get_name_qualifiers(_get_stem(path)):
                raise  # Without this table, a generated split would replace the corpus's own.
            if get_table_suffix(path) != ".txt" or not isinstance(error, NoCorpusError):
                context.report_error(error, path)
    return _merge_tables(_exclude_split_sources(tables, context), context)


def _read_table_file(path: Path, context: ScanContext) -> list[Utterance]:
    if get_table_suffix(path) == ".parquet":
        return read_parquet(path, context)
    if run_table := read_study_run(path, context):
        return parse_utterances(
            run_table, replace(context, choices=replace(context.choices, text_column=None))
        )
    table = open_table(path, context)
    return (parse_common_voice if table.find_columns(["client_id"]) else parse_utterances)(table, context)


def _get_stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _exclude_split_sources(tables: UtterancesByTable, context: ScanContext) -> UtterancesByTable:
    """Exclude the tables that a predefined split was made from, such as `all.csv` beside `train.csv`.

    A name such as `teacher-training.csv` is not evidence of a predefined split.
    """
    splits = {path: split for path in tables if (split := parse_split_name(path.name))}
    held_out_qualifiers = {get_name_qualifiers(_get_stem(path)) for path in splits if splits[path] != "train"}
    train_paths = [
        path
        for path, split in splits.items()
        if split == "train" and get_name_qualifiers(_get_stem(path)) in {(), ("of",), *held_out_qualifiers}
    ]
    if not train_paths:
        return tables
    train_audio = {utterance.audio for path in train_paths for utterance in tables[path]}
    selected = {}
    for path, utterances in tables.items():
        if path in splits or not (held_out_qualifiers or train_audio & {item.audio for item in utterances}):
            selected[path] = utterances
        else:
            context.exclude(
                path,
                "outside_split",
                f"{train_paths[0].name} defines this directory's training data. To use this table too, "
                "pass it as a corpus of its own.",
            )
    return selected


def _merge_tables(tables: UtterancesByTable, context: ScanContext) -> list[Utterance]:
    """Concatenate the tables. A clip in both a split's table and a general table belongs to the split."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    sibling_splits = {parse_split_name(path.name) for path in tables}
    merged: list[Utterance] = []
    first_tables: dict[tuple[Path, float | None], Path] = {}
    tables_by_content: dict[tuple[object, ...], Path] = {}
    for path, utterances in tables.items():
        content = tuple((item.audio, item.start, item.end, item.text, item.split) for item in utterances)
        if (original := tables_by_content.setdefault(content, path)) != path:
            context.exclude(path, "duplicate_table", f"it has the same clips and texts as {original.name}.")
            continue
        split = parse_split_name(path.name)
        if split and _is_split_unconfirmed(path, tables, sibling_splits):
            warn_unconfirmed_split(path)
            utterances = [replace(utterance, split=None) for utterance in utterances]
        context.mark_used(path)
        for utterance in utterances:
            first_table = first_tables.setdefault((utterance.audio, utterance.start), path)
            if first_table != path and parse_split_name(first_table.name) == split:
                raise UserError(
                    f"{first_table.name} and {path.name} both list {utterance.audio.name}. Pass one table "
                    "instead of the directory, or move the other.",
                    code="conflicting_tables",
                    path=path.parent,
                )
            if first_table == path or split:
                merged.append(utterance)
    return merged


def _is_split_unconfirmed(
    path: Path, tables: UtterancesByTable, sibling_splits: set[SplitName | None]
) -> bool:
    """`Dev.csv` beside `Anu.csv` is a speaker. Beside `all.csv`, which has its clips too, it is a split."""
    if infer_split(_get_stem(path), sibling_splits):
        return False
    split = parse_split_name(path.name)
    other_audio = {item.audio for other, utterances in tables.items() if other != path for item in utterances}
    return all(utterance.split == split and utterance.audio not in other_audio for utterance in tables[path])
