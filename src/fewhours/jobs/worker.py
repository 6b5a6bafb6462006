"""The subprocess of a job: `python -m fewhours.jobs.worker PROJECT PARENT_PID`. It prints JSON events."""

import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil
from filelock import FileLock

from fewhours.errors import CancelledError, UserError
from fewhours.execution.progress import Monitor, check_cancelled, logger, use_monitor
from fewhours.jobs.request import JobRequest, get_request_path, get_stop_path
from fewhours.projects.project import Project

# Each module has a function `run_job(project, request)`, and is imported only by its own job.
JOB_MODULES = {
    "draft": "drafting",
    "train": "training",
    "check": "checking",
    "search": "searching",
    "diarize": "diarizing",
    "select": "selecting",
}
POLL_SECONDS = 0.2
# The time that a cancelled job has to reach a cancellation point and save its checkpoint.
CANCELLATION_TIMEOUT_SECONDS = 30
POSIX_NICENESS = 5


class EventWriter(Monitor, logging.Handler):
    def __init__(self) -> None:
        logging.Handler.__init__(self, logging.WARNING)
        self.cancellation = threading.Event()
        # Whatever a library prints goes to the log instead of the event stream.
        self._stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def write_event(self, **event: Any) -> None:
        with suppress(OSError):  # The app has exited.
            self._stream.write(f"{json.dumps(event)}\n".encode())

    def report_progress(self, stage: str, completed: float, total: float) -> None:
        self.write_event(stage=stage, fraction=min(completed / total, 1.0) if total else 0.0)

    def is_cancelled(self) -> bool:
        return self.cancellation.is_set()

    def emit(self, record: logging.LogRecord) -> None:
        self.write_event(message=record.getMessage())


def watch_for_cancellation(project: Project, parent: psutil.Process, cancellation: threading.Event) -> None:
    with suppress(psutil.Error):
        while (
            get_request_path(project).exists() and not get_stop_path(project).exists() and parent.is_running()
        ):
            if parent.status() == psutil.STATUS_ZOMBIE or cancellation.wait(POLL_SECONDS):
                break
    cancellation.set()
    time.sleep(CANCELLATION_TIMEOUT_SECONDS)
    os._exit(1)


def run_requested_job(project: Project) -> dict[str, Any]:
    """Return the final event."""
    try:
        # The worker of a killed app may still be saving its checkpoint.
        with FileLock(project.state_directory / "job.lock"):
            if not (request := JobRequest.read(get_request_path(project))):
                raise CancelledError
            module = import_module(f"fewhours.jobs.{JOB_MODULES[request.type]}")
            check_cancelled()
            return {"state": "done", "result": module.run_job(project, request)}
    # Ctrl+C reaches the worker too. As a crash, it would delete the request that resumes the job.
    except CancelledError, KeyboardInterrupt:
        return {"state": "cancelled"}
    except (UserError, OSError) as error:
        return {
            "state": "failed",
            "error": {"code": getattr(error, "code", "file_access"), "message": str(error)},
        }


def main() -> None:
    events = EventWriter()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: events.cancellation.set())
    # The editor and the browser take precedence.
    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", POSIX_NICENESS))
    logger.addHandler(events)
    project, parent = Project(sys.argv[1]), psutil.Process(int(sys.argv[2]))
    threading.Thread(
        target=watch_for_cancellation, args=(project, parent, events.cancellation), daemon=True
    ).start()
    with use_monitor(events):
        events.write_event(**run_requested_job(project))


if __name__ == "__main__":
    main()
