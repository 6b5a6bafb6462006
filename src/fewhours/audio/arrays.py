"""Validation and conversion of in-memory samples."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from fewhours.audio.downmix import (
    MAX_AMPLITUDE,
    Channels,
    find_polarities,
    get_window_size,
    mix_channels,
    validate_channel,
)
from fewhours.audio.resampling import (
    SAMPLE_RATE,
    Samples,
    join_blocks,
    resample_blocks,
    validate_sample_rate,
)
from fewhours.errors import UserError

# An array with more rows and columns than this is a spectrogram or a batch.
MAX_ARRAY_CHANNELS = 32
INTEGER_TYPES = ("int16", "int32", "uint8")


def convert_samples(
    array: ArrayLike, sampling_rate: int = SAMPLE_RATE, *, channel: int | None = None
) -> Samples:
    """Return `array`, sampled at `sampling_rate` Hz, as 16 kHz mono float32.

    Its shape is (samples,), (channels, samples) or (samples, channels). Floats have full scale at 1, and
    integers at the limits of their type. `channel`, counted from 1, replaces the downmix.
    """
    validate_sample_rate(sampling_rate, parameter="sampling_rate")
    rate, channels = int(sampling_rate), _parse_channels(array)
    validate_channel(channel, len(channels))
    if channel is not None:
        channels = channels[channel - 1 : channel]
    if channels.dtype.kind == "f":
        _validate_range(channels)
    if (len(channels), channels.dtype, rate) == (1, np.float32, SAMPLE_RATE):
        return channels[0]
    size = get_window_size(rate)
    windows = (channels[:, offset : offset + size] for offset in range(0, channels.shape[1], size))
    return join_blocks(resample_blocks((mix_channels(w, find_polarities(w)) for w in windows), rate))


def _parse_channels(array: ArrayLike) -> Channels:
    description = type(array).__name__
    with suppress(ValueError, TypeError):
        values = np.asarray(array)
        description = f"an array of {values.dtype} with shape {values.shape}"
        if values.ndim in (1, 2) and (values.dtype.kind == "f" or values.dtype.name in INTEGER_TYPES):
            if values.ndim == 1 or not values.size:
                return values.reshape(1, values.size)
            if min(values.shape) <= MAX_ARRAY_CHANNELS:
                return values.T if values.shape[0] > values.shape[1] else values
    raise UserError(
        f"Expected samples of type float, {', '.join(INTEGER_TYPES)} in at most {MAX_ARRAY_CHANNELS} "
        f"channels, but got {description}.",
        code="invalid_samples",
        parameter="audio",
    )


def _validate_range(channels: Channels) -> None:
    peak = max(channels.max(initial=0), -channels.min(initial=0))
    if not np.isfinite(peak):
        raise UserError("The samples contain NaN or infinity.", code="invalid_samples", parameter="audio")
    if peak > MAX_AMPLITUDE:
        raise UserError(
            f"The samples peak at {peak:g}, but floats must have full scale at 1. Divide 16-bit values by "
            "32768, or pass them as int16.",
            code="samples_out_of_range",
            parameter="audio",
        )
