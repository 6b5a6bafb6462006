"""Reading users' text files, plain or compressed."""

import io
import json
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import webencodings

from fewhours.errors import UserError

BLOCK_BYTES = 1 << 20
# Far above the ratio of real text and tables: only repeated content compresses this well.
MAX_COMPRESSION_RATIO = 200
UNCHECKED_DECOMPRESSED_BYTES = 20_000_000


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a plain or compressed file, with every line ending in `\\n`.

    A BOM takes precedence over `encoding`, which defaults to UTF-8.
    """
    codec = webencodings.lookup(encoding or "utf-8")
    if codec is None:
        raise UserError(
            f"`encoding` {encoding!r} is unknown. Use a name such as windows-1256, macintosh or shift_jis.",
            code="unknown_encoding",
            parameter="encoding",
        )
    blocks: list[str] = []
    with open_decompressed(path) as stream:
        try:
            # Incremental decoding rejects a video that was given by mistake at its first block.
            for block in webencodings.iter_decode(iter(stream.read1, b""), codec, errors="strict")[0]:
                if "\0" in block:
                    raise _make_encoding_error(path, None, codec.name)
                blocks.append(block)
        except UnicodeDecodeError as error:
            line = sum(block.count("\n") for block in blocks) + error.object.count(b"\n", 0, error.start) + 1
            raise _make_encoding_error(path, line, codec.name) from None
    return "".join(blocks).replace("\r\n", "\n").replace("\r", "\n")


def _make_encoding_error(path: Path, line: int | None, encoding: str) -> UserError:
    return UserError(
        f"this is not {encoding.upper()} text. Save the file as UTF-8, or for a corpus set `encoding`.",
        code="invalid_encoding",
        path=path,
        line=line,
        parameter="encoding",
    )


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        cause = getattr(error, "msg", "nesting too deep, or a number too long")
        raise UserError(
            f"invalid JSON ({cause}). Restore the file.",
            code="invalid_json",
            path=path,
            line=getattr(error, "lineno", None),
        ) from None


@contextmanager
def open_decompressed(path: Path) -> Generator[io.BufferedReader]:
    """Yield the bytes of a plain or compressed file. Any read failure raises `UserError`."""
    from xopen import xopen

    with ExitStack() as stack:
        with _translate_read_errors(path):
            file = stack.enter_context(path.open("rb"))
            stream = stack.enter_context(xopen(file, "rb", threads=0))
        yield io.BufferedReader(_RatioLimitedReader(path, file, stream), BLOCK_BYTES)


def check_decompressed_size(path: Path, compressed_bytes: int, decompressed_bytes: int) -> None:
    """Reject a small file that would exhaust memory when decompressed."""
    if decompressed_bytes > max(UNCHECKED_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise UserError(
            f"the compression ratio exceeds {MAX_COMPRESSION_RATIO}. If the content is correct, "
            "provide it as a plain text file.",
            code="compression_ratio_exceeded",
            path=path,
        )


class _RatioLimitedReader(io.RawIOBase):
    def __init__(self, path: Path, file: IO[bytes], stream: IO[bytes]) -> None:
        self.path, self.file, self.stream, self.byte_count = path, file, stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _translate_read_errors(self.path):
            block = self.stream.read(len(buffer))
        self.byte_count += len(block)
        if self.file.seekable():  # A pipe has no read offset.
            check_decompressed_size(self.path, self.file.tell(), self.byte_count)
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def _translate_read_errors(path: Path) -> Generator[None]:
    try:
        yield
    except MemoryError:  # An .xz header can request 4 GB.
        raise UserError(
            "decompression needs more memory than is available. Check the file.",
            code="out_of_memory",
            path=path,
        ) from None
    except Exception as error:  # Each decompressor has its own exception types.
        cause = getattr(error, "strerror", None) or error
        raise UserError(
            f"cannot be read ({cause}). Check the path and the file.", code="unreadable_file", path=path
        ) from None
