"""Mel spectrograms as two matrix products, so that a graph's input is the waveform."""

from collections.abc import Callable

import numpy as np

from fewhours.audio import SAMPLE_RATE
from fewhours.models.graphs.graph import Array, Value
from fewhours.models.graphs.layers import extract_windows
from fewhours.models.lengths import HOP_SAMPLES, WINDOW_SAMPLES


def compute_mel_power(
    samples: Value,
    preprocessing: Array,
    fft_size: int,
    band_count: int,
    create_filters: Callable[[Array, int], Array],
) -> Value:
    """Return the mel power spectrogram. The matrix `preprocessing` multiplies each window before the FFT."""
    transform = np.fft.rfft(preprocessing, fft_size)
    windows = extract_windows(samples, WINDOW_SAMPLES, HOP_SAMPLES)
    spectrum = windows @ np.hstack([transform.real, transform.imag])
    filters = create_filters(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE), band_count)
    return (spectrum * spectrum) @ np.vstack([filters, filters])


def create_kaldi_filters(frequencies: Array, band_count: int) -> Array:
    min_mel, max_mel = np.log1p(np.array([20, frequencies[-1]]) / 700)
    edges = np.linspace(min_mel, max_mel, band_count + 2)
    return _create_triangular_filters(np.log1p(frequencies / 700), edges)


def create_slaney_filters(frequencies: Array, band_count: int) -> Array:
    """Return equal-area filters on a scale that is linear up to mel 15 (1 kHz) and logarithmic above."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(frequencies[-1] / 1000) / log_step, band_count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    return _create_triangular_filters(frequencies, edges) * 2 / (edges[2:] - edges[:-2])


def _create_triangular_filters(points: Array, edges: Array) -> Array:
    filters = [np.interp(points, edges[index : index + 3], [0, 1, 0]) for index in range(len(edges) - 2)]
    return np.stack(filters, 1)
