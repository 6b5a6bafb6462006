"""Mapping a function over many items in worker processes."""

import time
from collections.abc import Callable, Sequence

from fewhours.execution.cores import get_core_count
from fewhours.execution.progress import track_progress

# Workers take a few tenths of a second to start, which a shorter job would not recover.
MIN_PARALLEL_SECONDS = 1.5
MIN_MEASUREMENT_SECONDS = 0.1


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], stage: str
) -> list[Result]:
    """Return `function(item)` for each item, in order, and report progress as `stage`.

    Audio decoding returns to Python for every frame, so threads would contend for the GIL. joblib's
    processes, unlike those of `multiprocessing`, neither fork nor import the user's script again.
    """
    results: list[Result] = []
    core_count = get_core_count()
    with track_progress(stage, len(items)) as advance:
        start_time = time.monotonic()
        for item in items:
            results.append(function(item))
            advance(1)
            elapsed = time.monotonic() - start_time
            remaining = elapsed / len(results) * (len(items) - len(results))
            if core_count > 1 and elapsed > MIN_MEASUREMENT_SECONDS and remaining > MIN_PARALLEL_SECONDS:
                break
        if pending := items[len(results) :]:
            from joblib import Parallel, delayed

            for result in Parallel(n_jobs=core_count, return_as="generator")(map(delayed(function), pending)):
                results.append(result)
                advance(1)
    return results
