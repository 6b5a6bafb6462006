"""Mixing channels to mono without phase cancellation.

Channels are averaged. In a window where that would cancel the signal, as with one miswired microphone, the
inverted channels are negated first. FFmpeg's downmix is not used: it cancels too, and it makes float stereo
3 dB louder than mono.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewhours.audio.resampling import Samples
from fewhours.errors import UserError
from fewhours.messages import format_count

# Shape (channel_count, sample_count), in the decoder's sample type.
type Channels = NDArray[Any]

WINDOW_SECONDS = 2
MAX_WINDOW_SAMPLES = 1 << 17
# The plain sum counts as cancelled below this fraction (-8 dB) of the polarity-corrected sum's energy.
MAX_CANCELLED_ENERGY_RATIO = 0.15
MIN_IN_PHASE_CORRELATION = 0.3
# Subsampling preserves the correlation between channels.
ANALYSIS_STRIDE = 5
# +24 dBFS. Float recorders and lossy decoders legitimately exceed full scale.
MAX_AMPLITUDE = 16
MAX_OUTLIER_FRACTION = 0.01
MAX_INTEGER_SCALE = 2.0**31


def get_window_size(rate: int) -> int:
    """Return the number of samples that share one polarity decision."""
    return min(WINDOW_SECONDS * rate, MAX_WINDOW_SAMPLES)


def validate_channel(channel: int | None, channel_count: int, path: Path | None = None) -> None:
    if channel is not None and not 1 <= channel <= channel_count:
        raise UserError(
            f"`channel` is {channel}, but the recording has {format_count(channel_count, 'channel')}. "
            "Channels are counted from 1; omit `channel` to mix them.",
            code="channel_not_found",
            path=path,
            parameter="channel",
        )


def clip_outliers(channels: Channels) -> Channels:
    """Replace NaN with 0, and clip infinite samples and isolated extreme ones to full scale."""
    if channels.dtype.kind != "f" or np.abs(channels).max(initial=0) <= MAX_AMPLITUDE:
        return channels
    channels = np.nan_to_num(channels, posinf=1.0, neginf=-1.0)
    is_outlier = np.abs(channels) > MAX_AMPLITUDE
    if is_outlier.mean() > MAX_OUTLIER_FRACTION:
        # Some programs write float files at integer scale.
        is_outlier = np.abs(channels) > MAX_INTEGER_SCALE
    return np.where(is_outlier, np.sign(channels), channels)


def find_polarities(channels: Channels) -> Samples | None:
    """Return a factor of 1 or -1 for each channel if the plain average would cancel, and otherwise None."""
    if len(channels) == 1:
        return None
    centered, correlations = _correlate_channels(channels)
    if correlations.min() >= 0:
        return None
    polarities = np.where(correlations < 0, -1, 1).astype(np.float32)
    if centered.sum(axis=0).var() >= MAX_CANCELLED_ENERGY_RATIO * (polarities @ centered).var():
        return None
    return polarities * polarities[0]


def is_in_phase(channels: Channels) -> bool:
    """Return whether every non-constant channel is clearly correlated with the loudest one."""
    return len(channels) == 1 or bool(_correlate_channels(channels)[1].min() >= MIN_IN_PHASE_CORRELATION)


def mix_channels(channels: Channels, polarities: Samples | None = None) -> Samples:
    """Return the mean of `channels`, each multiplied by its polarity, with full scale at 1."""
    if polarities is not None:
        channels = _scale_to_unit(channels.astype(np.float32), channels.dtype) * polarities[:, None]
    # Models identify clips by a hash of their samples, so the order of these operations must not change.
    mono = channels[0].astype(np.float32)
    for channel in channels[1:]:
        mono += channel
    mono /= len(channels)
    return _scale_to_unit(mono, channels.dtype)


def _correlate_channels(channels: Channels) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the zero-mean subsampled channels, and each one's correlation with the loudest."""
    centered = channels[:, ::ANALYSIS_STRIDE].astype(np.float64, order="C")
    centered -= centered.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("cs,cs->c", centered, centered))
    covariances = np.einsum("cs,s->c", centered, centered[norms.argmax()])
    return centered, np.divide(covariances, norms * norms.max(), out=np.ones_like(norms), where=norms > 0)


def _scale_to_unit(samples: Samples, source_type: np.dtype[Any]) -> Samples:
    if source_type.kind == "f":
        return samples
    samples /= 2 ** (8 * source_type.itemsize - 1)
    return samples - np.float32(1) if source_type.kind == "u" else samples
