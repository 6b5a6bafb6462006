"""The `diarize` job: a speaker for each segment that has none."""

from dataclasses import replace
from typing import Any

from fewhours.diarization import diarize
from fewhours.jobs.request import JobRequest
from fewhours.projects.changes import Change
from fewhours.projects.project import Project
from fewhours.transcript import Transcript


def run_job(project: Project, request: JobRequest) -> dict[str, Any]:
    labeled_count = 0
    for recording in project.select_recordings(request.recording_ids):
        store = project.open_transcript(recording.id)
        segments = store.read().segments
        if all(segment.speaker for segment in segments.values()):
            continue
        transcript = Transcript(tuple(segments.values()), recording.duration_seconds or 0.0)
        result = diarize(
            recording.audio_path, transcript, speakers=request.speaker_count or "auto", split=False
        )
        # The user may have edited the text in the meantime.
        current = store.read().segments
        changes = [
            Change(key, current[key], replace(current[key], speaker=labeled.speaker))
            for key, labeled in zip(segments, result.segments, strict=True)
            if labeled.speaker and key in current and not current[key].speaker
        ]
        store.apply_drafts(changes)
        labeled_count += len(changes)
    return {"labeled_count": labeled_count}
