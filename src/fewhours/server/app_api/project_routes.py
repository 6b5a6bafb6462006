"""The routes of the project page."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.concurrency import contextmanager_in_threadpool
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from fewhours.jobs.manager import JobManager
from fewhours.projects.catalog import ProjectRecording
from fewhours.projects.findings import ProjectFindings, compute_check_signature, get_findings_path
from fewhours.projects.importing import link_recordings, open_text_upload, open_upload
from fewhours.projects.next_step import select_next_step, sum_verified_minutes
from fewhours.projects.project import Project
from fewhours.projects.selection import count_selected_segments
from fewhours.server.app_api.errors import AsciiJsonResponse

_SUMMARY_FIELDS = ("segment_count", "verified_count", "draft_count", "empty_count", "verified_seconds")


def create_project_router(project: Project, jobs: JobManager) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/project")
    def get_project() -> Response:
        catalog = project.scan()
        content = {
            "id": project.id,
            "name": project.directory.name,
            "directory": str(project.directory),
            "settings": project.settings.model_dump(),
            "recordings": [_describe_recording(project, item) for item in catalog.recordings.values()],
            "texts": [text._asdict() for text in project.texts.list_texts()],
            "selected_counts": count_selected_segments(project, catalog),
            "warnings": catalog.warnings,
            "verified_minutes": round(sum_verified_minutes(catalog), 2),
            "has_model": project.find_draft_model() is not None,
            "next_step": select_next_step(project, catalog, jobs.is_running)._asdict(),
        }
        return AsciiJsonResponse(content)

    @router.patch("/project")
    def update_settings(values: dict[str, Any]) -> dict[str, Any]:
        project.update_settings(values)
        return project.settings.model_dump()

    @router.get("/characters")
    def list_characters() -> dict[str, Any]:
        return {"characters": project.list_characters()}

    @router.put("/uploads/{name}")
    async def upload_file(name: str, request: Request) -> dict[str, Any]:
        await _copy_body(request, open_upload(project, name))
        return {"name": name}

    @router.put("/uploads/texts/{name}")
    async def upload_text(name: str, request: Request) -> dict[str, Any]:
        await _copy_body(request, open_text_upload(project, name))
        return {"name": name}

    @router.delete("/texts/{name}")
    def remove_text(name: str) -> dict[str, Any]:
        project.texts.remove_text(name)
        return {"name": name}

    @router.post("/links")
    def add_link(path: Annotated[str, Body(embed=True, pattern=r"^[^\x00]*$")]) -> dict[str, Any]:
        # Windows Explorer's "Copy as path" adds quotation marks.
        expanded_path = Path(os.path.expanduser(path.strip().strip("\"'")))  # noqa: PTH111
        return link_recordings(project, expanded_path)._asdict()

    @router.get("/findings")
    def list_findings() -> dict[str, Any]:
        record = ProjectFindings.read(get_findings_path(project)) or ProjectFindings()
        is_current = record.signature == compute_check_signature(project, project.scan())
        return {"is_current": is_current, "findings": record.findings, "alphabet": record.alphabet}

    return router


async def _copy_body(request: Request, upload: AbstractContextManager[IO[bytes]]) -> None:
    async with contextmanager_in_threadpool(upload) as stream:
        async for chunk in request.stream():
            await run_in_threadpool(stream.write, chunk)


def _describe_recording(project: Project, recording: ProjectRecording) -> dict[str, Any]:
    return {
        **{
            name: getattr(recording, name)
            for name in ("id", "name", "is_linked", "duration_seconds", "tier_names", "error")
        },
        **{name: getattr(recording.summary, name) for name in _SUMMARY_FIELDS},
        "needs_speech_detection": project.needs_speech_detection(recording),
        "verified_fraction": recording.summary.compute_verified_fraction(recording.duration_seconds),
    }
