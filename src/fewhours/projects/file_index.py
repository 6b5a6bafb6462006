"""A persistent cache of values derived from files, so that listing a project parses only changed files."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.cache import (
    hash_source,
    make_cache_key,
    open_cache_entry,
    read_cached_bytes,
    write_cached_bytes,
)

_FILE_NAME = "index"


def compute_signature(paths: Iterable[Path]) -> str:
    """Return a key that changes when any of the files is added, removed or modified."""
    entries = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            entries.append([str(path), status.st_size, status.st_mtime_ns])
    return make_cache_key("files", entries)


class FileIndex:
    """A failure of the cache, such as a full disk, costs only time."""

    def __init__(self, *key_inputs: object) -> None:
        self._key = make_cache_key("project", hash_source("formats", "projects", "corpus"), *key_inputs)
        self._entries: dict[str, list[Any]] = {}
        self._is_modified = False
        with suppress(OSError, UserError), open_cache_entry(self._key, shared=True) as directory:
            self._entries = json.loads(read_cached_bytes(directory / _FILE_NAME) or "{}")

    def get_value(self, name: str, paths: Iterable[Path], compute: Callable[[], Any]) -> Any:
        """Return the JSON value `compute()`, which depends only on the content of `paths`."""
        signature = compute_signature(paths)
        if name not in self._entries or self._entries[name][0] != signature:
            self._entries[name], self._is_modified = [signature, compute()], True
        return self._entries[name][1]

    def save(self) -> None:
        if self._is_modified:
            self._is_modified = False
            with suppress(OSError, UserError), open_cache_entry(self._key, shared=True) as directory:
                write_cached_bytes(directory / _FILE_NAME, json.dumps(self._entries).encode())
