"""Returning memory to the operating system, so that peak usage is that of one stage."""

import ctypes
import gc
import platform
import sys
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from torch import nn

MAX_HEAP_GROWTH_BYTES = 400_000_000
_HAS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
_trimmed_resident_bytes = 0


def copy_mapped_weights(network: nn.Module) -> None:
    """Copy the weights. While any is a view of the memory-mapped checkpoint, its pages stay resident."""
    for weight in (*network.parameters(), *network.buffers()):
        weight.data = weight.data.clone()
    release_freed_memory()


def release_freed_memory() -> None:
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Release glibc's fragmented free blocks, which later tensors rarely fit."""
    global _trimmed_resident_bytes
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
        _trimmed_resident_bytes = psutil.Process().memory_info().rss


def limit_heap_growth() -> None:
    """Trim the heap if it has grown by `MAX_HEAP_GROWTH_BYTES`. One 30 s clip can fragment gigabytes."""
    if _HAS_GLIBC and psutil.Process().memory_info().rss > _trimmed_resident_bytes + MAX_HEAP_GROWTH_BYTES:
        trim_heap()
