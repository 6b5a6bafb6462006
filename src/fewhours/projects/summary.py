"""How much of a transcript is verified."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import regex

from fewhours.projects.changes import is_verified
from fewhours.transcript import Segment

# A shorter interval after the last segment is assumed to be silence.
MIN_UNSEGMENTED_SECONDS = 30

_GRAPHEME = regex.compile(r"\X")


@dataclass(frozen=True)
class TranscriptSummary:
    segment_count: int = 0
    verified_count: int = 0
    draft_count: int = 0
    verified_seconds: float = 0.0
    segmented_seconds: float = 0.0
    last_end: float = 0.0
    character_counts: dict[str, int] = field(default_factory=dict)
    """The graphemes of the verified text that are not ASCII."""
    unverified_midpoints: list[float] = field(default_factory=list)
    """The time of each empty or draft segment."""

    @classmethod
    def from_segments(cls, segments: Collection[Segment]) -> Self:
        verified = list(filter(is_verified, segments))
        words = (word for segment in verified for word in segment.text.split() if not word.isascii())
        graphemes = Counter(_GRAPHEME.findall(" ".join(words)))
        return cls(
            len(segments),
            len(verified),
            sum(segment.is_draft for segment in segments),
            round(sum(segment.end - segment.start for segment in verified), 3),
            round(sum(segment.end - segment.start for segment in segments), 3),
            max((segment.end for segment in segments), default=0.0),
            {grapheme: count for grapheme, count in graphemes.items() if not grapheme.isascii()},
            [round((item.start + item.end) / 2, 3) for item in segments if not is_verified(item)],
        )

    @property
    def empty_count(self) -> int:
        return self.segment_count - self.verified_count - self.draft_count

    def compute_unsegmented_seconds(self, duration_seconds: float | None) -> float:
        """Return the duration after the last segment, or 0 if that is short enough to be silence."""
        remainder = (duration_seconds or 0) - self.last_end
        return remainder if remainder > MIN_UNSEGMENTED_SECONDS else 0

    def compute_verified_fraction(self, duration_seconds: float | None) -> float:
        """Pauses between segments are not counted, but the part after the last segment is."""
        total = self.segmented_seconds + self.compute_unsegmented_seconds(duration_seconds)
        return round(self.verified_seconds / total, 4) if total else 0.0
