import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from fewhours.cli.app import main


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector)


def fail_if_skipped(report, node):
    """With FEWHOURS_DATA set on Linux, only a test marked `gpu` may skip, so that CI runs all the others."""
    is_complete_run = os.environ.get("FEWHOURS_DATA") and sys.platform == "linux"
    if report.skipped and is_complete_run and not node.get_closest_marker("gpu"):
        report.outcome, report.longrepr = (
            "failed",
            f"Skipped although FEWHOURS_DATA is set: {report.longrepr}",
        )
    return report


@pytest.fixture(scope="session")
def data():
    """The directory of real speech and text."""
    directory = os.environ.get("FEWHOURS_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("FEWHOURS_DATA does not name a directory")
    return Path(directory).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWHOURS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def create_symlink():
    """`create_symlink(path, target)`, which skips the test where Windows grants no symbolic links."""

    def create_or_skip(path, target):
        with suppress(OSError):
            path.symlink_to(target, target.is_dir())
        if not path.is_symlink():
            pytest.skip("symbolic links need Developer Mode on Windows")

    return create_or_skip


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process: `cli("score", ref, hyp).out`."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["fewhours", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command
