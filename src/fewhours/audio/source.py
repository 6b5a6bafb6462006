"""The bytes of a recording, from a local file or from memory."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO, FileIO
from pathlib import Path
from typing import IO, Any, Self

from fewhours.errors import UserError

type AudioSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@dataclass(frozen=True)
class MediaFile:
    """A media file's path or content. Equal instances have the same bytes."""

    content: Path | bytes
    identity: tuple[int, ...] = ()
    """The device, inode, size and modification time of a path."""

    @classmethod
    def from_source(cls, source: AudioSource) -> Self:
        if isinstance(source, str | os.PathLike):
            # A transcript in the audio column can be too long for a path, or contain NUL.
            with suppress(OSError, ValueError):
                status = Path(source).stat()
                if stat.S_ISREG(status.st_mode):
                    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
                    return cls(Path(source), identity)
            raise UserError("no such audio file. Check the path.", code="audio_missing", path=Path(source))
        with suppress(UnicodeDecodeError, TypeError, AttributeError):
            is_buffer = isinstance(source, bytes | bytearray | memoryview)
            return cls(bytes(source if is_buffer else source.read()))  # type: ignore[arg-type, union-attr]
        raise UserError(
            f"Expected a path, bytes or a file opened in binary mode, but got {type(source).__name__}.",
            code="invalid_audio_source",
            parameter="audio",
        )

    @property
    def path(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    @property
    def is_empty(self) -> bool:
        return self.identity[2:3] == (0,) if self.path else not self.content

    def make_error(self, message: str, code: str, parameter: str | None = None) -> UserError:
        return UserError(message, code=code, path=self.path, parameter=parameter)


def buffer_file_object[Source](source: Source) -> Source | Path | bytes:
    """Replace a file object with its remaining bytes, which can be decoded several times."""
    file: Any = source
    return MediaFile.from_source(file).content if hasattr(file, "read") else source


class ReopenableReader:
    """A stream for FFmpeg whose file handle, which on Windows blocks renaming, can be released and reopened.

    `stream` has no methods written in Python, because PyAV would discard a `KeyboardInterrupt` raised in one.
    """

    def __init__(self, file: MediaFile) -> None:
        self._path, self._offset = file.path, 0
        self.stream = BytesIO(file.content) if isinstance(file.content, bytes) else FileIO(file.content)
        # FFmpeg uses the suffix to detect the format, and cannot take a name that is not valid UTF-8.
        suffix = file.path.suffix if file.path else ""
        vars(self.stream)["name"] = f"audio{suffix if suffix.isascii() else ''}"

    def release_handle(self) -> None:
        if self._path and not self.stream.closed:
            self._offset = self.stream.tell()
            self.stream.close()

    def reopen_handle(self) -> None:
        if self._path and isinstance(self.stream, FileIO):
            # PyAV holds this object's bound methods, so it is reinitialized instead of replaced.
            FileIO.__init__(self.stream, self._path)
            self.stream.seek(self._offset)
