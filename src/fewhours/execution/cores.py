"""The number of CPU cores to use."""

import os


def get_core_count() -> int:
    """Return `OMP_NUM_THREADS` if it is set, as torch does, or else the cores available to this process."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else os.process_cpu_count() or 1
