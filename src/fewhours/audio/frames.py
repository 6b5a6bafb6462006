"""Decoding packets to frames, with silence wherever audio is missing, so that later times stay correct."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from fewhours.audio.demuxer import AudioPacket, Demuxer
from fewhours.audio.lost_frames import ELEMENTARY_FORMATS
from fewhours.audio.packet_index import MAX_GAP_SECONDS, PacketIndex, get_min_gap_seconds
from fewhours.audio.resampling import MAX_SAMPLE_RATE, make_frame, validate_sample_rate

# A tag between two concatenated MP3 files, or a truncated last packet, does not invalidate a recording.
TOLERATED_DAMAGED_PACKETS = 3
TOLERATED_DAMAGED_FRACTION = 0.02
MAX_PACKET_SECONDS = 2
SILENT_FRAME_SAMPLES = 1 << 16
# A smaller offset between the audio and the video is codec delay.
MIN_START_DELAY_SECONDS = 0.1
MAX_START_DELAY_SECONDS = 3600

# Bytes in an AMR frame by frame type, and the first type that is not speech (RFC 4867, 3.6 and 5.3).
AMR_FRAME_TYPES = {
    "amrnb": ((13, 14, 16, 18, 20, 21, 27, 32, 6, 1, 1, 1, 1, 1, 1, 1), 8),
    "amrwb": ((18, 24, 33, 37, 41, 47, 51, 59, 61, 6, 1, 1, 1, 1, 1, 1), 9),
}
AMR_FRAME_SECONDS = 0.02


@dataclass(frozen=True)
class FrameDecoder:
    """Decodes one track. The callables scan the whole file, so they are called only on an irregularity."""

    demuxer: Demuxer
    codec: av.AudioCodecContext
    get_index: Callable[[], PacketIndex]
    get_lost_frames: Callable[[], dict[int, int]]

    def decode_packets(self, packets: Iterable[AudioPacket]) -> Iterator[av.AudioFrame]:
        demuxer, stream_rate = self.demuxer, self.demuxer.codec.sample_rate
        min_gap_seconds, expected_start = get_min_gap_seconds(demuxer), math.inf
        for frame in self._conceal_damage(packets):
            rate, timestamp = frame.sample_rate, frame.pts
            if rate != stream_rate or expected_start == math.inf:
                validate_sample_rate(rate, demuxer.file.path)
            start = expected_start if timestamp is None else timestamp * demuxer.time_base
            gap_seconds, expected_start = start - expected_start, start + frame.samples / rate
            # After a change of sample rate, the time base can still be that of the first rate.
            if timestamp is not None and rate == stream_rate and min_gap_seconds < gap_seconds:
                yield from generate_silence(self.get_index().count_gap_samples(gap_seconds, timestamp), rate)
            yield frame

    def count_delay_samples(self, first_frame: av.AudioFrame) -> int:
        """Return how many samples after the start of the container's timeline the track starts."""
        if first_frame.pts is None or self.demuxer.timeline_origin is None:
            return 0
        delay_seconds = first_frame.pts * self.demuxer.time_base - self.demuxer.timeline_origin
        if delay_seconds > MAX_START_DELAY_SECONDS:
            raise self.demuxer.file.make_error(
                f"the audio starts {delay_seconds:,.0f} s after the other streams; the limit is "
                f"{MAX_START_DELAY_SECONDS:,} s. Export the audio as WAV.",
                "audio_start_too_late",
            )
        return round(delay_seconds * first_frame.sample_rate) * (delay_seconds >= MIN_START_DELAY_SECONDS)

    def _conceal_damage(self, packets: Iterable[AudioPacket]) -> Iterator[av.AudioFrame]:
        decode = self._decode_amr if self.codec.name in AMR_FRAME_TYPES else self.codec.decode
        is_elementary = bool(self.demuxer.format_names & ELEMENTARY_FORMATS)
        # Only the raw AAC demuxer skips a damaged range with no decoding error.
        lost_frames = self.get_lost_frames() if "aac" in self.demuxer.format_names else {}
        packet_count = damaged_count = 0
        for packet in packets:
            packet_count += 1
            if lost_frames and packet.pts in lost_frames:
                yield from self._replace_packets(packet, lost_frames[packet.pts])
            try:
                frames = decode(packet)
            except av.FFmpegError:
                damaged_count += 1
                frames = self._replace_packets(packet, 1)
                for frame in frames[:1]:
                    frame.pts = packet.pts
                lost_frames = self.get_lost_frames() if is_elementary else {}
            yield from frames
        tolerated_count = TOLERATED_DAMAGED_PACKETS + TOLERATED_DAMAGED_FRACTION * packet_count
        # The last packet only flushes the decoder.
        if damaged_count > tolerated_count or damaged_count >= max(packet_count - 1, 1):
            raise self.demuxer.file.make_error(
                f"{damaged_count:,} of {packet_count:,} audio packets are damaged. Restore the file.",
                "audio_damaged",
            )

    def _replace_packets(self, packet: AudioPacket, count: int) -> list[av.AudioFrame]:
        """Return silence that lasts as long as `count` packets like `packet`."""
        rate, packet_seconds = self.demuxer.codec.sample_rate, (packet.duration or 0) * self.demuxer.time_base
        if not (0 < packet_seconds < MAX_PACKET_SECONDS and rate <= MAX_SAMPLE_RATE):
            return []
        return list(generate_silence(round(min(count * packet_seconds, MAX_GAP_SECONDS) * rate), rate))

    def _decode_amr(self, packet: AudioPacket) -> list[av.AudioFrame]:
        """Decode speech frames; replace comfort-noise and no-data frames, which FFmpeg rejects."""
        frame_sizes, first_pause_type = AMR_FRAME_TYPES[self.codec.name]
        rate, data, offset = self.demuxer.codec.sample_rate, bytes(packet), 0
        if not data or self.codec.layout.nb_channels != 1:
            return self.codec.decode(packet)
        frames: list[av.AudioFrame] = []
        while offset < len(data):
            frame_type = data[offset] >> 3 & 15
            # A cleared quality bit marks a frame that the network damaged.
            if frame_type < first_pause_type and data[offset] & 4:
                frames += self.codec.decode(av.Packet(data[offset : offset + frame_sizes[frame_type]]))
            else:
                frames += generate_silence(round(AMR_FRAME_SECONDS * rate), rate)
            offset += frame_sizes[frame_type]
        if packet.pts is not None:
            for index, frame in enumerate(frames):
                frame.pts = packet.pts + round(index * AMR_FRAME_SECONDS / self.demuxer.time_base)
        return frames


def generate_silence(sample_count: int, rate: int) -> Iterator[av.AudioFrame]:
    for remaining in range(sample_count, 0, -SILENT_FRAME_SAMPLES):
        yield make_frame(np.zeros(min(remaining, SILENT_FRAME_SAMPLES), np.float32), rate)
