"""Random access to a recording that has no exact seek: it is decoded once, into the cache."""

import json
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewhours.audio.resampling import SAMPLE_RATE, Samples, join_blocks
from fewhours.audio.source import MediaFile
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.fileio.cache import open_cache_entry, read_cached_bytes, write_cached_bytes

CACHED_BLOCK_SAMPLES = 30 * SAMPLE_RATE
SUMMARY_NAME = "summary"


class Block(NamedTuple):
    offset: int
    """The number of 16 kHz samples before this block."""
    samples: Samples


def read_cached_blocks(
    key: str, seconds: float, file: MediaFile, decode: Callable[[], Iterator[Block]]
) -> Iterator[Block]:
    """Yield blocks from the one that contains `seconds`. `decode` fills a missing or corrupt entry."""
    for index in count(int(seconds * SAMPLE_RATE) // CACHED_BLOCK_SAMPLES):
        with open_cache_entry(key, shared=True) as directory:
            data = _read_block(directory, index, file)
        if data is None:
            with open_cache_entry(key) as directory:
                # Another process may have filled the entry while this one waited for the lock.
                if (data := _read_block(directory, index, file)) is None:
                    _write_blocks(directory, decode())
                    data = _read_block(directory, index, file)
        if not data:
            return
        yield Block(index * CACHED_BLOCK_SAMPLES, np.frombuffer(bytearray(data), np.float32))


def _read_block(directory: Path, index: int, file: MediaFile) -> bytes | None:
    """Return a block's bytes, which are empty past the end of the recording; None on a cache miss."""
    if (data := read_cached_bytes(directory / str(index))) is not None:
        return data
    if (summary := read_cached_bytes(directory / SUMMARY_NAME)) is None:
        return None
    block_count, error_fields = json.loads(summary)
    if index < block_count:
        return None
    if error_fields:
        raise file.make_error(*error_fields)
    return b""


def _write_blocks(directory: Path, blocks: Iterator[Block]) -> None:
    buffer, block_count, error_fields = np.empty(0, np.float32), 0, None
    while True:
        try:
            block = next(blocks, None)
        except UserError as error:
            if error.code != "audio_damaged":  # Any other error can be transient, such as a failed read.
                raise
            # The audio before the error stays readable, and the error is not recomputed for each segment.
            block, error_fields = None, [error.message, error.code]
        if block is not None:
            buffer = join_blocks([buffer, block.samples])
        while len(buffer) >= (1 if block is None else CACHED_BLOCK_SAMPLES):
            write_cached_bytes(directory / str(block_count), buffer[:CACHED_BLOCK_SAMPLES].tobytes())
            buffer, block_count = buffer[CACHED_BLOCK_SAMPLES:], block_count + 1
            check_cancelled()
        if block is None:
            break
    write_cached_bytes(directory / SUMMARY_NAME, json.dumps([block_count, error_fields]).encode())
