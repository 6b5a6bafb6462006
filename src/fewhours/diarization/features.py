"""Speaker embeddings of short spans of speech, normalized with the statistics of their own recording.

Most of the variance of a cepstrum is phonetic. That covariance is estimated inside windows that are short
enough to have one speaker, and is removed by whitening (within-class covariance normalization, WCCN).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.models.graphs.spectra import create_slaney_filters
from fewhours.vad import silero
from fewhours.vad.chunking import AudioChunk, split_audio

type Array = NDArray[Any]

HOP_SAMPLES, FFT_SIZE = 320, 512
FRAME_SECONDS = HOP_SAMPLES / SAMPLE_RATE
MEL_BAND_COUNT, CEPSTRUM_SIZE = 80, 60
# Relative to the frame's mean power (-50 dB), so that the features do not depend on the level.
POWER_FLOOR_RATIO = 1e-5
SPEECH_THRESHOLD = 0.5
# A block is the unit of clustering: at most 0.24 s of speech with no pause.
BLOCK_FRAMES = 12
WINDOW_BLOCKS = 6
# The mean of rectified random projections describes the distribution of the cepstra beyond their mean.
PROJECTION_COUNT, PROJECTION_THRESHOLD = 256, 1.0
# The second term matters in a short recording, whose covariance estimate has spuriously small eigenvalues.
COVARIANCE_REGULARIZATION, REGULARIZATION_FRAMES = 0.1, 500
_BATCH_WINDOWS = 64


@dataclass(frozen=True)
class SpeechBlocks:
    """Disjoint spans of speech in time order. Times are in seconds."""

    starts: Array
    ends: Array
    embeddings: Array
    """Shape (blocks, dimensions). The variance within one speaker is similar in every dimension."""

    @property
    def durations(self) -> Array:
        return self.ends - self.starts

    def sum_over_spans(self, values: Array, starts: Array, ends: Array) -> Array:
        """Return the sum of the rows of `values` in each span. A partly covered block counts in part."""
        totals = np.cumsum(np.vstack([np.zeros(values.shape[1]), values]), axis=0)
        times = np.column_stack([self.starts, self.ends]).ravel()
        columns = np.repeat(totals, 2, axis=0)[1:-1].T
        return np.column_stack(
            [np.interp(ends, times, column) - np.interp(starts, times, column) for column in columns]
        )


def extract_speech_blocks(audio: Iterable[Samples], advance: Callable[[float], None]) -> SpeechBlocks:
    """Detect and embed the speech in a stream of samples. `advance` receives the seconds processed."""
    start_times, cepstra = [], []
    for chunk in split_audio(audio):
        for start_time, block_cepstra in _extract_chunk_blocks(chunk):
            start_times.append(start_time)
            cepstra.append(block_cepstra)
        advance(chunk.end - chunk.start)
    starts = np.array(start_times)
    ends = starts + np.array([len(block) for block in cepstra]) * FRAME_SECONDS
    return SpeechBlocks(starts, ends, _embed_blocks(cepstra) if cepstra else np.zeros((0, 0)))


def _extract_chunk_blocks(chunk: AudioChunk) -> Iterable[tuple[float, Array]]:
    if len(chunk.samples) < FFT_SIZE:
        return
    frames = np.lib.stride_tricks.sliding_window_view(chunk.samples, FFT_SIZE)[::HOP_SAMPLES]
    centers = np.arange(len(frames)) * HOP_SAMPLES + FFT_SIZE // 2
    probabilities = silero.compute_speech_probabilities(chunk.samples)[centers // silero.FRAME_SAMPLES]
    indices = np.flatnonzero(probabilities >= SPEECH_THRESHOLD)
    if not len(indices):
        return
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
        cepstra, block_count = _compute_cepstra(frames[run]), -(-len(run) // BLOCK_FRAMES)
        for start, end in pairwise(np.linspace(0, len(run), block_count + 1).astype(int)):
            yield chunk.start + run[start] * FRAME_SECONDS, cepstra[start:end]


def _compute_cepstra(frames: Array) -> Array:
    window, filters, cosines, _ = _create_transforms()
    power = np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window)) ** 2 @ filters
    floor = POWER_FLOOR_RATIO * power.mean(1, keepdims=True) + np.finfo(np.float32).tiny
    return np.log(power + floor) @ cosines


@cache
def _create_transforms() -> list[Array]:
    """Return the analysis window, the mel filters, the DCT without its level term, and the projections."""
    phases = np.outer(np.arange(MEL_BAND_COUNT) + 0.5, np.arange(1, CEPSTRUM_SIZE + 1))
    # Unlike `Generator`, `RandomState` gives the same numbers in every NumPy release.
    projections = np.random.RandomState(0).normal(size=(CEPSTRUM_SIZE, PROJECTION_COUNT))
    transforms = (
        np.hanning(FFT_SIZE),
        create_slaney_filters(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE), MEL_BAND_COUNT),
        np.cos(np.pi / MEL_BAND_COUNT * phases),
        projections / np.linalg.norm(projections, axis=0),
    )
    return [transform.astype(np.float32) for transform in transforms]


def _embed_blocks(cepstra: list[Array]) -> Array:
    frame_counts = np.array([len(block) for block in cepstra])
    frames, offsets = np.concatenate(cepstra), np.r_[0, frame_counts.cumsum()]
    frames -= frames.mean(0, dtype=np.float64)
    frames /= frames.std(0, dtype=np.float64) + 1e-6
    dimension_count, batch_size = CEPSTRUM_SIZE + PROJECTION_COUNT, _BATCH_WINDOWS * WINDOW_BLOCKS
    scatter, means = np.zeros((dimension_count, dimension_count)), []
    for index in range(0, len(cepstra), batch_size):
        counts = frame_counts[index : index + batch_size]
        batch = frames[offsets[index] : offsets[index + len(counts)]]
        batch = np.hstack([batch, np.maximum(batch @ _create_transforms()[-1] - PROJECTION_THRESHOLD, 0)])
        block_offsets = counts.cumsum() - counts
        means.append(np.add.reduceat(batch, block_offsets) / counts[:, None].astype(np.float32))
        for window in np.split(batch, block_offsets[WINDOW_BLOCKS::WINDOW_BLOCKS]):
            window -= window.mean(0)
        scatter += batch.T @ batch
    scales = np.sqrt(np.diag(scatter) / len(frames)) + 1e-2
    variances, axes = np.linalg.eigh(scatter / len(frames) / np.outer(scales, scales))
    regularization = COVARIANCE_REGULARIZATION + REGULARIZATION_FRAMES / len(frames)
    whitening = axes / scales[:, None] / np.sqrt(variances + regularization)
    return np.concatenate(means) @ whitening.astype(np.float32)
