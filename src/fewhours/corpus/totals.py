"""Totals over clips."""

from collections.abc import Iterable, Sequence

from fewhours.corpus.utterance import Clip
from fewhours.messages import format_count


def sum_duration_seconds(clips: Iterable[Clip]) -> float:
    return sum((clip.duration_seconds for clip in clips), 0.0)


def collect_speakers(clips: Iterable[Clip]) -> set[str]:
    return {clip.utterance.speaker for clip in clips if clip.utterance.speaker is not None}


def format_clip_total(clips: Sequence[Clip]) -> str:
    """Return the count and total duration of `clips`, such as `151 clips (11.2 min)`."""
    minutes = sum_duration_seconds(clips) / 60
    duration = f"{minutes:.1f} min" if minutes < 120 else f"{minutes / 60:.1f} h"
    return f"{format_count(len(clips), 'clip')} ({duration})"
