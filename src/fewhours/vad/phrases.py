"""Splitting a chunk of speech at its pauses."""

from bisect import bisect

import numpy as np

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.vad import silero
from fewhours.vad.chunking import FRAME_THRESHOLD

MIN_PHRASE_SECONDS = 1
MIN_PHRASE_PAUSE_SECONDS = 0.25
# Runtimes cache compiled kernels for each input length, so the number of distinct lengths is bounded.
_BOUNDARY_MULTIPLE = 4 * silero.FRAME_SAMPLES


def split_phrases(samples: Samples, max_seconds: float) -> list[Samples]:
    """Split `samples` at the longest pauses, until each part is within `max_seconds` or has no pause."""
    boundaries = [0, len(samples)]
    for pause in _find_pauses(samples):
        index = bisect(boundaries, pause, hi=len(boundaries) - 1)
        left, right = pause - boundaries[index - 1], boundaries[index] - pause
        if left + right > max_seconds * SAMPLE_RATE and min(left, right) >= MIN_PHRASE_SECONDS * SAMPLE_RATE:
            boundaries.insert(index, pause)
    return np.split(samples, boundaries[1:-1])


def _find_pauses(samples: Samples) -> list[int]:
    """Return the sample index of the middle of each pause, the longest first."""
    is_speech = silero.compute_speech_probabilities(samples) >= FRAME_THRESHOLD
    frame_starts = np.flatnonzero(is_speech) * silero.FRAME_SAMPLES
    lengths = np.diff(frame_starts) - silero.FRAME_SAMPLES
    return [
        round((frame_starts[index + 1] - lengths[index] / 2) / _BOUNDARY_MULTIPLE) * _BOUNDARY_MULTIPLE
        for index in np.argsort(-lengths, stable=True)
        if lengths[index] >= MIN_PHRASE_PAUSE_SECONDS * SAMPLE_RATE
    ]
