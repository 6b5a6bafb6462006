"""The time columns of a table: parsing them, and validating them against the recordings."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fewhours.audio import probe_audio
from fewhours.corpus.layouts.media import is_file, is_media
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.table_model import Row, Table, normalize_column_name
from fewhours.fileio.tables import JSON_SUFFIXES, get_table_suffix
from fewhours.formats.times import parse_seconds

START_NAMES = ("start", "begin", "offset", "onset", "tmin", "xmin")
END_NAMES = ("end", "stop", "tmax", "xmax")
SAMPLED_FILE_COUNT = 50
# Times and container headers are rounded, and a tool that extracts clips may pad them.
ROUNDING_SECONDS, PADDING_SECONDS = 0.1, 1.0

_UNIT_PATTERN = r"(time)?((?P<milliseconds>ms|msec|milliseconds)|s|secs?|seconds|ssmsec|hhmmssms)?"
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2},\d{3}")

type TimeGetter = Callable[[Row], float | None]


class TimeColumns:
    """Parses the start and end of each row of a table."""

    def __init__(self, table: Table, audio_column: int | None) -> None:
        self._get_start, self._get_end, self._get_duration = (
            _make_time_getter(table, names) for names in (START_NAMES, END_NAMES, ("duration",))
        )
        # In a NeMo manifest, an omitted offset is 0. That matters only if a recording has several rows.
        self._audio_column, self._segmented_audio = audio_column or 0, set()
        if audio_column is not None and get_table_suffix(table.path) in JSON_SUFFIXES:
            for column in table.find_columns(["offset"]):
                self._segmented_audio = {row.cells[audio_column] for row in table.rows if row.cells[column]}

    def parse_span(self, row: Row) -> tuple[float | None, float | None]:
        start, end = self._get_start(row), self._get_end(row)
        if start is None and row.cells[self._audio_column] in self._segmented_audio:
            start = 0.0
        # Without a start, a duration only describes the file, and is often rounded.
        if start is not None and end is None and (duration_seconds := self._get_duration(row)):
            end = round(start + duration_seconds, 6)
        return start, end


def _make_time_getter(table: Table, names: tuple[str, ...]) -> TimeGetter:
    matches = (
        (column, re.fullmatch(name + _UNIT_PATTERN, normalize_column_name(title)))
        for name in names
        for column, title in enumerate(table.header)
    )
    column, match = next(((column, match) for column, match in matches if match), (0, None))
    if match is None:
        return lambda row: None
    units_per_second = 1000 if match["milliseconds"] else 1
    is_comma_ambiguous = bool(match["milliseconds"]) or any("." in row.cells[column] for row in table.rows)

    def parse_time(row: Row) -> float | None:
        cell = row.cells[column]
        if is_comma_ambiguous and _GROUPED_NUMBER.fullmatch(cell):
            raise UserError(
                f"the comma in {cell} could be a thousands separator or a decimal separator. Remove it.",
                code="ambiguous_time",
                path=table.path,
                line=row.line,
            )
        return parse_seconds(cell, table.path, row.line) / units_per_second if cell else None

    return parse_time


def find_blank_times(utterances: list[Utterance]) -> dict[int, str]:
    """Return "start" or "end" by index, for each row of a timed table that lacks that time.

    A row without times whose recording no other row uses is that whole recording, and the last segment of
    a recording may omit its end.
    """
    last_starts: dict[Path, float] = {}
    for utterance in utterances:
        if utterance.start is not None:
            last_starts[utterance.audio] = max(utterance.start, last_starts.get(utterance.audio, 0))
    blank_times = {}
    for index, utterance in enumerate(utterances):
        if utterance.start is None:
            if utterance.end is not None or utterance.audio in last_starts:
                blank_times[index] = "start"
        elif utterance.end is None and utterance.start < last_starts[utterance.audio]:
            blank_times[index] = "end"
    return blank_times


def check_time_columns(utterances: list[Utterance], audio_names: list[str], path: Path) -> None:
    """Reject a table that lacks a time column although most of its rows share recordings.

    If only a few rows share a recording, they are duplicates, which `corpus check` reports.
    """
    for boundary in ("start", "end"):
        if any(getattr(utterance, boundary) is not None for utterance in utterances):
            continue
        texts: dict[tuple[str, Path], Counter[str]] = defaultdict(Counter)
        for utterance, audio_name in zip(utterances, audio_names, strict=True):
            if utterance.text:
                texts[audio_name, utterance.audio][utterance.text] += 1
        shared_counts = {
            name: counts.total()
            for (name, audio), counts in texts.items()
            if len(counts) > 1 and (is_media(name) or is_file(audio))
        }
        if 2 * sum(shared_counts.values()) > len(utterances):
            raise UserError(
                f"several rows have different texts for {min(shared_counts)} and no {boundary} time. "
                "Name the time columns 'start' and 'end', or keep one row per recording.",
                code="missing_time_column",
                path=path,
            )


def clear_source_times(utterances: list[Utterance], path: Path) -> list[Utterance]:
    """Remove the times of extracted clips if they refer to the recording that the clips came from."""
    timed = [utterance for utterance in utterances if utterance.start and utterance.end]
    if not timed or len({utterance.audio for utterance in utterances}) < len(utterances):
        return utterances
    sample = timed[:: -(-len(timed) // SAMPLED_FILE_COUNT)]
    if 2 * sum(map(_is_extracted_clip, sample)) <= len(sample):
        return utterances
    logger.info("%s: each audio file is already trimmed to its row's times, so the times are ignored.", path)
    return [replace(utterance, start=None, end=None) for utterance in utterances]


def _is_extracted_clip(utterance: Utterance) -> bool:
    """Return whether the file ends before `utterance.end`, and has the duration of its time span."""
    try:
        duration_seconds = probe_audio(utterance.audio).duration_seconds
    except UserError:
        return False
    start, end = utterance.start or 0, utterance.end or 0
    return (
        duration_seconds is not None
        and duration_seconds + ROUNDING_SECONDS < end
        and -ROUNDING_SECONDS <= duration_seconds - (end - start) <= PADDING_SECONDS
    )
