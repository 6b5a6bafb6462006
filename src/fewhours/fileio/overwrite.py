"""The overwrite policy of every command.

- An input is never an output.
- `overwrite` replaces a file that the user names.
- Inside a directory, `overwrite` replaces only files that the output manifest lists with an unchanged hash.
- Two processes cannot write the same output at once.
"""

import hashlib
import os
import sys
from collections.abc import Collection, Generator, Iterable, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from fewhours.errors import UserError
from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.names import fold_file_name, is_file_manager_metadata
from fewhours.fileio.output_manifest import (
    INPUT_DEPTH_KEY,
    MANIFEST_NAME,
    OutputRecord,
    append_record,
    find_record,
    hash_file,
    is_unmodified_output,
)
from fewhours.fileio.writing import reject_locked_file, remove_stale_temporaries, write_atomically

type InputPaths = Iterable[str | os.PathLike[str] | None]

# A directory name with one of these suffixes is a mistaken request for a file.
_DOCUMENT_SUFFIXES = frozenset(
    [
        ".csv",
        ".doc",
        ".docx",
        ".eaf",
        ".flextext",
        ".htm",
        ".html",
        ".json",
        ".jsonl",
        ".mp3",
        ".mp4",
        ".ods",
        ".odt",
        ".pdf",
        ".rtf",
        ".srt",
        ".textgrid",
        ".tsv",
        ".txt",
        ".vtt",
        ".wav",
        ".xls",
        ".xlsx",
        ".xml",
        ".zip",
    ]
)


class OutputGuard:
    """Validates and locks a job's outputs before its work starts, and validates them again on each write.

        with OutputGuard("evaluation", [corpus], overwrite) as guard:
            guard.claim_file(csv, "csv", suffixes=[".csv", ".tsv"])
            rows = run_long_job()
            with guard.write(csv) as temporary_path:
                write_table(temporary_path, header, rows)

    `output_type` is recorded in the output manifest, and only a job of the same type replaces those files.
    `inputs` are the files and directories that the job reads; None and Hub model names are ignored.
    """

    def __init__(self, output_type: str, inputs: InputPaths, overwrite: bool) -> None:
        self.output_type, self.overwrite = output_type, overwrite
        self._inputs: dict[tuple[int, int], Path] = {}
        self._parameters: dict[Path, str] = {}
        self._files: set[Path] = set()
        self._directories: set[Path] = set()
        self._locks = ExitStack()
        self.add_inputs(inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def add_inputs(self, inputs: InputPaths) -> None:
        """Protect more inputs, such as the audio files that a table names."""
        for path in map(Path, filter(None, set(inputs))):
            if identity := _get_identity(path):
                self._inputs[identity] = path
        for path in self._files | self._directories:
            self._reject_inputs(path)

    def claim_file(self, path: Path | None, parameter: str = "out", suffixes: Collection[str] = ()) -> None:
        """Reserve a file that the user named. `suffixes`, in lower case, are the supported formats."""
        if path is None:
            return
        if suffixes and not path.name.lower().endswith(tuple(suffixes)):
            raise UserError(
                f"unsupported file type. `{parameter}` must end in one of: {', '.join(suffixes)}.",
                code="unsupported_output_suffix",
                path=path,
                parameter=parameter,
            )
        self._acquire(path, parameter)
        self._files.add(path)
        self._validate(path)
        reject_locked_file(path)

    def claim_directory(self, path: Path, parameter: str = "out") -> None:
        """Reserve a directory that `write` creates or replaces as a whole."""
        self._acquire_directory(path, parameter)
        if _contains_any(path, [Path.cwd()]) or os.path.ismount(path.resolve()):
            raise UserError(
                f"is a mount point or contains the working directory, so it cannot be replaced. "
                f"Set `{parameter}` to a new directory inside it.",
                code="output_not_replaceable",
                path=path,
                parameter=parameter,
            )
        self._directories.add(path)
        self._validate(path)

    def claim_shared_directory(self, path: Path) -> None:
        """Reserve a directory, possibly holding users' files, into which `write` puts individual files."""
        self._acquire_directory(path, "out")
        for directory, _, _ in path.walk():
            remove_stale_temporaries(directory)

    def can_write(self, path: Path) -> bool:
        """Return whether a file inside a shared directory is absent or replaceable."""
        if not os.path.lexists(path):
            return True
        is_input = _get_identity(path) in self._inputs
        return self.overwrite and not is_input and is_unmodified_output(path, self.output_type)

    @contextmanager
    def write(self, path: Path, metadata: Mapping[str, Any] | None = None) -> Generator[Path]:
        """Yield a temporary path that replaces `path`, a claimed output or a file in a shared directory.

        `metadata`, which must be JSON, is stored with a file's record in the output manifest.
        """
        with write_atomically(path) as temporary_path:
            yield temporary_path
            # The user may have saved a file there during the job.
            self._validate(path)
            if temporary_path.is_dir():
                for file in _list_files(temporary_path):
                    location = self._describe_location(path / file.relative_to(temporary_path))
                    append_record(
                        file.parent, OutputRecord(file.name, self.output_type, hash_file(file), location)
                    )
            elif metadata or path not in self._files or self._is_in_input_directory(path):
                metadata = {**(metadata or {}), **self._describe_location(path)}
                append_record(
                    path.parent,
                    OutputRecord(path.name, self.output_type, hash_file(temporary_path), metadata),
                )

    def _describe_location(self, path: Path) -> dict[str, int]:
        """Return the metadata from which a reader can tell that `path` derives from a directory above it."""
        depths = (
            depth
            for depth, parent in enumerate(path.resolve().parents)
            if _get_identity(parent) in self._inputs
        )
        return {} if (depth := next(depths, None)) is None else {INPUT_DEPTH_KEY: depth}

    def _acquire_directory(self, path: Path, parameter: str) -> None:
        if not path.is_dir() and (path.exists() or path.suffix.lower() in _DOCUMENT_SUFFIXES):
            raise UserError(
                f"names a file, but `{parameter}` must be a directory here. Choose another name.",
                code="output_not_directory",
                path=path,
                parameter=parameter,
            )
        self._acquire(path, parameter)

    def _acquire(self, path: Path, parameter: str) -> None:
        from filelock import FileLock, Timeout

        target = path.resolve()
        if _make_path_key(path) in map(_make_path_key, self._parameters):
            raise UserError(
                f"is named as two outputs. Set `{parameter}` to another path.",
                code="duplicate_output",
                path=path,
                parameter=parameter,
            )
        self._parameters[path] = parameter
        parent = next(filter(Path.exists, target.parents), target)
        if not parent.is_dir() or not os.access(target if target.is_dir() else parent, os.W_OK):
            raise UserError(
                f"cannot be created, because {parent} is not a writable directory. Change `{parameter}`.",
                code="output_not_writable",
                path=path,
                parameter=parameter,
            )
        # The operating system releases the lock of a killed process.
        name = hashlib.sha256(os.fsencode(_make_path_key(path))).hexdigest()[:24]
        try:
            self._locks.enter_context(FileLock(get_cache_directory() / "locks" / f"{name}.lock", timeout=0))
        except Timeout:
            raise UserError(
                f"another process is writing this output. Wait for it, or change `{parameter}`.",
                code="output_locked",
                path=path,
                parameter=parameter,
            ) from None
        remove_stale_temporaries(target.parent)

    def _validate(self, path: Path) -> None:
        parameter = self._parameters.get(path, "out")
        if path not in self._files and path not in self._directories:
            if not self.can_write(path):
                raise _make_user_file_error(path, parameter)
            return
        self._reject_inputs(path)
        if path in self._files and path.is_dir():
            raise UserError(
                f"is a directory, but `{parameter}` must be a file.",
                code="output_is_directory",
                path=path,
                parameter=parameter,
            )
        files = _list_files(path) if path.is_dir() else [path] if path.exists() else []
        if path.is_dir():
            # Checked first, so that `overwrite` is suggested only where it would succeed.
            for file in files:
                if not is_unmodified_output(file, self.output_type):
                    raise _make_user_file_error(file, parameter)
        if not self.overwrite and path.is_file() and find_record(path) and not is_unmodified_output(path):
            raise UserError(
                f"has been edited since it was written. Change `{parameter}` to keep those edits.",
                code="output_exists",
                path=path,
                parameter=parameter,
            )
        if files and not self.overwrite:
            raise UserError(
                f"already exists. Change `{parameter}`, or set `overwrite` to replace it.",
                code="output_exists",
                path=path,
                parameter=parameter,
            )

    def _reject_inputs(self, path: Path) -> None:
        if path.is_dir():
            is_input = _contains_any(path, self._inputs.values())
        else:
            # Any file in an input directory may be read, except an earlier result of this job.
            is_input = _get_identity(path) in self._inputs or (
                path.exists()
                and self._is_in_input_directory(path)
                and not is_unmodified_output(path, self.output_type)
            )
        if is_input:
            parameter = self._parameters[path]
            raise UserError(
                f"is part of the input, so it is never replaced. Set `{parameter}` to another path.",
                code="output_is_input",
                path=path,
                parameter=parameter,
            )

    def _is_in_input_directory(self, path: Path) -> bool:
        parents = {*path.resolve().parents, *path.parent.resolve().joinpath(path.name).parents}
        return any(_get_identity(parent) in self._inputs for parent in parents)


def _get_identity(path: Path) -> tuple[int, int] | None:
    """Return a key that is equal for all links to a file and all spellings of its name; None if absent."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    # Some network file systems report inode 0 for every file.
    return status.st_dev, status.st_ino or hash(_make_path_key(path))


def _make_path_key(path: Path) -> str:
    """Return a key that is equal for all spellings of a path, which need not exist."""
    resolved_path = os.fspath(path.resolve())
    return fold_file_name(resolved_path) if sys.platform in ("win32", "darwin") else resolved_path


def _contains_any(directory: Path, paths: Iterable[Path]) -> bool:
    prefix = _make_path_key(directory).rstrip(os.sep) + os.sep
    return any((_make_path_key(path) + os.sep).startswith(prefix) for path in paths)


def _list_files(directory: Path) -> list[Path]:
    files = (parent / name for parent, _, names in directory.walk() for name in names)
    return sorted(
        file for file in files if file.name != MANIFEST_NAME and not is_file_manager_metadata(file.name)
    )


def _make_user_file_error(path: Path, parameter: str) -> UserError:
    return UserError(
        f"was not written by this command or has been edited since, so it is never replaced. "
        f"Change `{parameter}`, or move this file yourself.",
        code="output_has_user_file",
        path=path,
        parameter=parameter,
    )
