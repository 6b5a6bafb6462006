"""File names as Windows and macOS treat them."""

import ntpath
import unicodedata

_FILE_MANAGER_NAMES = (".DS_Store", "Thumbs.db", "desktop.ini")
# macOS stores each file's extended attributes under this prefix on FAT, exFAT and network volumes.
_APPLE_DOUBLE_PREFIX = "._"


def fold_file_name(name: str) -> str:
    """Return a key that is equal for file names that Windows or macOS treat as equal."""
    return unicodedata.normalize("NFC", name).casefold()


def is_file_manager_metadata(name: str) -> bool:
    """Return whether Finder or Explorer creates `name` by itself, in any directory that the user opens."""
    return name in _FILE_MANAGER_NAMES or name.startswith(_APPLE_DOUBLE_PREFIX)


def escape_device_name(name: str) -> str:
    """Return `con_.lm` for `con.lm`, which Windows 10 opens as a device; return any other name unchanged.

    `con`, `aux`, `nul` and `prn` are ISO 639-3 language codes.
    """
    stem, dot, suffixes = name.partition(".")
    return f"{stem}_{dot}{suffixes}" if ntpath.isreserved(stem) else name
