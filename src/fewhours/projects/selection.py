"""The time spans that the last `select` job chose for transcription."""

from pathlib import Path

from fewhours.projects.catalog import Catalog
from fewhours.projects.project import Project
from fewhours.projects.records import ProjectRecord

type Span = tuple[float, float]


class ProjectSelection(ProjectRecord):
    spans: dict[str, list[Span]] = {}  # noqa: RUF012
    """By recording id. Unlike segment ids, times survive splitting and merging."""


def get_selection_path(project: Project) -> Path:
    return project.state_directory / "selection.json"


def read_selected_spans(project: Project) -> dict[str, list[Span]]:
    return (ProjectSelection.read(get_selection_path(project)) or ProjectSelection()).spans


def count_selected_segments(project: Project, catalog: Catalog) -> dict[str, int]:
    """Return the number of selected segments that are not verified, for each recording that has any."""
    counts = {}
    for recording_id, spans in read_selected_spans(project).items():
        if recording := catalog.recordings.get(recording_id):
            counts[recording_id] = sum(
                any(start <= midpoint < end for start, end in spans)
                for midpoint in recording.summary.unverified_midpoints
            )
    return {recording_id: count for recording_id, count in counts.items() if count}
