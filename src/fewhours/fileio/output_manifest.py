"""The hidden file in which a directory lists the files that fewhours wrote there, with their hashes.

It is JSON Lines and append-only, so recording a file takes constant time. A line that cannot be parsed is
skipped, which makes its file count as the user's.
"""

import hashlib
import json
import os
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

MANIFEST_NAME = ".fewhours-outputs.jsonl"
FORMAT_VERSION = 1
# The metadata key for the number of levels from a file's directory up to the input directory of its job.
INPUT_DEPTH_KEY = "input_depth"


@dataclass(frozen=True)
class OutputRecord:
    name: str
    output_type: str
    sha256: str
    metadata: Mapping[str, Any]


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def append_record(directory: Path, record: OutputRecord) -> None:
    with (directory / MANIFEST_NAME).open("ab+") as stream:
        # A killed writer can leave an unterminated line.
        stream.seek(max(stream.tell() - 1, 0))
        separator = b"" if stream.read(1) in (b"", b"\n") else b"\n"
        stream.write(separator + json.dumps({"version": FORMAT_VERSION, **asdict(record)}).encode() + b"\n")


def find_record(path: Path) -> OutputRecord | None:
    """Return the latest record of `path`, whether or not the file has been edited since."""
    manifest = path.parent / MANIFEST_NAME
    try:
        status = manifest.stat()
    except OSError:
        return None
    records = _read_records(os.fspath(manifest.absolute()), status.st_mtime_ns, status.st_size)
    # Copying to or from macOS can change the normalization form of a name.
    return records.get(unicodedata.normalize("NFC", path.name))


def is_unmodified_output(path: Path, output_type: str | None = None) -> bool:
    """Return whether fewhours wrote `path`, as `output_type` if given, and its content is unchanged."""
    record = find_record(path)
    if record is None or output_type not in (None, record.output_type):
        return False
    return path.is_file() and not path.is_symlink() and hash_file(path) == record.sha256


@lru_cache(maxsize=16)
def _read_records(manifest: str, *_cache_key: int) -> dict[str, OutputRecord]:
    records = {}
    for line in Path(manifest).read_bytes().splitlines():
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            fields = json.loads(line)
            if fields.pop("version") == FORMAT_VERSION and isinstance(fields["metadata"], dict):
                records[unicodedata.normalize("NFC", fields["name"])] = OutputRecord(**fields)
    return records
