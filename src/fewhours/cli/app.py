"""The entry point of the `fewhours` command."""

import atexit
import gc
import io
import signal
import sys

from fewhours.cli.commands import build_app, select_commands
from fewhours.cli.parameter_names import replace_parameter_names
from fewhours.cli.terminal import show_progress
from fewhours.cli.wildcards import expand_wildcards
from fewhours.errors import UserError

# Imports allocate hundreds of thousands of objects and no garbage. Python's default is 2,000.
GC_THRESHOLD = 10_000


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    for stream in (sys.stdout, sys.stderr):
        # Windows encodes a pipe or file in its ANSI code page, which lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A scheduler's SIGTERM then unwinds the stack as Ctrl-C does, and leaves no partial file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with show_progress(replace_parameter_names):
            app = build_app(select_commands(sys.argv[1:]))
            app(expand_wildcards(app, sys.argv[1:]), prog_name="fewhours")
    except (UserError, OSError) as error:
        print(f"error: {replace_parameter_names(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: out of memory. Close other programs, or use a smaller input.", file=sys.stderr)
        sys.exit(2)


def _skip_final_collection() -> None:
    """Exit without scanning all of numba's objects for garbage."""
    # Triton, which torch imports on Linux, reports every uncollected binding as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
