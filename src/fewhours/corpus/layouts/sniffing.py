"""Reading the start of a file, for detection functions."""

import re
from pathlib import Path

import webencodings

from fewhours.errors import UserError
from fewhours.fileio.reading import open_decompressed

SNIFFED_BYTES = 1 << 16
MAX_SNIFFED_LINES = 100


def sniff_lines(path: Path, encoding: str | None) -> list[str]:
    """Return the first non-empty lines of `path`, decoded leniently; none if the file is unreadable."""
    try:
        with open_decompressed(path) as stream:
            data = stream.raw.read(SNIFFED_BYTES) or b""
    except UserError:
        return []
    text, _ = webencodings.decode(data, webencodings.lookup(encoding or "utf-8") or "utf-8")
    return [line for line in re.split("[\r\n]", text) if line.strip()][:MAX_SNIFFED_LINES]


def is_documentation(path: Path) -> bool:
    return path.stem.lower().startswith(("readme", "licen"))
