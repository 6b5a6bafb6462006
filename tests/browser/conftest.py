import shutil
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from tone_project import TOKEN, AppDriver, write_drafted_recording

from fewhours.jobs.manager import JobManager
from fewhours.projects.project import Project
from fewhours.server.app_api.application import create_application
from fewhours.server.running import bind_socket, create_server, get_url

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def context(browser):
    """A browser profile whose pages must raise no error, violate no policy and request only loopback."""
    errors = []
    local_prefixes = ("http://127.0.0.1:", "blob:", "data:")
    with browser.new_context() as context:
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", lambda entry: "Security Policy" in entry.text and errors.append(entry.text))
        context.on(
            "request", lambda request: request.url.startswith(local_prefixes) or errors.append(request)
        )
        yield context
    assert errors == []


@pytest.fixture
def start_application():
    """Serve an ASGI application in a thread on a free loopback port, and return its URL."""

    @contextmanager
    def run_server(application):
        with bind_socket("127.0.0.1", 0, None) as listener:
            server = create_server(application)
            server.config.timeout_graceful_shutdown = 0
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            yield get_url(listener)
            server.should_exit = True
            thread.join()

    with ExitStack() as stack:
        yield lambda application: stack.enter_context(run_server(application))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def app_url(project, start_application):
    with closing(JobManager(project)) as jobs:
        yield start_application(create_application(project, TOKEN, jobs))


@pytest.fixture
def app(project, app_url, context):
    """The editor of a recording with three draft segments."""
    store = write_drafted_recording(project)
    return AppDriver(context, f"{app_url}/?token={TOKEN}", store)
