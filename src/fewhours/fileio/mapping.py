"""Read-only byte arrays of binary files."""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MAX_COPIED_BYTES = 256_000_000


def map_file(path: Path) -> NDArray[np.uint8]:
    """Return the memory-mapped content of `path`.

    Windows cannot replace a mapped file or rename its directory, so a file of at most `MAX_COPIED_BYTES` is
    read into memory there.
    """
    if sys.platform == "win32" and path.stat().st_size <= MAX_COPIED_BYTES:
        return np.frombuffer(path.read_bytes(), np.uint8)
    return np.asarray(np.memmap(path, np.uint8, "r"))
