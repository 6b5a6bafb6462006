"""The timestamps of a track's packets, read without decoding, and the gaps between them."""

import numpy as np
from numpy.typing import NDArray

from fewhours.audio.demuxer import Demuxer

# Samples at 48 kHz in an Opus frame, by the configuration in its packet's first byte (RFC 6716, 3.1).
OPUS_FRAME_SAMPLES = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4

# A smaller timestamp jump is jitter. FLAC numbers its samples, and an Ogg page can be short.
MIN_GAP_SECONDS_BY_FORMAT = {"flac": 0.001, "ogg": 0.1}
MIN_GAP_SECONDS = 0.5
MIN_VIDEO_GAP_SECONDS = 0.1
# A larger jump is a change of clock, as between two concatenated broadcasts.
MAX_GAP_SECONDS = 600
# A call sends packets more often than this even in silence. The limit bounds a small file's duration.
MAX_MEAN_PACKET_SECONDS = 0.5
# One corrupt timestamp can affect several packets, but not this many.
CONTEXT_PACKETS = 100


def get_min_gap_seconds(demuxer: Demuxer) -> float:
    default = MIN_VIDEO_GAP_SECONDS if demuxer.has_video else MIN_GAP_SECONDS
    return MIN_GAP_SECONDS_BY_FORMAT.get(demuxer.container.format.name, default)


class PacketIndex:
    """The timestamps of all packets that `demuxer` yields."""

    def __init__(self, demuxer: Demuxer) -> None:
        timestamps, sample_counts, is_opus = [], [], demuxer.codec.name == "opus"
        for packet in demuxer.read_packets():
            if packet.size and packet.pts is not None:
                timestamps.append(packet.pts)
                if is_opus:
                    sample_counts.append(_count_opus_samples(bytes(packet)))
        self.timestamps = np.array(timestamps, np.int64)
        self.opus_sample_counts = np.array(sample_counts, np.int64)
        self._order = np.argsort(self.timestamps, kind="stable")
        self._time_base, self._rate = demuxer.time_base, demuxer.codec.sample_rate
        self._min_gap_seconds, self._has_video = get_min_gap_seconds(demuxer), demuxer.has_video
        intervals = np.diff(self.timestamps) * self._time_base
        duration = intervals[np.abs(intervals) <= MAX_GAP_SECONDS].clip(0).sum()
        self._is_too_sparse = duration > MAX_GAP_SECONDS + MAX_MEAN_PACKET_SECONDS * len(intervals)
        self.has_timestamp_reset = bool((intervals < -1).any())

    def find_packets(self, timestamp: int) -> NDArray[np.intp]:
        """Return the indices of the packets with `timestamp`, in file order."""
        start, end = np.searchsorted(self.timestamps, [timestamp, timestamp + 1], sorter=self._order)
        return self._order[start:end]

    def count_gap_samples(self, gap_seconds: float, timestamp: int) -> int:
        """Return the samples of silence to insert for a jump of `gap_seconds` to `timestamp`."""
        if self._is_too_sparse or not self._min_gap_seconds < gap_seconds <= MAX_GAP_SECONDS:
            return 0
        if not len(indices := self.find_packets(timestamp)) or not (index := indices[0]):
            return 0
        preceding = self.timestamps[max(index - CONTEXT_PACKETS, 0) : index]
        following = self.timestamps[index : index + CONTEXT_PACKETS]
        # The timestamps around a corrupt one are out of order.
        if len(following) < 2 or preceding[-1] != preceding.max() or timestamp != following.min():
            return 0
        if self._has_video and gap_seconds <= MIN_GAP_SECONDS:
            # After jitter, unlike after dropped packets, the timestamps return to the regular grid.
            intervals = np.diff(np.concatenate([preceding, following])) * self._time_base
            if (intervals - np.median(intervals)).sum() < gap_seconds / 2:
                return 0
        return round(gap_seconds * self._rate)

    def compute_offsets(self, sample_counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return each packet's offset in samples, given each one's length, with gaps filled."""
        gaps = np.diff(self.timestamps) * self._time_base - sample_counts[:-1] / max(self._rate, 1)
        strides = sample_counts.copy()
        for index in np.flatnonzero(gaps > self._min_gap_seconds):
            strides[index] += self.count_gap_samples(gaps[index], self.timestamps[index + 1])
        return np.cumsum(strides) - strides


def _count_opus_samples(packet: bytes) -> int:
    frame_count = (1, 2, 2, packet[1] & 0x3F if len(packet) > 1 else 0)[packet[0] & 3]
    return frame_count * OPUS_FRAME_SAMPLES[packet[0] >> 3]
