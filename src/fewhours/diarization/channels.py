"""Detecting a recording in which each speaker has a channel, from the level differences between channels."""

from collections.abc import Iterable

import numpy as np

from fewhours.audio import Samples
from fewhours.diarization.features import FRAME_SECONDS, HOP_SAMPLES, Array, SpeechBlocks
from fewhours.execution.progress import check_cancelled

# A channel whose level varies less has only noise.
MIN_DYNAMIC_RANGE_DECIBELS = 12
# A close microphone receives its own speaker at least this much louder than the other microphones do.
MIN_MARGIN_DECIBELS = 6
MIN_DOMINATED_FRACTION = 0.6
MIN_CHANNEL_FRACTION, MIN_CHANNEL_SECONDS = 0.01, 1.0
_MIN_POWER = 1e-14


def compute_frame_powers(audio: Iterable[Samples]) -> Array:
    """Return the power of each frame of `HOP_SAMPLES` samples."""
    powers, buffer = [np.zeros(0, np.float32)], np.zeros(0, np.float32)
    for block in audio:
        check_cancelled()
        buffer = np.concatenate([buffer, block])
        complete_count = len(buffer) - len(buffer) % HOP_SAMPLES
        powers.append(buffer[:complete_count].reshape(-1, HOP_SAMPLES).var(1))
        buffer = buffer[complete_count:]
    return np.concatenate(powers)


def score_channels(blocks: SpeechBlocks, channel_powers: list[Array]) -> Array | None:
    """Return a score for each block and each speaker's channel; None if the speakers share their channels.

    A score is 0 for the loudest channel, and minus the block's duration for a clearly quieter one.
    """
    levels = [
        _compute_block_levels(blocks, powers) for powers in channel_powers if _has_dynamic_range(powers)
    ]
    if len(levels) < 2:
        return None
    deficits = np.max(levels, axis=0)[:, None] - np.column_stack(levels)
    is_dominated = np.sort(deficits, axis=1)[:, 1] >= MIN_MARGIN_DECIBELS
    channel_seconds = np.bincount(deficits.argmin(1), blocks.durations * is_dominated, len(levels))
    total_seconds = blocks.durations.sum()
    has_speaker = channel_seconds >= max(MIN_CHANNEL_FRACTION * total_seconds, MIN_CHANNEL_SECONDS)
    if has_speaker.sum() < 2 or channel_seconds.sum() < MIN_DOMINATED_FRACTION * total_seconds:
        return None
    return -np.minimum(deficits[:, has_speaker] / MIN_MARGIN_DECIBELS, 1) * blocks.durations[:, None]


def _has_dynamic_range(powers: Array) -> bool:
    noise_power, peak_power = np.quantile(powers, [0.05, 0.995]) + _MIN_POWER
    return bool(10 * np.log10(peak_power / noise_power) >= MIN_DYNAMIC_RANGE_DECIBELS)


def _compute_block_levels(blocks: SpeechBlocks, powers: Array) -> Array:
    """Return each block's level in dB relative to the channel's peak, which cancels the channel's gain."""
    times, totals = np.arange(len(powers) + 1) * FRAME_SECONDS, np.r_[0, powers.cumsum(dtype=np.float64)]
    energies = np.interp(blocks.ends, times, totals) - np.interp(blocks.starts, times, totals)
    levels = 10 * np.log10(energies * FRAME_SECONDS / blocks.durations + _MIN_POWER)
    return levels - np.quantile(levels, 0.995)
