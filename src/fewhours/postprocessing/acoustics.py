"""Acoustic features of a position between two words: its pause, its prosody, and a change of voice.

Quiet frames are removed first, so the features are the same at the junction of two training clips as in a
recording. Stored weights depend on `compute_prosody_features`, so a change there needs a new format version.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.models.graphs.spectra import create_slaney_filters
from fewhours.transcript import Word

type Array = NDArray[Any]

HOP_SAMPLES, WINDOW_SAMPLES, FFT_SIZE = 320, 640, 1024
FRAME_SECONDS = HOP_SAMPLES / SAMPLE_RATE
MEL_BAND_COUNT, CEPSTRUM_SIZE, PROSODY_CEPSTRUM_SIZE = 40, 24, 8
# Pitch is the period with the highest autocorrelation, from 62 to 500 Hz, in the band from 62 to 1,500 Hz.
PITCH_PERIODS, PITCH_BINS = np.arange(32, 256), slice(4, 96)
# Multiples of the period correlate too, so each octave down has a cost.
OCTAVE_COST = 0.04
VOICING_THRESHOLD = 0.5
# A frame is quiet if it is this far below the peak within `PEAK_RADIUS_FRAMES`, or the audio's usual peak.
LOCAL_RANGE_DECIBELS, GLOBAL_RANGE_DECIBELS, PEAK_RADIUS_FRAMES = 20, 35, 75
# Longer than the closure of a stop consonant.
MIN_PAUSE_FRAMES = 6
# CTC word times omit the edges of a word.
GAP_MARGIN_SECONDS = 0.1
CONTEXT_FRAMES, SHORT_CONTEXT_FRAMES, EDGE_FRAMES = 75, 40, 12
# A contour is averaged between these distances from the position, in frames.
CONTOUR_EDGES = np.array([0, 2, 4, 7, 10, 14, 19, 25, 35, 50])
PROSODY_FEATURE_COUNT = (
    2 * (4 * (len(CONTOUR_EDGES) - 1) + 1) + PROSODY_CEPSTRUM_SIZE * (len(CONTOUR_EDGES) - 1) + 4
)

# The weights of the differences in median pitch, edge pitch and cepstrum, fitted on a drama with many voices.
CHANGE_WEIGHTS, CHANGE_BIAS = np.array([0.5, 1.2, 0.5, 0.5]), 0.9


class SpeechFrames(NamedTuple):
    """The frames that are not quiet. A position is the index of the first frame after it."""

    indices: Array
    """Each frame's index among all frames of its audio."""
    levels: Array
    """In dB."""
    pitches: Array
    """In octaves."""
    voicings: Array
    """The normalized autocorrelation at the pitch period."""
    cepstra: Array

    def find_pause_positions(self) -> Array:
        return np.flatnonzero(np.diff(self.indices) > MIN_PAUSE_FRAMES) + 1


class _Context(NamedTuple):
    """The frames on one side of each position, nearest first. Each array has one row per position."""

    levels: Array
    pitches: Array
    """Relative to `median_pitches`."""
    voicings: Array
    cepstra: Array
    median_pitches: Array
    pitch_weights: Array

    @property
    def edge_pitches(self) -> Array:
        edge = np.s_[:, :EDGE_FRAMES]
        return self.median_pitches + np.average(self.pitches[edge], 1, self.pitch_weights[edge])


def extract_speech_frames(samples: Samples) -> SpeechFrames:
    """Analyze one clip or chunk. The result has at least one frame."""
    window, filters, cosines, lag_cosines = _create_transforms()
    padded = np.pad(samples, ((WINDOW_SAMPLES - HOP_SAMPLES) // 2, WINDOW_SAMPLES))
    frames = sliding_window_view(padded, WINDOW_SAMPLES)[: len(samples) + 1 : HOP_SAMPLES]
    power = np.square(np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window, FFT_SIZE)))
    levels = 10 * np.log10(power[:, PITCH_BINS.start :].sum(1) + 1e-10)
    peaks = sliding_window_view(np.pad(levels, PEAK_RADIUS_FRAMES, "edge"), 2 * PEAK_RADIUS_FRAMES + 1).max(1)
    is_loud = levels > np.maximum(
        peaks - LOCAL_RANGE_DECIBELS, np.quantile(levels, 0.95) - GLOBAL_RANGE_DECIBELS
    )
    # A click does not interrupt a pause.
    is_sustained = sliding_window_view(np.pad(is_loud, 2), 5).sum(1) >= 3
    indices = np.flatnonzero(is_loud & is_sustained | (levels == levels.max()))
    # Compression keeps the first formant from dominating the autocorrelation.
    band = power[indices, PITCH_BINS] ** (2 / 3)
    correlations = band @ lag_cosines / (band.sum(1, keepdims=True) + 1e-12)
    period_indices = (correlations - OCTAVE_COST * np.log2(PITCH_PERIODS)).argmax(1)
    return SpeechFrames(
        indices,
        levels[indices],
        np.log2(SAMPLE_RATE / PITCH_PERIODS[period_indices], dtype=np.float32),
        correlations[np.arange(len(indices)), period_indices],
        np.log(power[indices] @ filters + 1e-9) @ cosines,
    )


def concatenate_frames(parts: Iterable[SpeechFrames]) -> SpeechFrames:
    return SpeechFrames(*map(np.concatenate, zip(*parts, strict=True)))


def locate_word_gaps(frames: SpeechFrames, words: Sequence[Word], start: float) -> tuple[Array, Array]:
    """Return the position between each two `words` and its pause in seconds. `frames` begin at `start`."""
    pause_starts, pause_ends = frames.indices[:-1] + 1, frames.indices[1:]
    positions, pause_frames = [], []
    for previous, following in pairwise(words):
        first = (previous.end - GAP_MARGIN_SECONDS - start) / FRAME_SECONDS
        last = (following.start + GAP_MARGIN_SECONDS - start) / FRAME_SECONDS
        # An overlap is negative outside the gap. Without a pause, the position nearest the center wins.
        overlaps = np.minimum(pause_ends, last) - np.maximum(pause_starts, first)
        index = (overlaps - 1e-3 * np.abs(pause_starts - (first + last) / 2)).argmax()
        positions.append(index + 1)
        pause_frames.append(max(overlaps[index], 0))
    return np.array(positions), np.array(pause_frames) * FRAME_SECONDS


def compute_prosody_features(frames: SpeechFrames, positions: Array) -> Array:
    """Return the contours on both sides of each position, and the reset of pitch and level across it."""
    left, right = _get_contexts(frames, positions)
    columns = []
    for side in (left, right):
        weighted_pitches = side.pitches * side.pitch_weights
        columns += [
            _pool_contour(weighted_pitches) / _pool_contour(side.pitch_weights + 0.05),
            _pool_contour(side.levels - side.levels.max(1, keepdims=True)),
            _pool_contour(side.voicings),
            # Spectral change is slow in a lengthened syllable.
            _pool_contour(np.linalg.norm(np.diff(side.cepstra, axis=1), axis=2)),
            weighted_pitches.std(1),
        ]
    # These describe the last sounds, such as a sentence-final suffix.
    cepstra = left.cepstra[:, :, :PROSODY_CEPSTRUM_SIZE]
    columns += [
        *map(_pool_contour, np.moveaxis(cepstra - cepstra.mean(1, keepdims=True), 2, 0)),
        right.median_pitches - left.median_pitches,
        right.edge_pitches - left.edge_pitches,
        right.levels.max(1) - left.levels.max(1),
        right.levels[:, :EDGE_FRAMES].max(1) - left.levels[:, :EDGE_FRAMES].max(1),
    ]
    return np.column_stack(columns)


def compute_voice_change_logits(frames: SpeechFrames, positions: Array) -> Array:
    """Return the log-odds that the voice differs across each position."""
    left, right = _get_contexts(frames, positions)
    columns = [
        np.abs(right.median_pitches - left.median_pitches),
        np.abs(right.edge_pitches - left.edge_pitches),
    ]
    for frame_count in (CONTEXT_FRAMES, SHORT_CONTEXT_FRAMES):
        first, second = left.cepstra[:, :frame_count], right.cepstra[:, :frame_count]
        distances = np.square(first.mean(1) - second.mean(1)) / (first.var(1) + second.var(1) + 1e-2)
        columns.append(np.log(np.minimum(distances.mean(1), 1) + 1e-6))
    return np.column_stack(columns) @ CHANGE_WEIGHTS + CHANGE_BIAS


def _get_contexts(frames: SpeechFrames, positions: Array) -> list[_Context]:
    """Return the left and right contexts. One that reaches the edge of the audio repeats its frames."""
    distances, origins = np.arange(CONTEXT_FRAMES), positions[:, None]
    contexts = []
    for rows in (origins - 1 - distances % origins, origins + distances % (len(frames.levels) - origins)):
        pitches, is_voiced = frames.pitches[rows], frames.voicings[rows] > VOICING_THRESHOLD
        weights = is_voiced + 1e-3
        medians = np.quantile(pitches, 0.5, axis=1, weights=weights, method="inverted_cdf")
        # The limit bounds the effect of octave errors.
        pitches = np.clip(pitches - medians[:, None], -0.7, 0.7)
        contexts.append(
            _Context(
                frames.levels[rows], pitches, frames.voicings[rows], frames.cepstra[rows], medians, weights
            )
        )
    return contexts


def _pool_contour(values: Array) -> Array:
    return np.add.reduceat(values[:, : CONTOUR_EDGES[-1]], CONTOUR_EDGES[:-1], axis=1) / np.diff(
        CONTOUR_EDGES
    )


@cache
def _create_transforms() -> list[Array]:
    """Return the window, the mel filters, the DCT without its level term, and the inverse DFT at the lags."""
    window = np.hanning(WINDOW_SAMPLES)
    window_correlations = np.correlate(window, window, "full")[WINDOW_SAMPLES - 1 :] / (window @ window)
    mel_phases = np.outer(np.arange(MEL_BAND_COUNT) + 0.5, np.arange(1, CEPSTRUM_SIZE + 1)) / MEL_BAND_COUNT
    lag_phases = np.outer(np.arange(FFT_SIZE)[PITCH_BINS], PITCH_PERIODS) / FFT_SIZE
    transforms = (
        window,
        create_slaney_filters(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE), MEL_BAND_COUNT),
        np.cos(np.pi * mel_phases) * 2 / MEL_BAND_COUNT,
        np.cos(2 * np.pi * lag_phases) / window_correlations[PITCH_PERIODS],
    )
    return [transform.astype(np.float32) for transform in transforms]
