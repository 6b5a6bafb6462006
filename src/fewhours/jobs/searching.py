"""The `search` job: keyword search in the project's recordings, with its current model."""

from typing import Any

from fewhours.errors import UserError
from fewhours.jobs.request import JobRequest
from fewhours.projects.project import Project
from fewhours.workflows.keyword_search import search

MAX_HITS = 500


def run_job(project: Project, request: JobRequest) -> dict[str, Any]:
    if not (model := project.find_draft_model()):
        raise UserError("Searching needs a model. Train one first.", code="model_required")
    recordings = {item.audio_path: item for item in project.select_recordings(request.recording_ids)}
    hits = search(model.location, recordings, request.queries, lang=project.settings.language).hits
    return {
        "hit_count": len(hits),
        "hits": [
            {name: getattr(hit, name) for name in ("query", "start", "end", "score", "text")}
            | {"recording_id": recordings[hit.audio].id, "recording_name": recordings[hit.audio].name}
            for hit in hits[:MAX_HITS]
        ],
    }
