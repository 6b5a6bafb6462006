import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def shared_page():
    """One Chromium tab per module, since opening a tab takes longer than a test."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()


@pytest.fixture
def load_page(shared_page):
    """Open a report, and assert that it logs no error, fetches nothing, and escapes all user text."""
    errors = []

    def record_request(request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            errors.append(request.url)

    def open_report(path, width=1200, color_scheme="light"):
        shared_page.set_viewport_size({"width": width, "height": 800})
        shared_page.emulate_media(color_scheme=color_scheme)
        shared_page.goto(path.as_uri())
        assert (shared_page.locator("script").count(), shared_page.locator("img").count()) == (1, 0)
        assert shared_page.evaluate("document.documentElement.scrollWidth") <= width
        return shared_page

    def record_error(error):
        errors.append(str(error))

    listeners = {"console": record_error, "pageerror": record_error, "request": record_request}
    for event_name, listener in listeners.items():
        shared_page.on(event_name, listener)
    yield open_report
    for event_name, listener in listeners.items():
        shared_page.remove_listener(event_name, listener)
    assert errors == []
