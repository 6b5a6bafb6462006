"""The app as a process on a loopback port."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from tiny import raises_user_error

from fewhours.fileio.cache import get_cache_directory
from fewhours.server.app_api import launching
from fewhours.server.app_api.launching import launch_app


@contextmanager
def run_app(directory):
    """Yield the token and a function that calls the API, then kill the process."""
    command = [sys.executable, "-m", "fewhours", "app", str(directory), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().strip())
            assert url.hostname == "127.0.0.1"
            [token] = parse_qs(url.query)["token"]

            def call_api(path, body=None):
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
                request = Request(f"http://{url.netloc}{path}", body and json.dumps(body).encode(), headers)
                with build_opener(ProxyHandler({})).open(request) as response:
                    return json.load(response)

            yield token, call_api
        finally:
            process.kill()


def test_default_project_is_never_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(launching, "user_documents_path", lambda: tmp_path / "Documents")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        launch_app(port=0, browser=False, on_ready=sys.exit)
    assert list(tmp_path.rglob(".fewhours")) == [tmp_path / "Documents" / "fewhours" / ".fewhours"]


def test_second_launch_opens_the_page_of_the_first(project, monkeypatch):
    opened_urls = []
    monkeypatch.setattr(launching.webbrowser, "open", opened_urls.append)
    url_path = get_cache_directory() / "urls" / project.id

    def launch_again(url):
        launch_app(project.directory, port=0)
        assert opened_urls == [url]
        assert sys.platform == "win32" or not url_path.stat().st_mode & 0o077
        sys.exit()

    with pytest.raises(SystemExit):
        launch_app(project.directory, port=0, browser=False, on_ready=launch_again)
    assert not url_path.exists()


def test_saved_edit_persists_after_a_kill_and_each_launch_has_a_new_token(project, recording_url):
    change = {"id": "fh1", "before": None, "after": {"start": 0, "end": 1, "text": "amma"}}
    with run_app(project.directory) as (first_token, call_api):
        call_api(f"{recording_url}/edits", {"changes": [change]})
        with raises_user_error("project_locked"):
            launch_app(project.directory, port=0, browser=False)
    with run_app(project.directory) as (second_token, call_api):
        assert [segment["text"] for segment in call_api(recording_url)["segments"]] == ["amma"]
    assert first_token != second_token
