"""Starting a job's subprocess, and tracking its state from the events on its standard output."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from fewhours.errors import UserError
from fewhours.jobs.request import JobParameters, JobRequest, JobType, get_request_path, get_stop_path
from fewhours.projects.project import Project

MAX_MESSAGES = 100
MIN_ESTIMATION_SECONDS = 2
SHUTDOWN_TIMEOUT_SECONDS = 5


@dataclass
class JobStatus:
    id: str
    type: JobType
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str | None = None
    fraction: float | None = None
    remaining_seconds: float | None = None
    """For the current stage."""
    messages: list[str] = field(default_factory=list)
    error: dict[str, str] | None = None
    result: dict[str, Any] | None = None


class RemainingTimeEstimator:
    """Extrapolates from each stage's first advance, which excludes start-up and the work before a resume."""

    def __init__(self) -> None:
        self._baselines: dict[str, tuple[float, float]] = {}

    def estimate_seconds(self, stage: str, fraction: float, now: float) -> float | None:
        if not fraction:
            self._baselines.pop(stage, None)
            return None
        start_time, start_fraction = self._baselines.setdefault(stage, (now, fraction))
        if now - start_time < MIN_ESTIMATION_SECONDS or fraction <= start_fraction:
            return None
        return round((now - start_time) * (1 - fraction) / (fraction - start_fraction), 1)


class JobManager:
    """Runs one job at a time."""

    def __init__(self, project: Project) -> None:
        self.status: JobStatus | None = None
        self._directory, self._request_path = project.directory, get_request_path(project)
        self._log_path, self._stop_path = project.state_directory / "job.log", get_stop_path(project)
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_closing = threading.Lock(), False

    @property
    def is_running(self) -> bool:
        return self.status is not None and self.status.state == "running"

    def start_job(self, parameters: JobParameters) -> JobStatus:
        with self._lock:
            if self.is_running:
                raise UserError("Another job is running. Wait for it, or cancel it.", code="job_running")
            job_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
            request = JobRequest(id=job_id, **parameters.model_dump())
            request.write(self._request_path)
            return self._start_process(request)

    def resume_job(self) -> None:
        """Restart the job that a shutdown or a crash of the app interrupted, if any."""
        with self._lock:
            if request := JobRequest.read(self._request_path):
                self._start_process(request)

    def cancel_job(self) -> None:
        with self._lock:
            self._request_path.unlink(missing_ok=True)

    def close(self) -> None:
        """Stop the subprocess, and keep its request for the next launch."""
        self._is_closing = True
        if self._process and self._process.poll() is None:
            # If the file cannot be created, the worker stops when this process exits.
            with suppress(OSError):
                self._stop_path.touch()
            # A worker that is still saving its checkpoint exits by itself.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SHUTDOWN_TIMEOUT_SECONDS)

    def _start_process(self, request: JobRequest) -> JobStatus:
        self._stop_path.unlink(missing_ok=True)
        # -P keeps the working directory, which may be a user's project, off the import path.
        command = [sys.executable, "-P", "-m", "fewhours.jobs.worker", str(self._directory), str(os.getpid())]
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        self.status = JobStatus(request.id, request.type)
        threading.Thread(target=self._read_events, args=(self._process, self.status), daemon=True).start()
        return self.status

    def _read_events(self, process: subprocess.Popen[bytes], status: JobStatus) -> None:
        estimator = RemainingTimeEstimator()
        outcome: dict[str, Any] | None = None
        with process:
            for line in process.stdout or ():
                event = None
                with suppress(ValueError):
                    event = json.loads(line)
                match event:
                    case {"stage": stage, "fraction": fraction}:
                        status.stage, status.fraction = stage, fraction
                        status.remaining_seconds = estimator.estimate_seconds(
                            stage, fraction, time.monotonic()
                        )
                    case {"message": message}:
                        status.messages = [*status.messages, message][-MAX_MESSAGES:]
                    case {"state": _}:
                        outcome = event
        with self._lock:
            if outcome is None:
                is_cancelled = self._is_closing or not self._request_path.exists()
                message = (
                    f"The job's process exited with status {process.returncode}; memory may be exhausted. "
                    f"Its log is {self._log_path}."
                )
                failure: dict[str, Any] = {
                    "state": "failed",
                    "error": {"code": "job_crashed", "message": message},
                }
                outcome = {"state": "cancelled"} if is_cancelled else failure
            if outcome["state"] != "cancelled":
                self._request_path.unlink(missing_ok=True)
            status.stage = status.fraction = status.remaining_seconds = None
            status.error, status.result = outcome.get("error"), outcome.get("result")
            status.state = outcome["state"]
