"""Translation of the many disk-full and out-of-memory exceptions of torch and safetensors."""

import errno
import os
from collections.abc import Generator
from contextlib import contextmanager

from fewhours.errors import UserError
from fewhours.fileio.cache import get_cache_directory

_DISK_FULL_PHRASES = (os.strerror(errno.ENOSPC), "Disk quota exceeded", "not enough space on the disk")
_NO_MEMORY_PHRASES = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    os.strerror(errno.ENOMEM),
)
_RESUME_HINT = "The same command resumes from the completed stages."


class ResourceError(UserError):
    """A full disk or exhausted memory. Unlike other user errors, it may occur in only one process."""


@contextmanager
def translate_resource_errors() -> Generator[None]:
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        path = None
        while cause:
            path = path or getattr(cause, "path", None) or getattr(cause, "filename", None)
            if any(phrase in str(cause) for phrase in _DISK_FULL_PHRASES):
                raise ResourceError(
                    f"the disk is full. Free space for the output and in {get_cache_directory()}, "
                    f"or set FEWHOURS_CACHE to a directory on a larger disk. {_RESUME_HINT}",
                    code="disk_full",
                    path=path or get_cache_directory(),
                ) from None
            if isinstance(cause, MemoryError) or any(phrase in str(cause) for phrase in _NO_MEMORY_PHRASES):
                raise ResourceError(
                    f"Out of memory. Close other programs. {_RESUME_HINT} If it recurs, lower "
                    "training.batch_seconds and raise training.accumulate, or raise encoder.frozen.",
                    code="out_of_memory",
                ) from None
            cause = cause.__context__
        raise
