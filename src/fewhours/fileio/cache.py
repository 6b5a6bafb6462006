"""The cache: one directory per entry, with one size limit over all entries. Deleting it loses only time."""

import atexit
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Generator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from fewhours.execution.progress import check_cancelled, logger
from fewhours.fileio.writing import remove_stale_temporaries, write_atomically

if TYPE_CHECKING:
    from filelock import ReadWriteLock

MAX_CACHE_BYTES = 20 * 10**9
LOCK_POLL_SECONDS = 1
_CHECKSUM_BYTES = 4


def get_cache_directory() -> Path:
    if directory := os.environ.get("FEWHOURS_CACHE"):
        return Path(directory).absolute()
    from platformdirs import user_cache_path

    path = user_cache_path("fewhours", appauthor=False)
    if os.access(next(filter(Path.exists, (path, *path.parents))), os.W_OK):
        return path
    return _create_temporary_cache()


@cache
def _create_temporary_cache() -> Path:
    """Return a cache that lasts until exit, for a read-only home directory. Subprocesses inherit it."""
    import tempfile

    os.environ["FEWHOURS_CACHE"] = directory = tempfile.mkdtemp(prefix="fewhours-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def make_cache_key(name: str, *inputs: object) -> str:
    """Return `name` and a hash of `inputs`: JSON values that together determine the entry's content."""
    return f"{name}-{hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:24]}"


@cache
def hash_source(*names: str) -> str:
    """Return a hash of the source of the named modules and packages, such as `models` or `audio.reading`."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in names:
        path = root.joinpath(*name.split("."))
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


@contextmanager
def open_cache_entry(key: str, *, shared: bool = False) -> Generator[Path]:
    """Yield the entry's directory, protected from `trim_cache` and, unless `shared`, from other users."""
    from filelock import Timeout

    directory = _get_entries_directory() / key
    if not directory.exists():
        trim_cache()
    with closing(_create_lock(directory)) as lock:
        acquire = lock.acquire_read if shared else lock.acquire_write
        timeout = 0
        while True:
            with suppress(Timeout):
                acquire(timeout=timeout)
                break
            if not timeout:
                logger.info("Waiting for another process that is using %s", directory)
            timeout = LOCK_POLL_SECONDS
            check_cancelled()
        try:
            directory.mkdir(exist_ok=True)
            remove_stale_temporaries(directory)
            os.utime(directory)
            yield directory
        finally:
            lock.release()


def retain_cache_entry(key: str) -> Path:
    """Open a shared entry until the process exits, for files whose paths are returned to the caller."""
    stack = ExitStack()
    directory = stack.enter_context(open_cache_entry(key, shared=True))
    atexit.register(stack.close)
    return directory


def trim_cache(max_bytes: int = MAX_CACHE_BYTES) -> None:
    """Delete the least recently used entries that are not open, until the rest fit in `max_bytes`."""
    from filelock import Timeout

    entries = []
    for directory in filter(Path.is_dir, _get_entries_directory().iterdir()):
        with suppress(FileNotFoundError):  # Another process is changing this entry.
            size = sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
            entries.append((directory.stat().st_mtime, size, directory))
    excess_bytes = sum(size for _, size, _ in entries) - max_bytes
    for _, size, directory in sorted(entries):
        if excess_bytes <= 0:
            break
        with suppress(Timeout), closing(_create_lock(directory)) as lock, lock.write_lock(timeout=0):
            shutil.rmtree(directory, ignore_errors=True)
            excess_bytes -= size


def write_cached_bytes(path: Path, data: bytes) -> None:
    """Write `data` atomically, followed by its checksum."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        stream.writelines([data, _compute_checksum(data)])


def read_cached_bytes(path: Path) -> bytes | None:
    """Return what `write_cached_bytes` wrote, or None if the file is absent or corrupt."""
    try:
        with path.open("rb") as stream:
            data = stream.read(max(os.fstat(stream.fileno()).st_size - _CHECKSUM_BYTES, 0))
            return data if stream.read() == _compute_checksum(data) else None
    except FileNotFoundError:
        return None


def _compute_checksum(data: bytes) -> bytes:
    # The non-zero initial value makes a file of zero bytes invalid.
    return zlib.crc32(data, 1).to_bytes(_CHECKSUM_BYTES)


def _get_entries_directory() -> Path:
    directory = get_cache_directory() / "entries"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _create_lock(directory: Path) -> ReadWriteLock:
    from filelock import ReadWriteLock

    return ReadWriteLock(directory.with_name(f"{directory.name}.lock"), is_singleton=False)
