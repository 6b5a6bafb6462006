"""The utterance that every corpus layout yields, and the clip that inspection derives from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import regex

from fewhours.audio import SAMPLE_RATE, Samples, amplify_quiet, load_audio
from fewhours.transcript import Segment

SplitName = Literal["train", "dev", "test"]
SPLIT_NAMES: tuple[SplitName, ...] = ("train", "dev", "test")
# The CTC loss allocates frames times labels, which is quadratic in a clip's duration.
MAX_CLIP_SECONDS = 120

ClipErrorCode = Literal[
    "missing", "broken", "bad-times", "too-short", "silent", "no-transcript", "unintelligible"
]

_NON_ALPHANUMERIC = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


@dataclass(frozen=True, kw_only=True, slots=True)
class Utterance(Segment[float | None]):
    """A segment in a corpus: its recording, and its transcript as the corpus gives it."""

    id: str
    audio: Path
    start: float | None = None
    end: float | None = None
    track: int | None = None
    """The audio track, counted from 1; None for the container's default track."""
    language: str | None = None
    split: SplitName | None = None
    origin: str = ""
    """The transcript's location, as `file:line`."""

    def load(self) -> Samples:
        """Decode the segment as 16 kHz mono samples, amplified if it peaks below -60 dBFS."""
        return amplify_quiet(
            load_audio(self.audio, self.start, self.end, track=self.track, channel=self.channel)
        )


@dataclass(frozen=True, slots=True)
class Clip:
    """An utterance whose audio has been decoded once and whose text has been normalized."""

    utterance: Utterance
    text: str
    sample_count: int
    digest: str
    """A hash of the decoded samples; empty if decoding failed."""
    error_message: str | None = None
    """The error message if the clip is not trainable."""
    error_code: ClipErrorCode | None = None
    """The error code if the clip is not trainable."""
    clipped_fraction: float = 0.0
    """The fraction of samples at full scale."""

    @property
    def duration_seconds(self) -> float:
        return self.sample_count / SAMPLE_RATE


def make_sentence_key(normalized_text: str) -> str:
    """Return a key that is equal for sentences that differ only in case, spacing or non-letter marks."""
    return _NON_ALPHANUMERIC.sub("", normalized_text).lower()
