"""The first step of inference: from a recording to segments, each in chunks that a network can encode."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fewhours.audio import SAMPLE_RATE
from fewhours.errors import UserError
from fewhours.inference.recording import AudioInput, AudioReader, Recording
from fewhours.transcript import Segment
from fewhours.vad.chunking import AudioChunk, generate_speech_chunks


class SegmentChunk(NamedTuple):
    """A segment is a run of consecutive items with one `segment_index`. A chunk may have no samples."""

    segment_index: int
    segment: Segment | None
    """None in a recording's last item, whose empty chunk is at the recording's end."""
    chunk: AudioChunk


def segment_recording(recording: Recording) -> Iterator[SegmentChunk]:
    """Yield the chunks of `recording.segments`, or else of the segments that the VAD finds."""
    reader = AudioReader(recording)
    if recording.segments is None:
        return _segment_by_vad(reader, recording.channel)
    return _read_segments(reader, recording.segments)


def detect_speech(
    audio: AudioInput,
    *,
    sampling_rate: int | None = None,
    track: int | None = None,
    channel: int | None = None,
) -> list[Segment]:
    """Return the segments that `transcribe` would use, with empty text. This needs no recognizer."""
    chunks = segment_recording(Recording(audio, sampling_rate, track, channel))
    return [segment for _, segment, _ in chunks if segment]


def _segment_by_vad(reader: AudioReader, channel: int | None) -> Iterator[SegmentChunk]:
    # A segment spans its whole chunk, so that its corrected text can include words that the model missed.
    for index, chunk in enumerate(generate_speech_chunks(reader.stream())):
        segment = Segment(text="", start=round(chunk.start, 3), end=round(chunk.end, 3), channel=channel)
        yield SegmentChunk(index, segment if len(chunk.samples) else None, chunk)


def _read_segments(reader: AudioReader, segments: Sequence[Segment]) -> Iterator[SegmentChunk]:
    """Chunk each segment as a clip of its own, so that it gets the text that such a clip would get."""
    # An utterance of a corpus has None for the recording's start or end.
    spans = [(segment.start or 0.0, segment.end) for segment in segments]
    for index, (start, end) in enumerate(spans):
        if not 0 <= start <= (start if end is None else end) < math.inf:
            raise UserError(
                f"Item {index} of `segments` runs from {start} s to {end} s; expected 0 <= start <= end.",
                code="invalid_segment_times",
                parameter="segments",
            )
    sample_count = round(reader.estimate_duration() * SAMPLE_RATE)
    for index, (segment, (start, end)) in enumerate(zip(segments, spans, strict=True)):
        offset = round(start * SAMPLE_RATE)
        for chunk in generate_speech_chunks(reader.stream(start, end, segment.channel)):
            if chunk.offset:
                sample_count = max(sample_count, offset + chunk.offset)
            elif not len(chunk.samples) and offset > sample_count > 0:
                raise UserError(
                    f"The segment at {start} s starts after the end of the recording, at "
                    f"{sample_count / SAMPLE_RATE:.1f} s. Check that this is the annotated recording.",
                    code="segment_after_end",
                    parameter="segments",
                )
            yield SegmentChunk(index, segment, chunk._replace(offset=offset + chunk.offset))
    yield SegmentChunk(len(segments), None, AudioChunk(sample_count, np.zeros(0, np.float32)))
