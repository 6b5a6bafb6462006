"""Silence detection, and gain for very quiet recordings."""

import numpy as np

from fewhours.audio.resampling import Samples

# -70 dBFS, or ten steps of 16-bit audio. Dither and codec noise stay below it.
MAX_SILENT_AMPLITUDE = 3e-4
ENERGY_FRAME_SAMPLES = 512
# The frame energy of speech varies by more than this ratio (9 dB); that of stationary noise does not.
MIN_SPEECH_ENERGY_RATIO = 8
# -180 dBFS. A frame below it is digital silence or rounding error.
MIN_FRAME_ENERGY = 1e-18
MIN_FRAME_COUNT = 8
# -60 dBFS. Below it, the epsilon terms of feature extractors distort the signal.
MAX_QUIET_AMPLITUDE = 1e-3
AMPLIFIED_PEAK = 0.5


def is_silent(samples: Samples) -> bool:
    """Return whether `samples` is empty, constant, or stationary noise below -70 dBFS."""
    if not len(samples):
        return True
    if np.ptp(samples) >= 2 * MAX_SILENT_AMPLITUDE:
        return False
    frames = samples[: len(samples) - len(samples) % ENERGY_FRAME_SAMPLES].reshape(-1, ENERGY_FRAME_SAMPLES)
    energies = frames.var(axis=1, dtype=np.float64)
    energies = energies[energies > MIN_FRAME_ENERGY]
    if len(energies) < MIN_FRAME_COUNT:
        return True
    low, high = np.quantile(energies, [0.15, 0.9])
    return bool(high < MIN_SPEECH_ENERGY_RATIO * low)


def amplify_quiet(samples: Samples) -> Samples:
    """Normalize the peak of a non-silent signal below -60 dBFS; return any other signal unchanged."""
    if not len(samples) or np.ptp(samples) >= 2 * MAX_QUIET_AMPLITUDE or is_silent(samples):
        return samples
    centered = samples - samples.mean()
    return centered * np.float32(AMPLIFIED_PEAK / np.abs(centered).max())
