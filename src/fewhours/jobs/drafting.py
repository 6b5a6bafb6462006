"""The `draft` job: automatic segments and, if there is a model, text for those that are not verified."""

import secrets
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.inference.recording import Recording
from fewhours.inference.segmentation import segment_recording
from fewhours.jobs.request import JobRequest
from fewhours.projects.catalog import ProjectRecording
from fewhours.projects.changes import Change, SegmentFields, is_verified
from fewhours.projects.project import DraftModel, Project
from fewhours.projects.selection import Span
from fewhours.transcript import Segment, exclude_annotated_speech, exclude_overlaps

# Each batch is saved when it is complete, so correcting can start and an interruption loses little.
BATCH_SECONDS = 90

type Batch = tuple[ProjectRecording, dict[str, Segment]]


def run_job(project: Project, request: JobRequest) -> dict[str, Any]:
    return draft_recordings(project, request.recording_ids)


def draft_recordings(project: Project, recording_ids: Sequence[str] | None = None) -> dict[str, Any]:
    """The recordings that `recording_ids` names are searched for speech even if they seem fully segmented."""
    recordings, new_ids = project.select_recordings(recording_ids), set[str]()
    unsegmented = [item for item in recordings if recording_ids or project.needs_speech_detection(item)]
    with track_progress("Finding speech", sum(item.duration_seconds or 0 for item in unsegmented)) as advance:
        for recording in unsegmented:
            with isolate_errors(recording, len(recordings) == 1):
                new_ids.update(add_speech_segments(project, recording, advance))
    return {"drafted_count": fill_segments(project, recordings, new_ids)}


@contextmanager
def isolate_errors(recording: ProjectRecording, is_only_recording: bool) -> Generator[None]:
    try:
        yield
    except UserError as error:
        if is_only_recording or error.code == "disk_full":
            raise
        logger.warning("%s was skipped. %s", recording.name, error)


def add_speech_segments(
    project: Project, recording: ProjectRecording, advance: Callable[[float], object]
) -> list[str]:
    """Insert an empty segment for each span of speech that no segment covers, and return their ids."""
    detected, position = [], 0.0
    for _, segment, chunk in segment_recording(Recording(recording.audio_path)):
        advance(chunk.end - position)
        position = chunk.end
        if segment and segment.start >= recording.offset_seconds:
            detected.append(segment)
    if not detected:
        logger.warning("No speech was detected in %s.", recording.name)
    store = project.open_transcript(recording.id)
    snapshot = store.read()
    speaker = snapshot.speakers[0] if len(snapshot.speakers) == 1 else None
    uncovered = exclude_annotated_speech(detected, snapshot.segments.values())
    changes = [_create_insertion(replace(segment, speaker=speaker)) for segment in uncovered]
    store.apply_drafts(changes)
    project.record_speech_detection(recording.id)
    return [change.id for change in changes]


def _create_insertion(segment: Segment) -> Change:
    return Change(f"fh{secrets.randbelow(10**12):012}", None, segment)


def _list_batches(
    project: Project, recording: ProjectRecording, model: DraftModel, spans: list[Span] | None
) -> list[Batch]:
    """Return the segments that are not verified, edited or already drafted by `model`."""
    snapshot = project.open_transcript(recording.id).read()
    segments = {
        key: item
        for key, item in snapshot.segments.items()
        if spans is None or (item.start, item.end) in spans
    }
    drafted = project.open_words(recording.id).find_words(segments, model.id)
    excluded_ids = drafted.keys() | snapshot.edited_draft_ids
    batches: dict[int, dict[str, Segment]] = {}
    total_seconds = 0.0
    for key, segment in segments.items():
        if not is_verified(segment) and key not in excluded_ids:
            batches.setdefault(int(total_seconds // BATCH_SECONDS), {})[key] = segment
            total_seconds += segment.end - segment.start
    return [(recording, batch) for batch in batches.values()]


def fill_segments(
    project: Project,
    recordings: list[ProjectRecording],
    new_ids: set[str],
    spans: Mapping[str, list[Span]] | None = None,
) -> int:
    """Draft all segments, or those whose times `spans` lists by recording id. Return the number drafted."""
    if not (model := project.find_draft_model()):
        return 0
    from fewhours.inference.loading import load

    batches: list[Batch] = []
    for recording in recordings:
        with isolate_errors(recording, len(recordings) == 1):
            batches += _list_batches(project, recording, model, spans[recording.id] if spans else None)
    if not batches:
        return 0
    durations = [sum(item.end - item.start for item in batch.values()) for _, batch in batches]
    drafted_count = 0
    with track_progress("Drafting", sum(durations)) as advance:
        inputs = (Recording(item.audio_path, segments=list(batch.values())) for item, batch in batches)
        recognizer = load(model.location, project.settings.language)
        transcripts = recognizer.transcribe_each(inputs, postprocess=False)
        for (recording, batch), duration, transcript in zip(batches, durations, transcripts, strict=True):
            with isolate_errors(recording, len(recordings) == 1):
                if isinstance(transcript, UserError):
                    raise transcript
                store = project.open_transcript(recording.id)
                # Only segments that this job found, and that the user has not touched, become sentences.
                is_new = new_ids.issuperset(batch) and batch.items() <= store.read().segments.items()
                if is_new:
                    transcript = replace(
                        transcript, segments=tuple(item for item in transcript.segments if item.text)
                    )
                hypotheses = recognizer.postprocess_transcript(transcript, keep_segments=not is_new).segments
                # The words are written first, because the page reloads when the ELAN file changes.
                project.open_words(recording.id).add_hypotheses(model.id, hypotheses)
                store.apply_drafts(_list_changes(batch, hypotheses, is_new))
                drafted_count += len(hypotheses)
            advance(duration)
    return drafted_count


def _list_changes(batch: dict[str, Segment], hypotheses: Sequence[Segment], is_new: bool) -> list[Change]:
    drafts = [SegmentFields.model_validate(item, from_attributes=True).to_segment() for item in hypotheses]
    if is_new:
        # A segment in which nothing was recognized remains, for the user to type or delete.
        unrecognized = exclude_overlaps(batch.values(), drafts)
        deletions = [
            Change(key, segment, None) for key, segment in batch.items() if segment not in unrecognized
        ]
        return [*deletions, *map(_create_insertion, drafts)]
    return [Change(key, segment, draft) for (key, segment), draft in zip(batch.items(), drafts, strict=True)]
