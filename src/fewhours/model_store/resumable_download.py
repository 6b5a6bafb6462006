"""Downloading a large Hub file over an unreliable connection.

huggingface_hub deletes its partial file after a 5 s outage or an interrupt, and then restarts from zero.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from filelock import FileLock
from huggingface_hub import constants, get_session
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx

from fewhours.execution.progress import check_cancelled
from fewhours.fileio.output_manifest import hash_file

RETRY_DELAY_SECONDS = 2
MAX_STALLED_ATTEMPTS = 150


def download_resumably(
    url: str, path: Path, partial_path: Path, size: int, sha256: str, advance: Callable[[float], None]
) -> None:
    """Complete `partial_path`, which persists after a failure, verify it, and rename it to `path`."""
    with FileLock(partial_path.with_suffix(".lock")):
        if path.is_file():  # Another process completed it.
            advance(size)
            return
        with partial_path.open("ab") as stream:
            advance(stream.tell())
            _append_with_retries(url, stream, size, advance)
        if hash_file(partial_path) != sha256:
            partial_path.unlink()
            raise ConnectionError(f"{path.name} does not match its SHA-256")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path.replace(path)


def _append_with_retries(url: str, stream: IO[bytes], size: int, advance: Callable[[float], None]) -> None:
    stalled_count, max_offset = 0, stream.tell()
    while stream.tell() < size:
        try:
            _append_remainder(url, stream, advance)
            if stream.tell() < size:
                raise httpx.ReadError("the response ended early")
        except httpx.TransportError:
            stalled_count = 0 if stream.tell() > max_offset else stalled_count + 1
            max_offset = max(max_offset, stream.tell())
            if stalled_count >= MAX_STALLED_ATTEMPTS:
                raise
            check_cancelled()
            time.sleep(RETRY_DELAY_SECONDS)


def _append_remainder(url: str, stream: IO[bytes], advance: Callable[[float], None]) -> None:
    offset = stream.tell()
    headers = build_hf_headers() | {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
        hf_raise_for_status(response)
        if response.status_code != httpx.codes.PARTIAL_CONTENT:  # A proxy can ignore the range.
            stream.seek(0)
            stream.truncate()
            advance(-offset)
        for block in response.iter_bytes():
            stream.write(block)
            advance(len(block))
