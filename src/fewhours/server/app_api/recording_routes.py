"""The routes of the editor."""

from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body
from starlette.responses import FileResponse, Response

from fewhours.errors import UserError
from fewhours.formats import OUTPUT_SUFFIXES, OutputFormat
from fewhours.formats.elan_transcript import InvalidEditError
from fewhours.projects.changes import ChangeFields, serialize_segment
from fewhours.projects.exporting import export_transcript
from fewhours.projects.playback import PEAKS_PER_SECOND, prepare_playback
from fewhours.projects.project import Project
from fewhours.projects.selection import read_selected_spans
from fewhours.server.app_api.errors import AsciiJsonResponse

_BINARY_TYPE = "application/octet-stream"


def create_recording_router(project: Project) -> APIRouter:
    router = APIRouter(prefix="/api/recordings/{recording_id}")

    @router.get("")
    def get_recording(recording_id: str) -> Response:
        recording, store = project.get_recording(recording_id), project.open_transcript(recording_id)
        snapshot = store.read()
        words = project.open_words(recording_id).find_draft_words(snapshot.segments)
        content = {
            "id": recording.id,
            "name": recording.name,
            "revision": snapshot.revision,
            "duration_seconds": recording.duration_seconds,
            "speakers": snapshot.speakers,
            "selected_spans": read_selected_spans(project).get(recording_id, []),
            "segments": [
                {
                    "id": key,
                    **(serialize_segment(segment) or {}),
                    "words": list(map(vars, words.get(key, ()))),
                }
                for key, segment in snapshot.segments.items()
            ],
            "overwritten": [
                {
                    "id": item.id,
                    "ours": serialize_segment(item.after),
                    "current": serialize_segment(item.before),
                }
                for item in store.list_overwritten()
            ],
        }
        return AsciiJsonResponse(content)

    @router.get("/revision")
    def get_revision(recording_id: str) -> dict[str, Any]:
        return {"revision": project.open_transcript(recording_id).read_revision()}

    @router.get("/audio")
    def get_audio(recording_id: str) -> Response:
        playback = prepare_playback(project.get_recording(recording_id).audio_path)
        return FileResponse(playback.audio_path, media_type="audio/wav")

    @router.get("/peaks")
    def get_peaks(recording_id: str) -> Response:
        playback = prepare_playback(project.get_recording(recording_id).audio_path)
        headers = {
            "X-Peaks-Per-Second": str(PEAKS_PER_SECOND),
            "X-Duration-Seconds": str(playback.duration_seconds),
        }
        return Response(playback.peaks, headers=headers, media_type=_BINARY_TYPE)

    @router.post("/edits")
    def apply_edits(
        recording_id: str, changes: Annotated[list[ChangeFields], Body(embed=True)]
    ) -> dict[str, Any]:
        store = project.open_transcript(recording_id)
        try:
            return store.apply_changes([fields.to_change() for fields in changes])._asdict()
        except UserError as error:
            if isinstance(error, InvalidEditError) or error.code in ("edit_conflict", "disk_full"):
                raise
            # The file is at fault, as while ELAN is writing it, so the page must keep the edit and retry.
            raise UserError(error.message, code="file_access", path=error.path, line=error.line) from error

    @router.delete("/overwritten")
    def dismiss_overwritten(recording_id: str) -> dict[str, Any]:
        project.open_transcript(recording_id).dismiss_overwritten()
        return get_revision(recording_id)

    @router.get("/versions")
    def list_versions(recording_id: str) -> dict[str, Any]:
        versions = project.open_transcript(recording_id).history.list_versions()
        return {"versions": [version._asdict() for version in versions]}

    @router.post("/versions/{version_id}/restore")
    def restore_version(recording_id: str, version_id: str) -> dict[str, Any]:
        return {"revision": project.open_transcript(recording_id).restore_version(version_id)}

    @router.get("/export/{format}")
    def export_file(recording_id: str, format: OutputFormat) -> Response:
        name = PurePosixPath(project.get_recording(recording_id).name).stem + OUTPUT_SUFFIXES[format]
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
        return Response(
            export_transcript(project, recording_id, format), headers=headers, media_type=_BINARY_TYPE
        )

    return router
