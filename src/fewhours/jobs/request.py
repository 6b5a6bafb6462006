"""The request file, which exists exactly while its job should run.

Deleting it cancels the job, which needs no free disk space. If it exists at launch, the job is resumed.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fewhours.projects.project import Project
from fewhours.projects.records import ProjectRecord

type JobType = Literal["draft", "train", "check", "search", "diarize", "select"]


class JobParameters(BaseModel):
    type: JobType
    recording_ids: list[str] | None = None
    """None or empty for all recordings."""
    queries: list[str] = []
    """For `search`."""
    speaker_count: int | None = None
    """For `diarize`; None to estimate it."""
    minutes: float = Field(10, gt=0, allow_inf_nan=False)
    """For `select`."""


class JobRequest(JobParameters, ProjectRecord):
    id: str = Field(pattern=r"^[\w-]+$")


def get_request_path(project: Project) -> Path:
    return project.state_directory / "job.json"


def get_stop_path(project: Project) -> Path:
    """While this file exists the worker stops, but its request remains. Windows has no SIGTERM for that."""
    return project.state_directory / "job.stop"
