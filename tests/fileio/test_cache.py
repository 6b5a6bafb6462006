import os
import tempfile

import pytest

from fewhours.fileio.cache import open_cache_entry, read_cached_bytes, trim_cache, write_cached_bytes


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path))


def create_entry(key, timestamp):
    with open_cache_entry(key) as directory:
        (directory / "data").write_bytes(bytes(100))
    os.utime(directory, (timestamp, timestamp))
    return directory


def test_trim_cache_deletes_least_recently_used_entries():
    directories = [create_entry(f"entry-{index}", index) for index in range(4)]
    trim_cache(250)
    assert [directory.exists() for directory in directories] == [False, False, True, True]


def test_trim_cache_keeps_open_entries_and_unrelated_files(tmp_path):
    (tmp_path / "recordings").mkdir()
    directories = [create_entry(f"entry-{index}", index) for index in range(2)]
    with open_cache_entry("entry-0", shared=True), open_cache_entry("entry-0", shared=True):
        trim_cache(0)
    assert [directory.exists() for directory in directories] == [True, False]
    assert (tmp_path / "recordings").exists()


def test_read_cached_bytes_returns_none_for_corrupt_file(tmp_path):
    path, data = tmp_path / "data", os.urandom(64)
    assert read_cached_bytes(path) is None
    write_cached_bytes(path, data)
    assert read_cached_bytes(path) == data
    content = path.read_bytes()
    for corrupt in (
        b"",
        bytes(4),
        bytes(len(content)),
        content[:-1],
        content[:32] + bytes(len(content) - 32),
    ):
        path.write_bytes(corrupt)
        assert read_cached_bytes(path) is None


def test_read_only_home_directory_uses_temporary_cache(monkeypatch):
    monkeypatch.delenv("FEWHOURS_CACHE")
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert create_entry("entry", 0).is_relative_to(tempfile.gettempdir())
