"""Opening a container and selecting its audio track."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Self, cast

import av
from av.stream import Discard, Disposition

from fewhours.audio.source import MediaFile, ReopenableReader
from fewhours.messages import format_count

type AudioPacket = av.Packet[av.AudioStream]

CONTAINER_OPTIONS = {
    # With no protocol, a playlist cannot make FFmpeg open another file or a URL.
    "protocol_whitelist": "none",
    # At the default of 1 MB, FFmpeg thins the seek index of an MP3 file after 19 minutes.
    "indexmem": str(1 << 28),
}


@contextmanager
def translate_errors(file: MediaFile) -> Generator[None]:
    """Convert FFmpeg and file system errors into a `UserError`."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise file.make_error(_describe_failure(file, error), "audio_undecodable") from None


def _describe_failure(file: MediaFile, error: av.FFmpegError | OSError) -> str:
    if file.is_empty:
        return "the file is empty. Copy the recording again."
    if isinstance(error, av.InvalidDataError):
        return "this is not audio or video, or it is damaged. If a media player plays it, export it as WAV."
    return f"the audio cannot be decoded ({error.strerror or error}). Export it as WAV."


class Demuxer:
    """An open container and one audio track: `track`, counted from 1, or else the default track."""

    def __init__(self, file: MediaFile, track: int | None) -> None:
        self.file, self.reader = file, ReopenableReader(file)
        try:
            self.container = av.open(self.reader.stream, "r", container_options=CONTAINER_OPTIONS)
            self.stream = self._select_stream(track)
        except BaseException:
            self.reader.release_handle()
            raise
        self.codec = self.stream.cctx
        self.format_names = frozenset(self.container.format.name.split(","))
        self.time_base = float(self.stream.time_base or 0)
        videos = [s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic]
        self.has_video = bool(videos)
        self.timeline_origin = min(
            (
                stream.start_time * float(stream.time_base)
                for stream in (*videos, *self.container.streams.audio)
                if stream.index != self.stream.index and stream.start_time is not None
            ),
            default=None,
        )
        """The earliest start of the other streams, in seconds."""
        for stream in self.container.streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.container.close()
        self.reader.release_handle()

    def read_packets(self) -> Iterator[AudioPacket]:
        """Yield packets from the current position, ending with an empty one that flushes the decoder."""
        return self.container.demux(self.stream)

    def create_decoder(self) -> av.AudioCodecContext:
        """Return a decoder in its initial state. Flushing one does not reset its noise generator."""
        decoder = cast(av.AudioCodecContext, av.CodecContext.create(self.codec.codec))
        decoder.extradata, decoder.pkt_timebase = self.codec.extradata, self.stream.time_base
        decoder.sample_rate, decoder.layout = self.codec.sample_rate, self.codec.layout
        return decoder

    def _select_stream(self, track: int | None) -> av.AudioStream:
        streams = self.container.streams.audio
        if track is not None and streams:
            if not 1 <= track <= len(streams):
                raise self.file.make_error(
                    f"`track` is {track}, but the file has {format_count(len(streams), 'audio track')}. "
                    "Tracks are counted from 1; omit `track` for the default one.",
                    "track_not_found",
                    "track",
                )
            streams = streams[track - 1 : track]
        if not (decodable := [stream for stream in streams if stream.cctx is not None]):
            raise self.file.make_error("no decodable audio track. Export the audio as WAV.", "no_audio_track")
        return next((s for s in decodable if s.disposition & Disposition.default), decodable[0])
