"""The `select` job: a sample of the speech that is not verified, drafted if there is a model."""

from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.jobs.drafting import add_speech_segments, fill_segments, isolate_errors
from fewhours.jobs.request import JobRequest
from fewhours.projects.changes import is_verified
from fewhours.projects.project import Project
from fewhours.projects.selection import ProjectSelection, get_selection_path
from fewhours.transcript import Segment
from fewhours.workflows.selection import sample_segments


def run_job(project: Project, request: JobRequest) -> dict[str, Any]:
    recordings = {item.audio_path: item for item in project.select_recordings(request.recording_ids)}
    new_ids: set[str] = set()

    def find_segments(path: Path) -> list[Segment]:
        recording = recordings[path]
        with isolate_errors(recording, len(recordings) == 1):
            if project.needs_speech_detection(recording):
                new_ids.update(add_speech_segments(project, recording, lambda _: check_cancelled()))
            segments = project.open_transcript(recording.id).read().segments.values()
            return [segment for segment in segments if not is_verified(segment)]
        return []

    if not (sample := sample_segments(list(recordings), find_segments, 60 * request.minutes, seed=0)):
        raise UserError("All speech is verified. Add recordings.", code="no_speech")
    spans = {
        recordings[path].id: [(item.start, item.end) for item in items] for path, items in sample.items()
    }
    ProjectSelection(spans=spans).write(get_selection_path(project))
    fill_segments(project, [recordings[path] for path in sample], new_ids, spans)
    return {"selected_count": sum(map(len, spans.values()))}
