"""File checksums, computed once per changed file."""

import json
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from fewhours.fileio.cache import make_cache_key, open_cache_entry, read_cached_bytes, write_cached_bytes
from fewhours.fileio.output_manifest import hash_file

# Hashing a smaller file takes less time than opening the cache.
MIN_MEMOIZED_BYTES = 8_000_000


def get_checksum(path: Path) -> str:
    """Return the file's SHA-256, from the cache if its size, inode and timestamps are unchanged."""
    status, checksum = path.stat(), None
    if status.st_size >= MIN_MEMOIZED_BYTES:
        signature = json.dumps(
            [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
        ).encode()
        # A read-only cache costs only time.
        with suppress(OSError, sqlite3.Error), open_cache_entry("checksums", shared=True) as entry:
            record_path = entry / make_cache_key("file", os.fspath(path.resolve()))
            cached_signature, _, cached_checksum = (read_cached_bytes(record_path) or b"").partition(b"\n")
            if cached_signature == signature:
                return cached_checksum.decode()
            checksum = hash_file(path)
            write_cached_bytes(record_path, signature + b"\n" + checksum.encode())
    return checksum or hash_file(path)
