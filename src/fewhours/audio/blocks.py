"""Converting a track's frames to blocks of 16 kHz mono samples."""

import math
from collections.abc import Generator, Iterator
from itertools import chain, groupby
from typing import NamedTuple

import av
import numpy as np

from fewhours.audio.block_cache import Block, read_cached_blocks
from fewhours.audio.downmix import (
    Channels,
    clip_outliers,
    find_polarities,
    get_window_size,
    is_in_phase,
    mix_channels,
)
from fewhours.audio.resampling import SAMPLE_RATE, Samples, resample_blocks
from fewhours.audio.track import PREROLL_SECONDS, AudioTrack, FrameStream
from fewhours.fileio.cache import hash_source, make_cache_key

MIN_SEEK_SECONDS = 2 * PREROLL_SECONDS
# Where no seek is exact, a later segment is read from the cache, and an earlier one decoded from the start.
MIN_CACHED_SECONDS = 30


class _Window(NamedTuple):
    """Samples up to the next multiple of the window size, or the next change of format."""

    rate: int
    offset: int
    channels: Channels


def read_blocks(track: AudioTrack, seconds: float, channel: int | None) -> Generator[Block]:
    """Yield consecutive blocks, the first of which starts no later than `seconds`."""
    if seconds > MIN_SEEK_SECONDS:
        with track.open_before(seconds, channel) as stream:
            if stream is not None:
                yield from _convert_frames(track, stream, channel)
                return
    if seconds > MIN_CACHED_SECONDS and track.file.path:
        versions = hash_source("audio"), av.__version__, av.library_versions
        source = str(track.file.path.absolute()), track.file.identity, track.track_number, channel
        key = make_cache_key("decoded-audio", source, versions)
        yield from read_cached_blocks(key, seconds, track.file, lambda: read_blocks(track, 0, channel))
        return
    with track.open_at_start(channel) as stream:
        yield from _convert_frames(track, stream, channel)


def _convert_frames(track: AudioTrack, stream: FrameStream, channel: int | None) -> Iterator[Block]:
    def mix_window(window: _Window) -> Samples:
        channels = window.channels
        # Inserted silence, and some parts of a concatenated file, have fewer channels than the track.
        if channel is not None and channel <= len(channels):
            return mix_channels(channels[channel - 1 : channel])
        if 0 < stream.offset == window.offset and not is_in_phase(channels):
            return mix_channels(channels, find_polarities(_read_complete_window(track, window)))
        return mix_channels(channels, find_polarities(channels))

    offset, skipped_count = 0, stream.offset
    # A broadcast or a concatenated file can change its sample rate.
    for rate, windows in groupby(_split_windows(stream), lambda window: window.rate):
        mono_blocks: Iterator[Samples] = map(mix_window, windows)
        if skipped_count:
            # Starting at an instant that both rates sample reproduces the samples of a complete decode.
            padding = skipped_count % (rate // math.gcd(rate, SAMPLE_RATE))
            mono_blocks = chain([np.zeros(padding, np.float32)], mono_blocks)
            offset, skipped_count = (skipped_count - padding) * SAMPLE_RATE // rate, 0
        for samples in resample_blocks(mono_blocks, rate):
            yield Block(offset, samples)
            offset += len(samples)


def _read_complete_window(track: AudioTrack, partial: _Window) -> Channels:
    """Return all of the window in which a seek landed, on which a complete decode bases its polarities."""
    seconds = (partial.offset - partial.offset % get_window_size(partial.rate)) / partial.rate
    with track.open_before(seconds, None) if seconds else track.open_at_start(None) as stream:
        for window in _split_windows(stream) if stream else ():
            if window.offset + window.channels.shape[1] > partial.offset:
                return window.channels if len(window.channels) == len(partial.channels) else partial.channels
    return partial.channels


def _split_windows(stream: FrameStream) -> Iterator[_Window]:
    def get_format(frame: av.AudioFrame) -> tuple[int, str, str]:
        return frame.sample_rate, frame.format.name, frame.layout.name

    offset = stream.offset
    for (rate, _, _), frames in groupby(stream.frames, get_format):
        # Codec frames last about 20 ms. Buffering them saves most calls into NumPy and the resampler.
        buffer, window_size = av.AudioFifo(), get_window_size(rate)
        missing_count = window_size - offset % window_size
        for frame in frames:
            frame.pts = None  # The buffer rejects discontinuous timestamps.
            buffer.write(frame)
            while buffer.samples >= missing_count and (window := buffer.read(missing_count)):
                yield _Window(rate, offset, _get_channels(window))
                offset, missing_count = offset + missing_count, window_size
        if window := buffer.read():
            yield _Window(rate, offset, _get_channels(window))
            offset += window.samples


def _get_channels(frame: av.AudioFrame) -> Channels:
    values = frame.to_ndarray()
    return clip_outliers(values if frame.format.is_planar else values.reshape(frame.samples, -1).T)
