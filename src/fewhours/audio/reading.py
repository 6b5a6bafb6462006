"""Decoding audio and video files. Their decoded samples, not their headers, determine their duration."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from fewhours.audio.resampling import SAMPLE_RATE, Samples, join_blocks
from fewhours.audio.source import AudioSource, MediaFile
from fewhours.errors import UserError

if TYPE_CHECKING:
    from fewhours.audio.track import AudioTrack

# Each keeps a seek index of up to about 6 MB per hour of audio.
MAX_RETAINED_TRACKS = 256
MAX_TIME_SECONDS = 1e9


@dataclass(frozen=True)
class AudioInfo:
    """The metadata in a file's header."""

    duration_seconds: float | None
    """Missing or wrong in many files, so suitable only for estimates."""
    sample_rate: int
    channel_count: int
    track_count: int


def load_audio(
    source: AudioSource,
    start: float | None = None,
    end: float | None = None,
    *,
    track: int | None = None,
    channel: int | None = None,
) -> Samples:
    """Decode `source` from `start` to `end` seconds, or to its end if that is earlier, as 16 kHz mono.

    `source` is a path, bytes or a binary file object. `track` and `channel` count from 1; the defaults are
    the container's default track and a downmix of all channels.
    """
    return join_blocks(stream_audio(source, start, end, track=track, channel=channel))


def stream_audio(
    source: AudioSource,
    start: float | None = None,
    end: float | None = None,
    *,
    track: int | None = None,
    channel: int | None = None,
) -> Iterator[Samples]:
    """Yield the samples of `load_audio` in blocks, with memory use independent of the duration."""
    from fewhours.audio.blocks import read_blocks
    from fewhours.audio.demuxer import translate_errors
    from fewhours.audio.track import AudioTrack

    file, start = MediaFile.from_source(source), start or 0.0
    if not 0 <= start <= (start if end is None else end) <= MAX_TIME_SECONDS:
        raise UserError(
            f"the time range from {start} to {end} s is invalid. Correct `start` and `end`.",
            code="invalid_time_range",
            path=file.path,
        )
    start_offset = round(start * SAMPLE_RATE)
    end_offset = math.inf if end is None else round(end * SAMPLE_RATE)
    audio_track = _get_retained_track(file, track) if start and file.path else AudioTrack(file, track)
    with translate_errors(file), closing(read_blocks(audio_track, start, channel)) as blocks:
        for offset, samples in blocks:
            stop_index = int(max(min(end_offset - offset, len(samples)), 0))
            if len(requested := samples[max(start_offset - offset, 0) : stop_index]):
                yield requested
            if offset + len(samples) >= end_offset:
                return


def probe_audio(source: AudioSource, *, track: int | None = None) -> AudioInfo:
    """Read the metadata of `track`, or of the default track, without decoding it."""
    import av

    from fewhours.audio.demuxer import Demuxer, translate_errors

    file = MediaFile.from_source(source)
    with translate_errors(file), Demuxer(file, track) as demuxer:
        container = demuxer.container
        return AudioInfo(
            container.duration / av.time_base if container.duration else None,
            demuxer.codec.sample_rate,
            demuxer.codec.layout.nb_channels,
            len(container.streams.audio),
        )


@lru_cache(maxsize=MAX_RETAINED_TRACKS)
def _get_retained_track(file: MediaFile, track_number: int | None) -> AudioTrack:
    from fewhours.audio.track import AudioTrack

    return AudioTrack(file, track_number)
