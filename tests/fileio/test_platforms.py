"""The file system rules of Windows and macOS. A test that patches `sys.platform` runs on every system."""

import errno
import os
import shutil
import sys
import threading
import unicodedata
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

from fewhours.corpus.layouts.audio_cache import make_audio_file_name
from fewhours.errors import UserError
from fewhours.fileio import writing
from fewhours.fileio.mapping import map_file
from fewhours.fileio.output_manifest import is_unmodified_output
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.writing import write_atomically, write_text
from fewhours.model_store.directory import ModelDirectory


@contextmanager
def expect_error(code, path):
    with pytest.raises(UserError) as error:
        yield
    assert (error.value.code, error.value.path) == (code, path)


@pytest.fixture
def set_platform(monkeypatch):
    import filelock  # noqa: F401  It selects its implementation at import.

    return lambda name: monkeypatch.setattr(sys, "platform", name)


def fail_renames(monkeypatch, source_name, errors):
    """Make each rename of a temporary path named `source_name` raise the next of `errors`."""
    replace = Path.replace

    def replace_or_fail(source, target):
        if source.name == source_name and source.parent.name.startswith(writing.TEMPORARY_PREFIX) and errors:
            raise errors.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)


def write_directory(directory, filename, text, inputs=()):
    with OutputGuard("test", inputs, overwrite=True) as guard:
        guard.claim_directory(directory)
        with guard.write(directory) as temporary_path:
            write_text(temporary_path / filename, text)


def test_write_succeeds_once_a_reader_closes_the_file(tmp_path):
    write_text(path := tmp_path / "story.eaf", "old")
    with path.open("rb") as reader, write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
        (timer := threading.Timer(0.2, reader.close)).start()
    timer.join()
    assert path.read_bytes() == b"new"


def test_denied_rename_is_retried_on_windows(tmp_path, monkeypatch, set_platform):
    set_platform("win32")
    fail_renames(monkeypatch, "story.eaf", [PermissionError()] * 3)
    write_text(tmp_path / "story.eaf", "new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize(
    ("error", "expected"), [(PermissionError(), UserError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_failed_rename_keeps_the_old_directory(tmp_path, monkeypatch, set_platform, error, expected):
    write_directory(directory := tmp_path / "model", "weights", "old")
    set_platform("win32")
    monkeypatch.setattr(writing, "RENAME_TIMEOUT_SECONDS", 0)
    fail_renames(monkeypatch, "model", [error])
    with pytest.raises(expected):
        write_directory(directory, "weights", "new")
    assert list(tmp_path.iterdir()) == [directory]
    assert (directory / "weights").read_bytes() == b"old"


def test_old_directory_is_kept_and_named_if_it_cannot_be_restored(tmp_path, monkeypatch):
    write_directory(directory := tmp_path / "model", "weights", "old")
    replace = Path.replace

    def replace_except_directory(source, target):
        if target == directory:
            raise OSError(errno.EBUSY, "busy")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_except_directory)
    with pytest.raises(UserError) as error:
        write_directory(directory, "weights", "new")
    [backup_path] = tmp_path.iterdir()
    assert error.value.code == "output_not_restored" and str(backup_path) in error.value.message
    assert (backup_path / "weights").read_bytes() == b"old"


def test_output_open_in_a_spreadsheet_is_rejected_before_the_job(tmp_path, monkeypatch, set_platform):
    write_text(path := tmp_path / "scores.csv", "old")
    with ExitStack() as stack:
        if sys.platform == "win32":
            import _winapi

            file_share_read = 1
            arguments = _winapi.GENERIC_READ, file_share_read, 0, _winapi.OPEN_EXISTING, 0, 0
            stack.callback(_winapi.CloseHandle, _winapi.CreateFile(str(path), *arguments))
        else:
            set_platform("win32")
            monkeypatch.setattr(Path, "open", Mock(side_effect=PermissionError))
        with OutputGuard("test", [], overwrite=True) as guard, expect_error("output_in_use", path):
            guard.claim_file(path)


def test_path_over_the_windows_limit_is_reported(tmp_path, set_platform):
    set_platform("win32")
    with expect_error("path_too_long", tmp_path / "model"), write_atomically(tmp_path / "model") as path:
        raise FileNotFoundError(2, "No such file or directory", str(path / ("a" * 250)))


def test_mapped_file_can_be_replaced(tmp_path):
    write_text(path := tmp_path / "xx.lm", "old")
    content = map_file(path)
    write_text(path, "new")
    assert (content.tobytes(), map_file(path).tobytes()) == (b"old", b"new")


@pytest.mark.parametrize("platform", ["darwin", "win32"])
@pytest.mark.parametrize("spelling", ["RÉCIT.txt", unicodedata.normalize("NFD", "récit.txt")])
def test_spellings_of_one_output_share_a_lock(tmp_path, set_platform, platform, spelling):
    set_platform(platform)
    with OutputGuard("test", [], False) as first, OutputGuard("test", [], False) as second:
        first.claim_file(tmp_path / "récit.txt")
        with expect_error("duplicate_output", tmp_path / spelling):
            first.claim_file(tmp_path / spelling, "report")
        with expect_error("output_locked", tmp_path / spelling):
            second.claim_file(tmp_path / spelling)


def test_directory_with_an_input_in_another_case_is_never_replaced(tmp_path, set_platform):
    write_directory(directory := tmp_path / "corpus", "train.csv", "old")
    if not (tmp_path / "Corpus").exists():  # This file system is case-sensitive.
        shutil.copytree(directory, tmp_path / "Corpus")
    set_platform("darwin")
    with expect_error("output_is_input", directory):
        write_directory(directory, "train.csv", "new", [tmp_path / "Corpus" / "train.csv"])


def test_output_is_recognized_after_its_name_is_decomposed(tmp_path):
    write_directory(directory := tmp_path / "drafts", "récit.txt", "draft")
    path = (directory / "récit.txt").rename(directory / unicodedata.normalize("NFD", "récit.txt"))
    assert is_unmodified_output(path)


def test_apple_double_file_does_not_prevent_replacement(tmp_path):
    write_directory(directory := tmp_path / "model", "weights", "old")
    (directory / "._weights").write_bytes(os.urandom(16))
    write_directory(directory, "weights", "new")
    assert (directory / "weights").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("language_code", "expected"), [("con", "con_.lm"), ("aux", "aux_.lm"), ("cone", "cone.lm")]
)
def test_lm_filename_is_no_device_name(tmp_path, language_code, expected):
    assert ModelDirectory(tmp_path).get_lm_path(language_code) == tmp_path / expected


@pytest.mark.skipif(sys.platform == "win32", reason="Windows 10 cannot create this file")
def test_lm_with_a_device_name_from_version_1_is_found(tmp_path):
    (tmp_path / "con.lm").touch()
    assert ModelDirectory(tmp_path).get_lm_path("con") == tmp_path / "con.lm"


def test_embedded_audio_gets_no_device_name_on_windows(set_platform):
    set_platform("win32")
    assert make_audio_file_name("words/con.wav", "row-1") == "con_.wav"


def test_temporary_directory_is_not_created_owner_only(tmp_path):
    """For mode 0o700, Windows' `mkdir` sets an owner-only access list, which the renamed output keeps."""
    with patch("os.mkdir", wraps=os.mkdir) as mkdir:
        write_text(tmp_path / "story.eaf", "text")
    assert [call.args[1] for call in mkdir.call_args_list] == [0o777]
