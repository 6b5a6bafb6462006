"""Splitting a recording into chunks that a network encodes in one call."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.vad import silero

MAX_CHUNK_SECONDS = 30
_MAX_CHUNK_SAMPLES = MAX_CHUNK_SECONDS * SAMPLE_RATE
# The sample range in which continuous speech is split.
_BOUNDARY_RANGE = (_MAX_CHUNK_SAMPLES // 3, _MAX_CHUNK_SAMPLES * 5 // 6)
_ENERGY_FRAME_SAMPLES = SAMPLE_RATE // 50
# Longer than the closure of a stop consonant.
_PAUSE_FRAMES = 15

# The thresholds are low, because missed speech is unrecoverable, and noise usually decodes to no text.
FRAME_THRESHOLD = 0.15
SPAN_PEAK_THRESHOLD = 0.3
MIN_PAUSE_SECONDS = 0.8
MARGIN_SECONDS = 0.4
# Runtimes cache compiled kernels for each input length, so the number of distinct lengths is bounded.
_LENGTH_MULTIPLE = 8 * silero.FRAME_SAMPLES


class AudioChunk(NamedTuple):
    offset: int
    """The index of its first sample in the recording."""
    samples: Samples

    @property
    def start(self) -> float:
        return self.offset / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.offset + len(self.samples)) / SAMPLE_RATE


def split_audio(blocks: Iterable[Samples]) -> Iterator[AudioChunk]:
    """Yield contiguous chunks that cover the recording. A short or empty recording is one chunk."""
    offset, buffer = 0, np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) > _MAX_CHUNK_SAMPLES:
            boundary = find_quietest_index(buffer, *_BOUNDARY_RANGE)
            yield AudioChunk(offset, buffer[:boundary])
            offset, buffer = offset + boundary, buffer[boundary:]
    yield AudioChunk(offset, buffer)


def generate_speech_chunks(blocks: Iterable[Samples]) -> Iterator[AudioChunk]:
    """Yield the chunks that contain speech, and then an empty chunk at the recording's end.

    A recording of at most `MAX_CHUNK_SECONDS` is one chunk, as in training, unless it has no speech.
    """
    offset, buffer = 0, np.zeros(0, np.float32)
    for block in chain(blocks, [None]):
        if block is not None:
            buffer = np.concatenate([buffer, block])
        elif not offset:
            if not silero.is_background_noise(buffer):
                yield AudioChunk(0, buffer)
            offset = len(buffer)
            break
        while len(buffer) > (0 if block is None else _MAX_CHUNK_SAMPLES):
            is_last = len(buffer) <= _MAX_CHUNK_SAMPLES
            spans, consumed_count = _find_complete_spans(buffer[:_MAX_CHUNK_SAMPLES], is_last)
            yield from (AudioChunk(offset + start, buffer[start:end].copy()) for start, end in spans)
            offset, buffer = offset + consumed_count, buffer[consumed_count:]
    yield AudioChunk(offset, np.zeros(0, np.float32))


def _find_complete_spans(window: Samples, is_last: bool) -> tuple[list[tuple[int, int]], int]:
    """Return the speech spans that end inside `window`, and the offset of the next window."""
    probabilities = silero.compute_speech_probabilities(window)
    speech_frames = np.flatnonzero(probabilities >= FRAME_THRESHOLD)
    min_pause, margin = round(MIN_PAUSE_SECONDS * SAMPLE_RATE), round(MARGIN_SECONDS * SAMPLE_RATE)
    pauses = (np.diff(speech_frames) - 1) * silero.FRAME_SAMPLES
    spans = [
        _add_margins(
            int(run[0]) * silero.FRAME_SAMPLES, int(run[-1] + 1) * silero.FRAME_SAMPLES, margin, len(window)
        )
        for run in np.split(speech_frames, np.flatnonzero(pauses >= min_pause) + 1)
        if len(run) and probabilities[run].max() >= SPAN_PEAK_THRESHOLD
    ]
    if is_last:
        return spans, len(window)
    # The detector lags, so speech that starts after this offset may be undetected.
    reliable_end = len(window) - min_pause - margin
    if not spans or spans[-1][1] <= reliable_end:
        return spans, reliable_end
    if spans[-1][0] >= _MAX_CHUNK_SAMPLES // 6 or len(spans) > 1:
        return spans[:-1], spans[-1][0]
    boundary = find_quietest_index(window, *_BOUNDARY_RANGE)
    return [(spans[-1][0], boundary)], boundary


def _add_margins(start: int, end: int, margin: int, sample_count: int) -> tuple[int, int]:
    margin -= (end - start + 2 * margin) % _LENGTH_MULTIPLE // 2
    return max(start - margin, 0), min(end + margin, sample_count)


def find_quietest_index(samples: Samples, start: int, end: int) -> int:
    """Return a sample index between `start` and `end`, in the pause with the lowest energy."""
    energy = samples[start:end].reshape(-1, _ENERGY_FRAME_SAMPLES).var(1)
    pause_start = int(np.convolve(energy, np.ones(_PAUSE_FRAMES), "valid").argmin())
    # In continuous speech, the boundary must at least fall between two phones.
    pause_energy = energy[pause_start : pause_start + _PAUSE_FRAMES]
    quiet_frames = np.flatnonzero(pause_energy <= 4 * pause_energy.min())
    frame_index = pause_start + int(quiet_frames[np.abs(quiet_frames - _PAUSE_FRAMES // 2).argmin()])
    return start + frame_index * _ENERGY_FRAME_SAMPLES + _ENERGY_FRAME_SAMPLES // 2
