"""The routes of jobs, trained models and reports."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from starlette.responses import FileResponse, Response

from fewhours.errors import UserError
from fewhours.jobs.manager import JobManager
from fewhours.jobs.request import JobParameters
from fewhours.projects.findings import get_corpus_report_path
from fewhours.projects.project import Project
from fewhours.server.app_api.errors import AsciiJsonResponse

# Reports are self-contained, with inline scripts. The sandbox gives them an origin without access to the API.
REPORT_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; media-src data: blob:; frame-ancestors 'none'"
)


def create_job_router(project: Project, jobs: JobManager) -> APIRouter:
    router = APIRouter(prefix="/api", default_response_class=AsciiJsonResponse)

    @router.post("/jobs")
    def start_job(parameters: JobParameters) -> Response:
        for recording_id in parameters.recording_ids or ():
            project.get_recording(recording_id)
        return AsciiJsonResponse(asdict(jobs.start_job(parameters)))

    @router.get("/job")
    def get_job() -> Response:
        return AsciiJsonResponse({"job": jobs.status and asdict(jobs.status)})

    @router.post("/job/cancel")
    def cancel_job() -> Response:
        jobs.cancel_job()
        return AsciiJsonResponse(jobs.status and asdict(jobs.status))

    @router.get("/models")
    def list_models() -> dict[str, Any]:
        history = project.read_model_history()
        current = history.current
        return {
            "models": [
                item.model_dump() | {"is_current": item is current} for item in history.comparable_models
            ]
        }

    @router.get("/models/{model_id}/report")
    def get_model_report(model_id: str) -> Response:
        is_known = any(item.id == model_id for item in project.read_model_history().models)
        return _make_report_response(
            project.get_model_directory(model_id) / "report.html" if is_known else None
        )

    @router.get("/corpus-report")
    def get_corpus_report() -> Response:
        return _make_report_response(get_corpus_report_path(project))

    return router


def _make_report_response(path: Path | None) -> Response:
    if path is None or not path.is_file():
        message = f"The report {path.name} has not been written." if path else "The model id is unknown."
        raise UserError(message, code="unknown_report")
    return FileResponse(path, media_type="text/html", headers={"Content-Security-Policy": REPORT_POLICY})
