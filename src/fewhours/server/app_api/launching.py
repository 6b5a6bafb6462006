"""`app`: serving one project on the loopback interface."""

import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_documents_path

from fewhours.errors import UserError
from fewhours.execution.progress import Monitor, check_cancelled, logger, use_monitor
from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.writing import write_atomically
from fewhours.jobs.manager import JobManager
from fewhours.projects.project import Project
from fewhours.server.app_api.application import create_application
from fewhours.server.running import bind_socket, create_server, get_url

HOST = "127.0.0.1"
# A constant port keeps the origin, under which the browser stores edits that are not saved yet.
DEFAULT_PORTS = range(8760, 8770)


def launch_app(
    project: str | PathLike[str] | None = None,
    *,
    port: int | None = None,
    browser: bool = True,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve the directory `project` until the process is interrupted or the monitor cancels.

    `on_ready` receives the URL, which contains this launch's token. `browser` also opens it. If the
    project is already being served, `browser` opens that page instead, and the function returns.
    """
    opened_project, token = Project(project or _get_default_directory()), secrets.token_urlsafe(24)
    url_path = get_cache_directory() / "urls" / opened_project.id
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(opened_project.state_directory / "app.lock", timeout=0))
        except Timeout:
            # Closing the tab does not stop the app, so its shortcut must lead back to the page.
            if browser and url_path.is_file():
                url = url_path.read_text(encoding="ascii")
                if on_ready:
                    on_ready(url)
                webbrowser.open(url)
                return
            message = "is already open in another `fewhours app`. Use its URL, or stop it first."
            raise UserError(message, code="project_locked", path=opened_project.directory) from None
        listener = stack.enter_context(_bind_port(port))
        jobs = stack.enter_context(closing(JobManager(opened_project)))
        server = create_server(create_application(opened_project, token, jobs))
        # An open audio stream would otherwise delay the shutdown indefinitely.
        server.config.timeout_graceful_shutdown = 2
        # uvicorn logs a traceback for each stream that this timeout cancels.
        server_logger = logging.getLogger("uvicorn.error")
        server_logger.addFilter(log_filter := lambda _: not server.should_exit)
        stack.callback(server_logger.removeFilter, log_filter)
        jobs.resume_job()
        url = f"{get_url(listener)}/?token={token}"
        # Without this file, only a second launch fails.
        with suppress(OSError, UserError):
            _write_private_text(url_path, url)
            stack.callback(url_path.unlink, missing_ok=True)
        logger.info(
            "Serving the project %s. Keep this window open while you work; Ctrl+C stops the app.",
            opened_project.directory,
        )
        if on_ready:
            on_ready(url)
        if browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with use_monitor(Monitor()):
            server.run([listener])
    check_cancelled()


def _get_default_directory() -> Path:
    """A new terminal starts in the home directory, all of whose media would otherwise be listed."""
    directory = Path.cwd()
    return user_documents_path() / "fewhours" if Path.home().is_relative_to(directory) else directory


def _write_private_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_text(text, encoding="ascii")


def _bind_port(port: int | None) -> socket.socket:
    for candidate in DEFAULT_PORTS if port is None else ():
        with suppress(UserError):
            return bind_socket(HOST, candidate, None)
    return bind_socket(HOST, port or 0, None)
