"""The parsed content of a transcript file, common to all formats."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fewhours.transcript import Segment


@dataclass(frozen=True, kw_only=True, slots=True)
class Annotation(Segment[float | None]):
    """A segment with its location in a transcript file. `start` and `end` are None if it has no times."""

    line: int
    recording: str | None = None
    """The recording's name or URL, in formats where one file can cover several recordings."""
    is_ignored: bool = False
    """Whether the file excludes this time span from scoring."""


@dataclass(frozen=True, eq=False)
class Tier:
    annotations: list[Annotation]
    name: str = ""
    participant: str | None = None
    linguistic_type: str = ""
    parent: str | None = None
    blank_count: int = 0
    """The number of ELAN annotations without text, which `annotations` omits."""


@dataclass(frozen=True)
class MediaLink:
    locations: tuple[str, ...]
    """Alternative paths or URLs of one recording, in order of preference."""
    offset_seconds: float = 0.0
    """The position in the recording of the document's time 0."""
    is_audio: bool = True


class DraftEntry(NamedTuple):
    """One segment of machine output. A hash replaces its text, so text that a user deletes is not kept."""

    start: float
    end: float
    word_count: int
    text_hash: str


@dataclass(frozen=True)
class Document:
    path: Path
    tiers: list[Tier]
    has_named_tiers: bool = False
    """False for formats without tiers, whose one unnamed tier is the transcript."""
    media_links: tuple[MediaLink, ...] = ()
    drafts: list[DraftEntry] | None = None
    """The draft record; None if the file has none."""
