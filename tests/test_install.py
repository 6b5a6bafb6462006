"""This system's install script, with mock programs in place of uv and the hardware queries."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IS_WINDOWS = sys.platform == "win32"
MOCK_PROGRAM = """
import json, pathlib, sys
directory, (name, *arguments) = pathlib.Path(__file__).parent, sys.argv[1:]
if "--out-dir" in arguments:
    (output_directory := pathlib.Path(arguments[-1])).mkdir(exist_ok=True)
    (output_directory / "fewhours.whl").touch()
if arguments[:2] == ["tool", "install"]:
    (directory / "arguments.json").write_text(json.dumps(arguments))
if name == "fewhours":
    (directory / "fewhours-arguments.json").write_text(json.dumps(arguments))
responses = json.loads((directory / "responses.json").read_text("utf-8"))
output = responses.get(" ".join([name, *arguments[:2]]), responses[name])
sys.exit(1) if output is None else print(output)
"""
# The output of each command; None makes it fail.
DEFAULT_RESPONSES = {"uv": "", "nvidia-smi": None, "uname": "Linux", "sysctl": None, "fewhours": ""}
BACKEND_CASES = [
    pytest.param({"nvidia-smi": "GPU 0"}, [], "auto", id="nvidia"),
    pytest.param({}, [], None if IS_WINDOWS else "cpu", id="no-nvidia"),
    pytest.param({"nvidia-smi": "GPU 0"}, ["cpu"], "cpu", id="explicit"),
    pytest.param({"nvidia-smi": "GPU 0"}, ["pypi"], None, id="explicit-pypi"),
]
POSIX_BACKEND_CASES = [
    pytest.param({"uname": "Darwin", "sysctl": "1"}, [], None, id="apple-silicon"),
    pytest.param({"uv pip compile": None}, [], None, id="unreachable-index"),
]


def run_installer(directory, responses, arguments=()):
    """Return the exit status, and the arguments of `uv tool install` or None if it did not run."""
    (program := directory / "mock.py").write_text(MOCK_PROGRAM)
    responses = DEFAULT_RESPONSES | {"uv tool dir": str(directory)} | responses
    (directory / "responses.json").write_text(json.dumps(responses))
    for name in DEFAULT_RESPONSES:
        command = f'"{sys.executable}" -S "{program}" {name}'
        path = directory / (f"{name}.cmd" if IS_WINDOWS else name)
        path.write_text(f"@{command} %*\n" if IS_WINDOWS else f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
    command = ["cmd", "/c", ROOT / "install.cmd"] if IS_WINDOWS else ["sh", ROOT / "install.sh"]
    environment = os.environ | {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"}
    environment["UV_TOOL_BIN_DIR"] = str(directory)
    status = subprocess.run([*command, *arguments], cwd=directory, env=environment, input=b"\n").returncode
    path = directory / "arguments.json"
    return status, json.loads(path.read_text("utf-8")) if path.exists() else None


@pytest.mark.parametrize(
    ("responses", "arguments", "expected"), BACKEND_CASES + ([] if IS_WINDOWS else POSIX_BACKEND_CASES)
)
def test_installer_selects_torch_backend_and_compiles_nothing(tmp_path, responses, arguments, expected):
    status, uv_arguments = run_installer(tmp_path, responses, arguments)
    following_arguments = dict(pairwise(uv_arguments))
    assert (status, following_arguments.get("--torch-backend")) == (0, expected)
    assert (ROOT / ".python-version").read_text("utf-8").strip() in following_arguments["--python"]
    assert "--no-build" in uv_arguments
    wheel_path = Path(uv_arguments[-1])
    assert wheel_path.name == "fewhours.whl" and not wheel_path.parent.exists()


@pytest.mark.parametrize("output", ["", None], ids=["created", "rejected"])
def test_installer_requests_a_shortcut_and_succeeds_without_one(tmp_path, output):
    assert run_installer(tmp_path, {"fewhours": output})[0] == 0
    assert json.loads((tmp_path / "fewhours-arguments.json").read_text("utf-8")) == ["shortcut"]


def test_installer_fails_if_uv_fails(tmp_path):
    assert run_installer(tmp_path, {"uv tool install": None})[0] != 0


@pytest.mark.skipif(IS_WINDOWS, reason="needs a POSIX shell")
def test_installer_rejects_intel_mac_before_any_download(tmp_path):
    assert run_installer(tmp_path, {"uname": "Darwin"}) == (2, None)
