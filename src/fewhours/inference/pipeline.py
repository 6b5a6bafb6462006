"""Running a function over the chunks of many recordings on all cores, and grouping its results by segment."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.inference.recording import Recording
from fewhours.inference.segmentation import SegmentChunk, segment_recording
from fewhours.models.devices import map_in_threads
from fewhours.transcript import Segment
from fewhours.vad.chunking import AudioChunk


@dataclass
class RecordingResult[Result]:
    recording: Recording
    segments: list[tuple[Segment, list[Result]]] = field(default_factory=list)
    """Each segment with the result of each of its chunks; none if it has no speech."""
    duration_seconds: float = 0.0
    error: UserError | None = None


class _ChunkResult[Result](NamedTuple):
    segment_index: int
    segment: Segment | None
    end: float
    results: list[Result]
    error: UserError | None = None


def map_chunks[Result](
    function: Callable[[AudioChunk], Result],
    recordings: Iterable[Recording],
    advance: Callable[[float], None] | None = None,
) -> Iterator[RecordingResult[Result]]:
    """Yield one result for each recording, in order. An error in one recording does not affect the others.

    Recordings are streamed, so only the chunks in progress are in memory. `advance` receives the seconds of
    audio completed since its previous call.
    """

    def process(task: tuple[Recording, SegmentChunk | UserError]) -> tuple[Recording, _ChunkResult[Result]]:
        recording, item = task
        if isinstance(item, UserError):
            return recording, _ChunkResult(-1, None, 0.0, [], item)
        index, segment, chunk = item
        try:
            results = [function(chunk)] if len(chunk.samples) else []
        except UserError as error:
            return recording, _ChunkResult(index, segment, chunk.end, [], error)
        return recording, _ChunkResult(index, segment, chunk.end, results)

    current: RecordingResult[Result] | None = None
    for recording, item in map_in_threads(process, _generate_tasks(recordings)):
        check_cancelled()
        current = current or RecordingResult(recording)
        if advance:
            advance(max(item.end - current.duration_seconds, 0))
        current.duration_seconds = max(current.duration_seconds, item.end)
        if item.error and not current.error:
            current.error = item.error
            item.error.path = item.error.path or recording.path
        if item.segment is None:
            yield current
            current = None
            continue
        if item.segment_index == len(current.segments):
            current.segments.append((item.segment, []))
        current.segments[-1][1].extend(item.results)


def _generate_tasks(recordings: Iterable[Recording]) -> Iterator[tuple[Recording, SegmentChunk | UserError]]:
    for recording in recordings:
        try:
            for item in segment_recording(recording):
                yield recording, item
        except UserError as error:
            yield recording, error
