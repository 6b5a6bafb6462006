"""Atomic writes: a crash never leaves a partial file under the final name."""

import errno
import gc
import json
import os
import platform
import re
import shutil
import sys
import time
import zlib
from collections.abc import Generator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from fewhours.errors import UserError

TEMPORARY_PREFIX = ".partial-"
_TEMPORARY_NAME = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}([0-9a-f]{{8}})-(\d+)-[0-9a-f]{{8}}")
RENAME_TIMEOUT_SECONDS = 10
RENAME_POLL_SECONDS = 0.05
# Windows rejects a longer directory path unless long paths are enabled.
MAX_WINDOWS_PATH_LENGTH = 247


@contextmanager
def write_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path to create as a file or directory; rename it to `path` if the block succeeds."""
    target = path.resolve()  # Preserves a symbolic link.
    # `tempfile.mkdtemp` would give the result an owner-only access list on Windows.
    staging = target.with_name(f"{TEMPORARY_PREFIX}{_hash_hostname()}-{os.getpid()}-{os.urandom(4).hex()}")
    try:
        staging.mkdir(parents=True)
        temporary_path = staging / target.name
        yield temporary_path
        for file in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        _replace_target(temporary_path, target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            code, message = "disk_full", "the disk is full. Free some space, or write to another disk."
        elif _exceeds_windows_path_limit(error):
            code = "path_too_long"
            message = "the path is too long for Windows. Use a shorter one, or enable long paths in Windows."
        else:
            raise
        raise UserError(message, code=code, path=_remove_staging_directories(path)) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def reject_locked_file(path: Path) -> None:
    """Raise `UserError` if Windows denies writing to the existing file `path`, as while Excel has it open."""
    if sys.platform == "win32" and path.is_file():
        try:
            path.open("rb+").close()
        except PermissionError as error:
            raise _make_in_use_error(path) from error


def remove_stale_temporaries(directory: Path) -> None:
    """Delete the temporary directories that killed processes on this host left in `directory`."""
    for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        if (match := _TEMPORARY_NAME.fullmatch(path.name)) and match[1] == _hash_hostname():
            import psutil

            if not psutil.pid_exists(int(match[2])):
                shutil.rmtree(path, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def _replace_target(source: Path, target: Path) -> None:
    """Rename `source` to `target`, which is unchanged after a failure."""
    # Outside the temporary directory, so that no cleanup deletes the only complete copy.
    backup_path = target.with_name(f"{target.name}.old-{os.urandom(4).hex()}")
    try:
        # A rename cannot replace a non-empty directory.
        if source.is_dir() and target.is_dir():
            _rename_with_retries(target, backup_path)
        _rename_with_retries(source, target)
        if backup_path.exists():
            shutil.rmtree(backup_path, ignore_errors=True)
    except PermissionError as error:
        if sys.platform == "win32":
            raise _make_in_use_error(target) from error
        raise
    finally:
        if backup_path.exists() and not target.exists():
            _restore_backup(backup_path, target)


def _restore_backup(backup_path: Path, target: Path) -> None:
    try:
        _rename_with_retries(backup_path, target)
    except OSError as error:
        raise UserError(
            f"could not be replaced or restored ({error.strerror}). Its old content is in {backup_path}.",
            code="output_not_restored",
            path=target,
        ) from error


def _rename_with_retries(source: Path, target: Path) -> None:
    """Windows denies a rename while any reader, such as a virus scanner, has one of the files open."""
    deadline = time.monotonic() + (RENAME_TIMEOUT_SECONDS if sys.platform == "win32" else 0)
    for attempt_index in count():
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        if attempt_index == 1:
            gc.collect()  # An unreachable model may still map its weights.
        time.sleep(RENAME_POLL_SECONDS)


def _make_in_use_error(path: Path) -> UserError:
    return UserError(
        "cannot be replaced, because it is open in another program or is read-only. Close it and retry.",
        code="output_in_use",
        path=_remove_staging_directories(path),
    )


def _exceeds_windows_path_limit(error: OSError) -> bool:
    # Windows reports such a path as absent.
    is_absent = sys.platform == "win32" and isinstance(error, FileNotFoundError)
    return is_absent and len(str(error.filename)) > MAX_WINDOWS_PATH_LENGTH


def _hash_hostname() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _remove_staging_directories(path: Path) -> Path:
    """Return the final name of a path that is inside an enclosing atomic write."""
    return Path(*(part for part in path.parts if not _TEMPORARY_NAME.fullmatch(part)))
