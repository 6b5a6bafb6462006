"""The sample format of the toolkit, and resampling to it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError

if TYPE_CHECKING:
    import av

SAMPLE_RATE = 16_000
# Below this range a few bytes expand to hours of samples; above it the filter alone can exhaust memory.
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 2_000, 768_000

Samples = NDArray[np.float32]


def validate_sample_rate(rate: float, path: Path | None = None, parameter: str | None = None) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE or rate % 1:
        raise UserError(
            f"the sample rate is {rate:,} Hz, but must be an integer from {MIN_SAMPLE_RATE:,} to "
            f"{MAX_SAMPLE_RATE:,} Hz. Export the audio at a supported rate.",
            code="invalid_sample_rate",
            path=path,
            parameter=parameter,
        )


def resample_blocks(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """Resample consecutive blocks of one signal from `rate` to 16 kHz, with no boundary artifacts."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    import av

    resampler = av.AudioResampler(format="flt", layout="mono", rate=SAMPLE_RATE)
    for block in blocks:
        if len(block):
            yield from (frame.to_ndarray()[0] for frame in resampler.resample(make_frame(block, rate)))
    yield from (frame.to_ndarray()[0] for frame in resampler.resample(None))


def make_frame(samples: Samples, rate: int) -> av.AudioFrame:
    import av

    row = np.ascontiguousarray(samples, np.float32)[None]
    frame = av.AudioFrame.from_ndarray(row, format="flt", layout="mono")
    frame.sample_rate = rate
    return frame


def join_blocks(blocks: Iterable[Samples]) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *blocks], dtype=np.float32)
