"""The file that starts the app without a terminal."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import raises_user_error

from fewhours.workflows import shortcut
from fewhours.workflows.shortcut import create_shortcut

IS_WINDOWS = sys.platform == "win32"
MOCK_APP = """
import pathlib, sys
pathlib.Path("arguments.txt").write_text("|".join(sys.argv[1:]), encoding="utf-8")
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (directory := tmp_path / "Ayşe Işık").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(directory))
    monkeypatch.setattr(shortcut, "user_desktop_path", lambda: directory / "Desktop")
    monkeypatch.setattr(shortcut, "user_data_path", lambda: directory / "share")
    return directory


@pytest.mark.parametrize("project_name", [None, "Ana's 100% $tories & songs"])
def test_script_starts_the_app_in_the_home_directory(tmp_path, monkeypatch, home, project_name):
    (tmp_path / "fewhours.py").write_text(MOCK_APP)
    project = project_name and home / project_name
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32" if IS_WINDOWS else "darwin")
        path = create_shortcut(project)
    assert path.parent == home / "Desktop"
    # cmd would interpret the special characters of the script's own name.
    path = path.rename(tmp_path / f"start{path.suffix}")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run(["cmd", "/c", path] if IS_WINDOWS else [path], env=environment, input=b"\n", check=True)
    expected = f"app|{project}" if project else "app"
    assert (home / "arguments.txt").read_text(encoding="utf-8") == expected


def test_batch_file_selects_utf8_only_for_a_path_that_needs_it(tmp_path, monkeypatch, home):
    monkeypatch.setattr(sys, "platform", "win32")
    assert create_shortcut(home / "stories").read_bytes().isascii()
    assert create_shortcut(tmp_path / "çarşı").read_bytes().splitlines()[1].startswith(b"chcp 65001")


@pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX paths")
def test_desktop_entry_escapes_its_arguments(monkeypatch, home):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    path = create_shortcut('/100% "$5"')
    assert path.parent == home / "share" / "applications"
    expected = r'Exec="/my tools/python" "-P" "-m" "fewhours" "app" "/100%% \\"\\$5\\""'
    assert {expected, f"Path={home}", "Terminal=true"} <= set(path.read_text("utf-8").splitlines())


def test_existing_shortcut_is_accepted_and_an_edited_one_is_kept(cli):
    path = Path(cli("shortcut").out.strip())
    assert create_shortcut() == path
    path.write_text("edited")
    with raises_user_error("output_exists", path=path):
        create_shortcut()
    assert path.read_text("utf-8") == "edited"
