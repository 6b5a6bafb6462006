"""Reading a track's frames from its start or after a seek, with the state that makes repeated seeks cheap."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import av

from fewhours.audio.clocks import SampleClock, create_clock
from fewhours.audio.demuxer import AudioPacket, Demuxer
from fewhours.audio.downmix import validate_channel
from fewhours.audio.frames import FrameDecoder, generate_silence
from fewhours.audio.lost_frames import ELEMENTARY_FORMATS, estimate_lost_frames
from fewhours.audio.packet_index import PacketIndex
from fewhours.audio.source import MediaFile

# Lossy decoders carry state between packets, so decoding starts this long before the requested time.
PREROLL_SECONDS = 1.0
MAX_SEEK_ATTEMPTS = 3
# Opening and seeking in these takes constant or logarithmic time, so nothing is gained by reuse.
FAST_SEEK_FORMATS = {"ogg", "asf", "mpegts"}
# `Demuxer.create_decoder` passes all the parameters that these need.
REUSABLE_CODECS = {"aac", "ac3", "alac", "amrnb", "amrwb", "eac3", "mp2", "mp3float", "opus", "vorbis"}


@dataclass(frozen=True)
class FrameStream:
    frames: Iterator[av.AudioFrame]
    offset: int
    """The number of samples before the first frame, at the track's own rate."""


class AudioTrack:
    """One track of a file.

    Opening an MP4 file, or seeking in an MP3 file, takes time linear in its length. An instance therefore
    keeps its demuxers, which hold FFmpeg's seek index but no file handle, for the next seek.
    """

    def __init__(self, file: MediaFile, track_number: int | None) -> None:
        self.file, self.track_number = file, track_number
        self._idle_demuxers: list[tuple[Demuxer, list[AudioPacket]]] = []
        self._index: PacketIndex | None = None
        self._lost_frames: dict[int, int] | None = None
        self._clock: SampleClock | None = None
        self._is_seekable = True

    @contextmanager
    def open_at_start(self, channel: int | None) -> Generator[FrameStream]:
        with Demuxer(self.file, self.track_number) as demuxer:
            self._validate_channel(demuxer, channel)
            decoder = self._create_frame_decoder(demuxer, demuxer.codec)
            frames = decoder.decode_packets(demuxer.read_packets())
            if first_frame := next(frames, None):
                delay = generate_silence(decoder.count_delay_samples(first_frame), first_frame.sample_rate)
                frames = chain(delay, [first_frame], frames)
            yield FrameStream(frames, 0)

    @contextmanager
    def open_before(self, seconds: float, channel: int | None) -> Generator[FrameStream | None]:
        """Yield frames from shortly before `seconds`, or None if no seek gives their exact offset."""
        if not self._is_seekable:
            yield None
            return
        try:
            demuxer, initial_packets = self._idle_demuxers.pop()
            demuxer.reader.reopen_handle()
        except IndexError:
            demuxer, initial_packets = Demuxer(self.file, self.track_number), []
        is_reusable = False
        try:
            self._validate_channel(demuxer, channel)
            stream = self._seek(demuxer, initial_packets, seconds - PREROLL_SECONDS)
            is_reusable = self._is_seekable and _can_reuse(demuxer)
            yield stream
        finally:
            if is_reusable:
                demuxer.reader.release_handle()
                self._idle_demuxers.append((demuxer, initial_packets))
            else:
                demuxer.close()

    def _seek(
        self, demuxer: Demuxer, initial_packets: list[AudioPacket], seconds: float
    ) -> FrameStream | None:
        is_reusable = _can_reuse(demuxer)
        has_state = is_reusable and demuxer.codec.name in REUSABLE_CODECS
        decoder = self._create_frame_decoder(
            demuxer, demuxer.create_decoder() if has_state else demuxer.codec
        )
        # The anchor is the second frame, because the first is shortened by the encoder's delay.
        packets = iter(initial_packets) if initial_packets else _record_packets(demuxer, initial_packets)
        initial_frames = list(islice(decoder.decode_packets(packets), 2))
        if self._clock is None and len(initial_frames) == 2 and not self._has_lost_frames(demuxer):
            self._clock = create_clock(demuxer, initial_frames[1], self._get_index)
        if self._clock is None:
            self._is_seekable = False
            return None
        rate = initial_frames[0].sample_rate
        anchor_offset = decoder.count_delay_samples(initial_frames[0]) + initial_frames[0].samples
        timestamp = self._clock.get_timestamp(max(int(seconds * rate) - anchor_offset, 0))
        for _ in range(MAX_SEEK_ATTEMPTS):
            try:
                demuxer.container.seek(timestamp, stream=demuxer.stream)
            except av.FFmpegError, OverflowError:
                return None
            decoder.codec.flush_buffers()
            packets = _skip_to(demuxer.read_packets(), timestamp) if is_reusable else demuxer.read_packets()
            frames = decoder.decode_packets(packets)
            # The first frame after a seek can be shortened too.
            discarded, frame = next(frames, None), next(frames, None)
            if frame is not None and frame.pts is not None and frame.sample_rate == rate:
                if (offset := self._clock.get_offset(frame.pts)) is None:
                    return None
                if 0 <= (anchor_offset + offset) / rate <= seconds + PREROLL_SECONDS / 2:
                    return FrameStream(chain([frame], frames), anchor_offset + offset)
            # The target is inside a gap or past the end, so aim before the last packet that precedes it.
            if discarded is not None and discarded.pts is not None:
                timestamp = min(timestamp, discarded.pts)
            elif demuxer.stream.duration:
                timestamp = min(timestamp, (demuxer.stream.start_time or 0) + demuxer.stream.duration)
            timestamp -= round(PREROLL_SECONDS / demuxer.time_base)
        return None

    def _validate_channel(self, demuxer: Demuxer, channel: int | None) -> None:
        # A track that starts late can have an unknown layout until it is decoded.
        validate_channel(channel, demuxer.codec.layout.nb_channels or channel or 1, self.file.path)

    def _create_frame_decoder(self, demuxer: Demuxer, codec: av.AudioCodecContext) -> FrameDecoder:
        return FrameDecoder(demuxer, codec, self._get_index, self._get_lost_frames)

    def _has_lost_frames(self, demuxer: Demuxer) -> bool:
        return bool(demuxer.format_names & ELEMENTARY_FORMATS and self._get_lost_frames())

    def _get_index(self) -> PacketIndex:
        if self._index is None:
            with Demuxer(self.file, self.track_number) as demuxer:
                self._index = PacketIndex(demuxer)
        return self._index

    def _get_lost_frames(self) -> dict[int, int]:
        if self._lost_frames is None:
            with Demuxer(self.file, self.track_number) as demuxer:
                self._lost_frames = estimate_lost_frames(demuxer)
        return self._lost_frames


def _can_reuse(demuxer: Demuxer) -> bool:
    """Return whether reuse saves time and gives the same samples as a new demuxer."""
    # Matroska indexes the audio only in a finalized file without video. Reuse would refine that index.
    is_indexed = "matroska" in demuxer.format_names and demuxer.container.duration and not demuxer.has_video
    if is_indexed or demuxer.format_names & FAST_SEEK_FORMATS:
        return False
    return demuxer.codec.name in REUSABLE_CODECS or demuxer.codec.name.startswith("pcm")


def _record_packets(demuxer: Demuxer, packets: list[AudioPacket]) -> Iterator[AudioPacket]:
    for packet in demuxer.read_packets():
        packets.append(packet)
        yield packet


def _skip_to(packets: Iterator[AudioPacket], timestamp: int) -> Iterator[AudioPacket]:
    """Start at the last packet not after `timestamp`, so the result is independent of earlier seeks."""
    pending = list(islice(packets, 1))
    for packet in packets:
        if packet.pts is None or packet.pts > timestamp:
            pending.append(packet)
            break
        pending = [packet]
    return chain(pending, packets)
