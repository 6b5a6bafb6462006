import errno
import subprocess
import sys

import pytest

from fewhours.errors import UserError
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.writing import remove_stale_temporaries, write_atomically

KILLED_WRITER = """
import os, pathlib, sys
from fewhours.fileio.writing import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("partial")
    os._exit(9)
"""


def test_next_run_removes_temporary_directory_of_killed_writer(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "first.txt"], check=False)
    assert [path.name[:9] for path in tmp_path.iterdir()] == [".partial-"]
    with OutputGuard("test", [], overwrite=False) as guard:
        guard.claim_file(tmp_path / "second.txt")
    assert list(tmp_path.iterdir()) == []


def test_remove_stale_temporaries_keeps_active_write_and_user_directory(tmp_path):
    (tmp_path / ".partial-transcripts").mkdir()
    with write_atomically(tmp_path / "result.txt") as temporary_path:
        temporary_path.write_text("complete")
        remove_stale_temporaries(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-transcripts", "result.txt"]


def test_full_disk_error_names_final_path_and_keeps_old_content(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(UserError) as error, write_atomically(path) as outer, write_atomically(outer):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (error.value.code, error.value.path) == ("disk_full", path)
    assert [file.read_text("utf-8") for file in tmp_path.iterdir()] == ["old"]
