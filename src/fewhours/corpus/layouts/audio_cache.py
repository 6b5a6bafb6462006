"""Cache files for audio that has no file of its own: parquet cells and in-memory rows."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from fewhours.corpus.layouts.media import get_media_stem, is_media
from fewhours.errors import UserError
from fewhours.fileio.cache import get_cache_directory, make_cache_key, retain_cache_entry
from fewhours.fileio.names import escape_device_name

MAX_STEM_BYTES = 180


def retain_audio_entry(identity: str) -> Path:
    """Return a cache entry that stays open until the process exits, because utterances refer to it."""
    return _retain_once(get_cache_directory(), make_cache_key("audio", identity))


@cache
def _retain_once(cache_directory: Path, key: str) -> Path:
    return retain_cache_entry(key)


def make_audio_file_name(original_path: str, default: str) -> str:
    """Return a portable file name from untrusted `original_path`, without its directories."""
    if not is_media(original_path):
        return default
    stem = get_media_stem(original_path).encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore")
    suffix = original_path.rpartition(".")[2]
    stem = "".join("_" if character in '<>:"|?*' or character < " " else character for character in stem)
    # The stem can become the utterance's id, so it is kept wherever it is valid.
    return escape_device_name(f"{stem}.{suffix}") if sys.platform == "win32" else f"{stem}.{suffix}"


def store_audio(path: Path, data: bytes) -> None:
    """Write `data` to `path` unless it is already there, which also repairs a damaged file."""
    with suppress(OSError):
        if path.read_bytes() == data:
            return
    # No fsync is needed, because every use compares the content.
    temporary_path = path.with_name(f".{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise UserError(
            f"audio cannot be written to the cache ({error.strerror}). Free some space, or set the "
            "environment variable FEWHOURS_CACHE to another directory.",
            code="cache_write_failed",
            path=get_cache_directory(),
        ) from None
