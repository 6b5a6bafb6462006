"""The input of inference: audio in any accepted form, with the options that select samples from it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from fewhours.audio import (
    SAMPLE_RATE,
    AudioSource,
    Samples,
    buffer_file_object,
    convert_samples,
    probe_audio,
    stream_audio,
)
from fewhours.errors import UserError
from fewhours.transcript import Segment

type AudioInput = AudioSource | Mapping[str, Any] | ArrayLike


@dataclass(frozen=True, eq=False)
class Recording:
    """An audio or video file (path, bytes or file object), an array, or a Hugging Face `audio` value."""

    source: AudioInput
    sampling_rate: int | None = None
    """The rate of an array, in Hz; None for 16 kHz."""
    track: int | None = None
    channel: int | None = None
    segments: Sequence[Segment] | None = None
    """The segments to fill with text; None to find them by voice activity detection."""

    @property
    def path(self) -> str | os.PathLike[str] | None:
        return self.source if isinstance(self.source, str | os.PathLike) else None


class AudioReader:
    """Validates a recording once, and then reads time spans from it, one at a time."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording = _unpack_row(recording)
        self._source: Any = buffer_file_object(recording.source)
        self._samples_by_channel: dict[int | None, Samples] = {}
        self._is_file = isinstance(self._source, str | os.PathLike | bytes)
        if self._is_file and recording.sampling_rate is not None:
            raise UserError(
                "`sampling_rate` applies only to arrays, because a file states its own rate. Omit it.",
                code="sampling_rate_with_file",
                path=recording.path,
                parameter="sampling_rate",
            )
        if not self._is_file and recording.track not in (None, 1):
            raise UserError(
                f"`track` is {recording.track}, but an array has one track.",
                code="track_not_found",
                parameter="track",
            )

    def stream(
        self, start: float = 0, end: float | None = None, channel: int | None = None
    ) -> Iterable[Samples]:
        """Return blocks of 16 kHz mono samples. `channel` overrides the recording's."""
        channel = self._recording.channel if channel is None else channel
        if self._is_file:
            return stream_audio(self._source, start, end, track=self._recording.track, channel=channel)
        end_index = None if end is None else round(end * SAMPLE_RATE)
        return [self._convert_array(channel)[round(start * SAMPLE_RATE) : end_index]]

    def estimate_duration(self) -> float:
        """Return the duration in seconds without decoding; 0 if the container does not state it."""
        if self._is_file:
            return probe_audio(self._source, track=self._recording.track).duration_seconds or 0.0
        return len(self._convert_array(self._recording.channel)) / SAMPLE_RATE

    def _convert_array(self, channel: int | None) -> Samples:
        if channel not in self._samples_by_channel:
            rate = SAMPLE_RATE if self._recording.sampling_rate is None else self._recording.sampling_rate
            self._samples_by_channel[channel] = convert_samples(self._source, rate, channel=channel)
        return self._samples_by_channel[channel]


def _unpack_row(recording: Recording) -> Recording:
    """Replace a dataset row, or the value of its `audio` column, with the array or file that it holds."""
    row: Any = recording.source
    if isinstance(row, Mapping) and "audio" in row:
        return _unpack_row(replace(recording, source=row["audio"]))
    # `datasets` 4 returns a decoder that supports these two keys but is not a mapping.
    if hasattr(row, "get_all_samples"):
        row = {key: row[key] for key in ("array", "sampling_rate")}
    if not isinstance(row, Mapping):
        return recording
    if "array" not in row and (content := row.get("bytes") or row.get("path")):
        return replace(recording, source=content)
    rates = {row.get("sampling_rate"), recording.sampling_rate} - {None}
    if "array" not in row or len(rates) != 1:
        raise UserError(
            "An audio row needs the key 'array' and one `sampling_rate`, or the key 'bytes' or 'path'. "
            f"It has the keys {list(row)} and the rates {list(rates)}.",
            code="invalid_audio_row",
            parameter="audio",
        )
    return replace(recording, source=row["array"], sampling_rate=rates.pop())
