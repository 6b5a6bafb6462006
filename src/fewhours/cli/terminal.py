"""Progress and log messages on standard error, so that standard output holds only results."""

import logging
import os
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from fewhours.execution.progress import Monitor, logger, use_monitor

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOG_INTERVAL_SECONDS = 30


class ProgressBarMonitor(Monitor):
    """Draws one bar for each active stage."""

    def __init__(self) -> None:
        self._display: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def report_progress(self, stage: str, completed: float, total: float) -> None:
        if self._display is None:
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.start()
        if stage not in self._tasks:
            from rich.markup import escape

            self._tasks[stage] = self._display.add_task(escape(stage), total=total)
        self._display.update(self._tasks[stage], completed=completed)

    def end_stage(self, stage: str) -> None:
        if self._display is None or stage not in self._tasks:
            return
        self._display.remove_task(self._tasks.pop(stage))
        if not self._tasks:
            self._display.stop()
            self._display = None


class LogMonitor(Monitor):
    """Logs each active stage's progress at most once per `LOG_INTERVAL_SECONDS`."""

    def __init__(self) -> None:
        self._start_times: dict[str, float] = {}
        self._log_times: dict[str, float] = {}

    def report_progress(self, stage: str, completed: float, total: float) -> None:
        now = time.monotonic()
        start_time = self._start_times.setdefault(stage, now)
        if 0 < completed < total and now - self._log_times.get(stage, start_time) >= LOG_INTERVAL_SECONDS:
            self._log_times[stage] = now
            remaining = timedelta(seconds=round((now - start_time) * (total - completed) / completed))
            logger.info("%s: %.0f%%, %s left", stage, 100 * completed / total, remaining)

    def end_stage(self, stage: str) -> None:
        self._start_times.pop(stage, None)
        self._log_times.pop(stage, None)


class _StandardErrorHandler(logging.Handler):
    def __init__(self, rewrite: Callable[[str], str]) -> None:
        super().__init__()
        self.rewrite = rewrite

    def emit(self, record: logging.LogRecord) -> None:
        # Resolved at each call, because a live progress bar replaces the stream to print above itself.
        print(self.rewrite(self.format(record)), file=sys.stderr, flush=True)


@contextmanager
def show_progress(rewrite: Callable[[str], str] = str) -> Generator[None]:
    """Print progress and log messages inside the block, passing each message through `rewrite`."""
    handler, previous_level = _StandardErrorHandler(rewrite), logger.level
    is_main_process = os.environ.get("RANK", "0") == "0"
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_main_process else logging.ERROR)
    try:
        with use_monitor(ProgressBarMonitor() if is_main_process and sys.stderr.isatty() else LogMonitor()):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
