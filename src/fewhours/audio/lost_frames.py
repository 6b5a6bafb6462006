"""Estimating the frames lost to damage in MP3, AAC and AC-3 files, which have no timestamps.

Damage overwrites bytes in place, so the size of a damaged range gives the number of frames that it held.
"""

import math
import mmap
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np

from fewhours.audio.demuxer import AudioPacket, Demuxer
from fewhours.audio.source import MediaFile

ELEMENTARY_FORMATS = frozenset({"mp3", "aac", "ac3", "eac3"})
# Metadata between concatenated files is not lost audio.
_TAG = re.compile(rb"ID3[\x02-\x04]|TAG|APETAGEX|LYRICSBEGIN")
# A variable bit rate is estimated from this many frames on each side.
BIT_RATE_CONTEXT_FRAMES = 200
# The encoder's delay and padding make the header's frame count uncertain by this much.
HEADER_TOLERANCE_FRAMES = 2


def estimate_lost_frames(demuxer: Demuxer) -> dict[int, int]:
    """Read all packets; map a packet's timestamp to the number of frames that are missing before it."""
    sizes: list[int] = []
    timestamps, damaged_indices = [], []
    with _map_content(demuxer.file) as content:
        for packet, size, is_damaged in _measure_packets(demuxer, content):
            if is_damaged:
                damaged_indices.append(len(sizes))
            timestamps.append(packet.pts or 0)
            sizes.append(size)
    intact_sizes = np.array(sizes, np.float64)
    intact_sizes[damaged_indices] = np.nan
    estimates = {}
    for index in damaged_indices:
        context = intact_sizes[max(index - BIT_RATE_CONTEXT_FRAMES, 0) : index + BIT_RATE_CONTEXT_FRAMES]
        # Other data before the first frame or after the last one shifts nothing.
        if 0 < index < len(sizes) - 1 and not np.isnan(context).all():
            estimates[timestamps[index + 1]] = max(sizes[index] / np.nanmean(context) - 1, 0)
    if not (estimated_total := sum(estimates.values())):
        return {}
    total = _reconcile_with_header(demuxer, estimated_total, timestamps)
    # Rounding the running total keeps rounding errors from accumulating.
    counts = np.diff(np.round(np.cumsum([0, *estimates.values()]) * total / estimated_total))
    return {timestamp: int(count) for timestamp, count in zip(estimates, counts, strict=True) if count}


def _measure_packets(demuxer: Demuxer, content: bytes | mmap.mmap) -> Iterator[tuple[AudioPacket, int, bool]]:
    """Yield each packet, its size including the invalid bytes before it, and whether it has any."""
    format_name, end_offset, previous_size = demuxer.container.format.name, None, math.inf
    for packet in demuxer.read_packets():
        if not packet.size:
            continue
        data = bytes(packet)
        if format_name == "aac":
            # This demuxer drops invalid bytes, and leaves them out of the offsets that it reports.
            offset = content.find(data, end_offset or 0)
            data = content[offset if end_offset is None else end_offset : offset + len(data)]
            end_offset, is_damaged = offset + packet.size, len(data) > packet.size
            if offset < 0:
                return
        elif format_name == "mp3":
            is_damaged = data[:2] < b"\xff\xe2"
        else:
            is_damaged = len(data) > 1.5 * previous_size
            previous_size = previous_size if is_damaged else len(data)
        yield packet, len(data), is_damaged and not _starts_with_tag(data)


def _starts_with_tag(data: bytes) -> bool:
    return bool(_TAG.match(data.lstrip(b"\0"))) or b"APETAGEX" in data


def _reconcile_with_header(demuxer: Demuxer, estimate: float, timestamps: list[int]) -> float:
    """Return the number of lost frames by the Xing header, which is exact, if it is plausible."""
    if demuxer.container.duration_estimation_method != "stream" or not demuxer.stream.duration:
        return estimate
    frame_ticks = max(float(np.median(np.diff(timestamps))), 1)
    duration_ticks = demuxer.stream.duration + (demuxer.stream.start_time or 0)
    header_total = math.ceil(duration_ticks / frame_ticks) - len(timestamps)
    # The header of a truncated or concatenated file describes another length.
    is_plausible = -HEADER_TOLERANCE_FRAMES <= header_total <= 3 * estimate
    is_different = abs(header_total - estimate) > HEADER_TOLERANCE_FRAMES
    return max(header_total, 0) if is_plausible and is_different else estimate


@contextmanager
def _map_content(file: MediaFile) -> Generator[bytes | mmap.mmap]:
    if isinstance(file.content, bytes):
        yield file.content
        return
    with file.content.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content
