"""Utterances that are read for their text only, and may have neither an id nor a recording."""

from dataclasses import dataclass
from pathlib import Path

from fewhours.corpus.utterance import Utterance

NO_AUDIO = Path()


@dataclass(frozen=True, kw_only=True, slots=True)
class TextRecord(Utterance):
    """A row or line of a single file. `id` is as written there, and may be repeated or empty."""

    audio: Path = NO_AUDIO
    audio_name: str = ""
    """The recording's path as written."""
    duration_seconds: float | None = None
