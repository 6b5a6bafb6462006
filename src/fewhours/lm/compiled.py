"""Numba decorators for the inner loops of the language models and the beam search.

No compiled function allocates: the caller passes every array. Numba then omits reference counting, which
would cost more than the lookups themselves and cause contention between threads.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from fewhours.fileio.cache import get_cache_directory

# Casts to int64. Numba would otherwise compile a specialization for each literal and integer width.
to_int64 = cast(Callable[[Any], int], np.int64)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    # Numba invalidates its cache when the function's file changes, but not when a callee's file does.
    directories = {Path(__file__).parent, Path(str(sys.modules[function.__module__].__file__)).parent}
    function.__qualname__ += f"_{sum(map(_compute_source_checksum, directories)):x}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set.
        return function
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        # Neither the installation nor the home directory is writable. If the fewhours cache is not
        # writable either, each process compiles the function again.
        numba.config.CACHE_DIR = str(get_cache_directory() / "numba")
        with suppress(RuntimeError):
            dispatcher.enable_caching()
    _skip_compiler_imports(dispatcher)
    return cast(Function, dispatcher)


def _skip_compiler_imports(dispatcher: Any) -> None:
    """Load cached machine code without importing numba's implementations of NumPy and Python.

    Only compilation needs those, and imports them itself. With other numba internals, nothing changes.
    """
    with suppress(AttributeError, ImportError):
        from numba.core.runtime import rtsys

        load_overload, initialize_runtime = dispatcher._cache._load_overload, rtsys.initialize
        ignore_io_errors = dispatcher._cache._guard_against_spurious_io_errors

        def load_without_refresh(signature: Any, target_context: Any) -> Any:
            initialize_runtime(target_context)
            with ignore_io_errors():
                return load_overload(signature, target_context)

        dispatcher._cache.load_overload = load_without_refresh


def compile_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is always inlined into its compiled callers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@cache
def _compute_source_checksum(directory: Path) -> int:
    sources = (path.read_bytes() for path in directory.glob("*.py"))
    return sum(zlib.crc32(source) for source in sources if b"lm.compiled import" in source)
