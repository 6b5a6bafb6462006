"""Parsing of times, and their conversion to the intervals that ELAN and Praat require."""

import re
from collections.abc import Iterable
from os import PathLike
from typing import NamedTuple

from fewhours.errors import UserError
from fewhours.transcript import Flag, Segment, Transcript, Word

MAX_SECONDS = 1e9

_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d\d?(?:\.\d+)?)")


class Interval(NamedTuple):
    start_ms: int
    end_ms: int
    text: str


def parse_seconds(text: str, path: str | PathLike[str] | None, line: int | None = None) -> float:
    """Parse `83.5`, `83,5` or `1:23.5`. `path` and `line` locate an error."""
    number = text.replace(",", ".")
    try:
        if clock := _CLOCK_TIME.fullmatch(number):
            seconds = 3600 * float(clock[1] or 0) + 60 * float(clock[2]) + float(clock[3])
        else:
            seconds = float(number)
        if abs(seconds) < MAX_SECONDS:
            return seconds
    except ValueError:
        pass
    raise UserError(
        f"{text!r:.60} is not a valid time. Use seconds, as in 83.5, or 1:23.5.",
        code="invalid_time",
        path=path,
        line=line,
    )


def compute_duration_ms(transcript: Transcript) -> int:
    return round(1000 * max([transcript.seconds, *(segment.end for segment in transcript.segments)]))


def make_interval(item: Segment | Word | Flag, duration_ms: int, min_start_ms: int = 0) -> Interval:
    """Round `item` to an interval of at least 1 ms that starts within the recording."""
    start_ms = max(min(round(item.start * 1000), duration_ms - 1), min_start_ms)
    return Interval(start_ms, max(round(item.end * 1000), start_ms + 1), item.text)


def make_disjoint_intervals(items: Iterable[Segment | Word | Flag], duration_ms: int) -> list[Interval]:
    """Delay the start of any item that overlaps its predecessor."""
    intervals: list[Interval] = []
    for item in items:
        intervals.append(make_interval(item, duration_ms, intervals[-1].end_ms if intervals else 0))
    return intervals
