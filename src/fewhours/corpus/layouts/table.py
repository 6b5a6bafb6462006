"""The one reader of transcript tables: users' tables, the native manifest, NeMo, audiofolder and FLEURS."""

import math
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fewhours.corpus.layouts import table_columns
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.conventions import make_segment_id
from fewhours.corpus.layouts.media import MEDIA_SUFFIXES, get_media_stem, is_file, is_media, make_absolute
from fewhours.corpus.layouts.records import NO_AUDIO, TextRecord
from fewhours.corpus.layouts.split_names import SPLIT_ALIASES, parse_split_name
from fewhours.corpus.layouts.table_columns import find_audio_column, find_text_column, make_cell_getter
from fewhours.corpus.layouts.table_header import infer_header
from fewhours.corpus.layouts.table_times import (
    TimeColumns,
    check_time_columns,
    clear_source_times,
    find_blank_times,
)
from fewhours.corpus.utterance import SplitName, Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.table_model import Row, Table
from fewhours.fileio.versions import check_format_version
from fewhours.messages import format_list

# Version 2 adds `channel` and `track`.
MANIFEST_VERSION = 2
VERSION_KEY = "fewhours_manifest"

_EMBEDDED_ROW = re.compile(rf"\n.*({'|'.join(map(re.escape, MEDIA_SUFFIXES))})\s*([,;|]|$)", re.I | re.M)
_POSITIVE_INTEGER = re.compile(r"[1-9][0-9]{0,5}")


def parse_utterances(
    table: Table, context: ScanContext, audio_directory: Path | None = None
) -> list[Utterance]:
    """Return an utterance per valid row, and report the other rows to `context`.

    Audio paths are relative to `audio_directory`, by default the table's directory.
    """
    path, directory = table.path, make_absolute(audio_directory or table.path.parent)
    if not table.header:
        table, subdirectory = infer_header(table, context)
        directory /= subdirectory
    is_manifest = _check_manifest_version(table)
    table = _select_first_system(table, context)
    parser = _RowParser(table, context, directory, is_manifest)
    errors, utterances, valid_rows = list(table.row_errors), [], []
    for row in table.rows:
        try:
            utterances.append(parser.parse_row(row))
            valid_rows.append(row)
        except UserError as error:
            if error.path is None:
                error.path, error.line = path, row.line
            errors.append(error)
    if context.requires_audio:
        check_time_columns(utterances, list(map(parser.get_audio_name, valid_rows)), path)
        # A manifest omits a time on purpose.
        blank_times = {} if is_manifest else find_blank_times(utterances)
        for index, boundary in blank_times.items():
            message = f"the {boundary} time is blank. Enter it, or delete the row."
            errors.append(UserError(message, code="missing_time", path=path, line=valid_rows[index].line))
        utterances = [utterance for index, utterance in enumerate(utterances) if index not in blank_times]
        utterances = clear_source_times(utterances, path)
    for row in table.title_rows:
        context.exclude(path, "title_row", "this row precedes the table.", row.line)
    for row_error in sorted(errors, key=lambda error: error.line or 0):
        context.report_error(row_error, path)
    if parser.audio_column is None or any(utterance.split for utterance in utterances):
        return utterances
    return _assign_splits_by_directory(utterances, directory)


class _RowParser:
    def __init__(self, table: Table, context: ScanContext, directory: Path, is_manifest: bool) -> None:
        self.context, self.directory, self.path_name = context, directory, str(table.path)
        self.audio_column = find_audio_column(table, context)
        self.text_column = find_text_column(table, context)
        self.times = TimeColumns(table, self.audio_column)
        self.default_split = parse_split_name(table.path.name)
        self.get_speaker = make_cell_getter(table, table_columns.SPEAKER_NAMES)
        self.get_language = make_cell_getter(table, table_columns.LANGUAGE_NAMES)
        self.get_split = make_cell_getter(table, table_columns.SPLIT_COLUMN_NAMES)
        self.get_duration = make_cell_getter(table, table_columns.DURATION_NAMES)
        # In users' tables, `channel` and `track` often mean a broadcaster and a CD track.
        prefix = "" if is_manifest else "audio_"
        self.get_channel = make_cell_getter(table, (f"{prefix}channel",))
        self.get_track = make_cell_getter(table, (f"{prefix}track",))
        id_names: tuple[str, ...] = table_columns.ID_NAMES
        if self.audio_column is None:
            id_names += table_columns.FALLBACK_ID_NAMES
            if 0 not in (self.text_column, *table.find_columns(table_columns.ALL_NAMES)):
                id_names += (table.header[0],)
        self.get_id = make_cell_getter(table, id_names)
        if self.audio_column is not None and len(set(map(self.get_id, table.rows)) - {None}) < len(
            table.rows
        ):
            self.get_id = lambda row: None
        # The usual table for scoring. It needs no lookups of the other columns, which dominate the time.
        self.has_only_id_and_text = (
            context.accepts_text_only
            and self.audio_column is None
            and {*table.find_columns(table_columns.ID_NAMES), self.text_column}
            == set(range(len(table.header)))
        )

    def get_audio_name(self, row: Row) -> str:
        return "" if self.audio_column is None else row.cells[self.audio_column]

    def parse_row(self, row: Row) -> Utterance:
        origin, text = f"{self.path_name}:{row.line}", row.cells[self.text_column]
        if self.has_only_id_and_text and "\n" not in text:
            return TextRecord(id=self.get_id(row) or "", text=text, split=self.default_split, origin=origin)
        audio_name = self.get_audio_name(row)
        if "\n" in text and _EMBEDDED_ROW.search(text):
            raise UserError(
                'an unclosed " makes the following rows part of this cell. Close it, or write it as "".',
                code="unclosed_quote",
            )
        split = self._parse_split(row)
        if self.context.accepts_text_only:
            return self._parse_text_record(row, audio_name, split, origin)
        audio = self.context.locate_audio(audio_name or "(unspecified)", self.directory, origin)
        if not text and not is_media(audio_name) and not is_file(audio):
            raise UserError(
                "this row has neither an audio file nor a transcript. Delete it.", code="empty_row"
            )
        start, end = self.times.parse_span(row)
        return Utterance(
            id=self.get_id(row) or make_segment_id(get_media_stem(audio_name) or f"line-{row.line}", start),
            audio=audio,
            text=text,
            speaker=self.get_speaker(row),
            language=self.get_language(row),
            start=start,
            end=end,
            channel=_parse_ordinal(self.get_channel(row), "channel"),
            track=_parse_ordinal(self.get_track(row), "track"),
            split=split,
            origin=origin,
        )

    def _parse_text_record(
        self, row: Row, audio_name: str, split: SplitName | None, origin: str
    ) -> TextRecord:
        try:
            start, end = self.times.parse_span(row)
        except UserError:  # The text is usable without its times.
            start = end = None
        return TextRecord(
            id=self.get_id(row) or (audio_name and make_segment_id(audio_name, start)),
            audio=self.directory / audio_name if audio_name else NO_AUDIO,
            audio_name=audio_name,
            text=row.cells[self.text_column],
            speaker=self.get_speaker(row),
            language=self.get_language(row),
            start=start,
            end=end,
            duration_seconds=_parse_duration(self.get_duration(row)),
            split=split,
            origin=origin,
        )

    def _parse_split(self, row: Row) -> SplitName | None:
        cell = self.get_split(row)
        if not cell or self.context.choices.resplit or cell.lower() in ("none", "unassigned"):
            return self.default_split
        if split := parse_split_name(cell):
            return split
        raise UserError(
            f"the split {cell!r} is unknown. Write train, dev, test or nothing, or set `resplit`.",
            code="unknown_split",
        )


def _parse_ordinal(cell: str | None, name: str) -> int | None:
    if cell and not _POSITIVE_INTEGER.fullmatch(cell):
        raise UserError(f"the {name} {cell!r} is invalid. Write an integer from 1.", code=f"invalid_{name}")
    return int(cell) if cell else None


def _parse_duration(cell: str | None) -> float | None:
    """Durations only group the results of scoring, so an invalid one is ignored."""
    if cell:
        with suppress(ValueError):
            duration_seconds = float(cell.replace(",", "."))
            return duration_seconds if math.isfinite(duration_seconds) else None
    return None


def _check_manifest_version(table: Table) -> bool:
    """Return whether `table` is a native manifest. Reject one that has an unsupported version."""
    columns = table.find_columns([VERSION_KEY])
    for cell in {row.cells[column] for column in columns for row in table.rows} - {""}:
        version = int(cell) if _POSITIVE_INTEGER.fullmatch(cell) else cell
        check_format_version(version, MANIFEST_VERSION, table.path)
    return bool(columns)


def _select_first_system(table: Table, context: ScanContext) -> Table:
    """Return the rows of one system: the table of an evaluation repeats every utterance for each system."""
    if not (table.find_columns(["system"]) and table.find_columns(table_columns.HYPOTHESIS_NAMES)):
        return table
    get_system = make_cell_getter(table, ("system",))
    systems = list(dict.fromkeys(map(get_system, table.rows)))
    if len(systems) > 1 and context.is_hypothesis:
        logger.warning(
            "%s: only the system %r is read. Delete its rows to read another: %s.",
            table.path,
            systems[0],
            format_list(systems[1:]),
        )
    return replace(table, rows=[row for row in table.rows if get_system(row) == systems[0]])


def _assign_splits_by_directory(utterances: list[Utterance], root: Path) -> list[Utterance]:
    """An audiofolder may have one table for the audio in `train/` and `test/`."""
    directories = [str(utterance.audio).rpartition(os.sep)[0] for utterance in utterances]
    splits = {
        directory: next(filter(None, map(SPLIT_ALIASES.get, Path(directory).parts[len(root.parts) :])), None)
        for directory in set(directories)
        if Path(directory).is_relative_to(root)
    }
    if len(set(splits.values()) - {None}) < 2:
        return utterances
    return [
        replace(utterance, split=splits.get(directory))
        for utterance, directory in zip(utterances, directories, strict=True)
    ]
