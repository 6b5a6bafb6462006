"""The stored result of a project's last corpus check."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fewhours.fileio.cache import make_cache_key
from fewhours.projects.catalog import Catalog
from fewhours.projects.project import Project
from fewhours.projects.records import ProjectRecord


class LocatedFinding(BaseModel):
    type: str
    severity: Literal["error", "warning"]
    message: str
    recording_id: str | None = None
    segment_id: str | None = None
    start: float | None = None


class ProjectAlphabet(BaseModel):
    """The characters of the verified text, formatted for display. Counts are in descending order."""

    character_counts: list[tuple[str, int]]
    letter_marks: list[str]
    dropped_counts: list[tuple[str, int]]


class ProjectFindings(ProjectRecord):
    signature: str = ""
    """The value of `compute_check_signature` when the check started."""
    findings: list[LocatedFinding] = []  # noqa: RUF012
    alphabet: ProjectAlphabet | None = None


def compute_check_signature(project: Project, catalog: Catalog) -> str:
    """Return a key that changes with any input of the corpus check."""
    settings = project.settings.model_dump(include={"language", "letters", "tiers"})
    return make_cache_key("check", catalog.signature, settings, project.texts.list_texts())


def get_findings_path(project: Project) -> Path:
    return project.state_directory / "findings.json"


def get_corpus_report_path(project: Project) -> Path:
    return project.state_directory / "corpus-report.html"
