"""The native file format: a JSON header and memory-mapped arrays, so loading takes constant time."""

import json
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError
from fewhours.fileio.mapping import map_file
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_atomically

MAGIC = b"fewhours lm\n"
# Version 2 can store a normalizer with an inferred orthography, and a neural model.
FORMAT_VERSION = 2
ALIGNMENT_BYTES = 64
# The magic string, the format version, and the header's length and CRC-32.
_PREAMBLE = struct.Struct(f"<{len(MAGIC)}sIII")


def write_arrays(path: Path, metadata: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    sizes = {name: array.nbytes for name, array in arrays.items()}
    header = json.dumps({"facts": metadata, "bytes": sizes}, ensure_ascii=False).encode()
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(header), zlib.crc32(header)) + header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % ALIGNMENT_BYTES))
            file.write(array.view(np.uint8).data)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[np.uint8]]]:
    """Return the metadata, and a memory-mapped byte view of each array."""
    data = map_file(path)
    if len(data) < _PREAMBLE.size:
        raise make_corrupt_file_error(path)
    _, version, header_size, checksum = _PREAMBLE.unpack_from(data.data)
    check_format_version(version, FORMAT_VERSION, path)
    end = _PREAMBLE.size + header_size
    header_bytes = data[_PREAMBLE.size : end]
    if zlib.crc32(header_bytes.data) != checksum:
        raise make_corrupt_file_error(path)
    try:
        header, arrays = json.loads(header_bytes.tobytes()), {}
        for name, size in header["bytes"].items():
            start = end + -end % ALIGNMENT_BYTES
            arrays[name] = data[start : (end := start + size)]
        if end != len(data):
            raise ValueError(end)
        return header["facts"], arrays
    except AttributeError, KeyError, TypeError, ValueError:
        raise make_corrupt_file_error(path) from None


def make_corrupt_file_error(path: Path) -> UserError:
    return UserError(
        "the language model file is truncated or corrupt. Copy it again, or rebuild it.",
        code="corrupt_lm",
        path=path,
    )
