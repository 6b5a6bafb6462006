"""Conversion between a track's timestamps and its sample offsets, which a seek needs in both directions."""

from collections.abc import Callable
from typing import Protocol

import av
import numpy as np
from numpy.typing import NDArray

from fewhours.audio.demuxer import Demuxer
from fewhours.audio.packet_index import PacketIndex

# Browsers and cameras take these formats' timestamps from the wall clock, which drifts from the sample count.
WALL_CLOCK_FORMATS = {"ogg", "matroska", "mp4", "flv", "mpegts"}
CONCATENABLE_FORMATS = {*WALL_CLOCK_FORMATS, "flac"}
FIXED_FRAME_SIZE_CODECS = {"aac", "ac3", "mp2", "mp3", "mp3float"}
# A seek in these estimates the timestamp from the byte offset.
INEXACT_SEEK_FORMATS, INEXACT_SEEK_CODEC_PREFIXES = {"mpeg"}, ("adpcm",)


class SampleClock(Protocol):
    """Offsets are in samples at the track's own rate, counted from an anchor frame."""

    def get_timestamp(self, offset: int) -> int: ...

    def get_offset(self, timestamp: int) -> int | None: ...


def create_clock(
    demuxer: Demuxer, anchor: av.AudioFrame, get_index: Callable[[], PacketIndex]
) -> SampleClock | None:
    """Return the track's clock, or None if its timestamps cannot locate a sample."""
    codec, formats = demuxer.codec.name, demuxer.format_names
    if anchor.pts is None or not demuxer.time_base:
        return None
    if formats & INEXACT_SEEK_FORMATS or codec.startswith(INEXACT_SEEK_CODEC_PREFIXES):
        return None
    if formats & CONCATENABLE_FORMATS and get_index().has_timestamp_reset:
        return None
    if not (formats & WALL_CLOCK_FORMATS and codec in {*FIXED_FRAME_SIZE_CODECS, "opus"}):
        return _LinearClock(anchor.pts, anchor.samples, float(demuxer.stream.time_base * anchor.sample_rate))
    index = get_index()
    if not len(anchor_indices := index.find_packets(anchor.pts)):
        return None
    counts = index.opus_sample_counts if codec == "opus" else np.full(len(index.timestamps), anchor.samples)
    offsets = index.compute_offsets(counts)
    return _IndexedClock(index, offsets - offsets[anchor_indices[0]])


class _LinearClock:
    def __init__(self, anchor_timestamp: int, frame_size: int, samples_per_tick: float) -> None:
        self.anchor_timestamp = anchor_timestamp
        self.frame_size, self.samples_per_tick = frame_size, samples_per_tick

    def get_timestamp(self, offset: int) -> int:
        return self.anchor_timestamp + int(offset / self.samples_per_tick)

    def get_offset(self, timestamp: int) -> int:
        offset = round((timestamp - self.anchor_timestamp) * self.samples_per_tick)
        # A tick can be longer than a sample, but frames start at multiples of the frame size.
        aligned_offset = round(offset / self.frame_size) * self.frame_size
        return aligned_offset if abs(aligned_offset - offset) < self.samples_per_tick else offset


class _IndexedClock:
    def __init__(self, index: PacketIndex, offsets: NDArray[np.int64]) -> None:
        self.index, self.offsets = index, offsets

    def get_timestamp(self, offset: int) -> int:
        return int(self.index.timestamps[np.searchsorted(self.offsets, offset, "right") - 1])

    def get_offset(self, timestamp: int) -> int | None:
        indices = self.index.find_packets(timestamp)
        return int(self.offsets[indices[0]]) if len(indices) == 1 else None
