"""Progress reporting and cancellation. Informational messages and warnings go to `logger`."""

import logging
from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar

from fewhours.errors import CancelledError

logger = logging.getLogger("fewhours")


class Monitor:
    """Receives a job's progress and can cancel the job. Override the methods that you need."""

    def report_progress(self, stage: str, completed: float, total: float) -> None:
        """Called with `completed` 0 when `stage` starts, and again whenever it advances."""

    def end_stage(self, stage: str) -> None:
        """Called when `stage` completes, fails or is cancelled."""

    def is_cancelled(self) -> bool:
        """Polled at each progress report. True raises `CancelledError` in the job."""
        return False


_monitor: ContextVar[Monitor] = ContextVar("monitor")
_NULL_MONITOR = Monitor()


@contextmanager
def use_monitor(monitor: Monitor) -> Generator[None]:
    """Attach `monitor` to every job that this thread runs inside the block."""
    token = _monitor.set(monitor)
    try:
        yield
    finally:
        _monitor.reset(token)


def get_monitor() -> Monitor:
    return _monitor.get(_NULL_MONITOR)


def check_cancelled() -> None:
    """Raise `CancelledError` if the monitor requests cancellation."""
    if get_monitor().is_cancelled():
        raise CancelledError


@contextmanager
def track_progress(
    stage: str, total: float, *, cancellable: bool = True
) -> Generator[Callable[[float], None]]:
    """Yield `advance(amount)`, which reports progress and is a cancellation point.

    A stage that must save its state before it stops passes `cancellable=False` and polls the monitor itself.
    """
    monitor, completed = get_monitor(), 0.0

    def advance(amount: float) -> None:
        nonlocal completed
        completed += amount
        monitor.report_progress(stage, completed, total)
        if cancellable and monitor.is_cancelled():
            raise CancelledError

    try:
        advance(0)
        yield advance
    finally:
        monitor.end_stage(stage)
