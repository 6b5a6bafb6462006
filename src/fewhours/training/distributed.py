"""Collective operations for the processes that `torchrun` or `accelerate launch` starts."""

import atexit
import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from fewhours.errors import CancelledError
from fewhours.models.devices import map_in_threads

# The other processes wait while the main one builds language models and scores the test clips.
COLLECTIVE_TIMEOUT = timedelta(hours=12)
EXIT_DELAY_SECONDS = 1

_is_single_process_section = ContextVar("is_single_process_section", default=False)


def get_rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the process count. The first call initializes the process group."""
    if _is_single_process_section.get() or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    return _initialize_process_group()


@cache
def _initialize_process_group() -> tuple[int, int]:
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=COLLECTIVE_TIMEOUT)
    # Gloo's threads take the GIL to release the last collective's tensors, and abort the process if Python
    # is finalizing. Under FSDP nothing joins them, not even destroying the group, so the exit is delayed.
    atexit.register(time.sleep, EXIT_DELAY_SECONDS)
    return state.process_index, state.num_processes


def is_main_process() -> bool:
    return get_rank_and_world_size()[0] == 0


def is_distributed() -> bool:
    return get_rank_and_world_size()[1] > 1


def get_shard[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Return this process's round-robin shard of `items`."""
    rank, world_size = get_rank_and_world_size()
    return items[rank::world_size]


def all_gather[Item](value: Item) -> list[Item]:
    """Return every process's `value`, in rank order. Blocks until all processes have called it."""
    return gather_object([value]) if is_distributed() else [value]


def wait_for_all_processes() -> None:
    all_gather(None)


def run_on_main_process[Result](function: Callable[[], Result]) -> Result:
    """Call `function` on rank 0 with a world size of 1, and broadcast its result or exception."""
    if not is_distributed():
        return function()
    result: Any = None
    local_error: BaseException | None = None
    if is_main_process():
        token = _is_single_process_section.set(True)
        try:
            result = function()
        except (Exception, CancelledError) as error:
            local_error = error
        finally:
            _is_single_process_section.reset(token)
    result, main_error = all_gather((result, local_error))[0]
    if main_error:
        raise local_error or main_error
    return result


@contextmanager
def enter_on_main_process[Result](context: AbstractContextManager[Result]) -> Generator[Result]:
    """Enter `context` on rank 0, broadcast its value, and exit it once all processes finish the block."""
    with ExitStack() as stack:
        yield run_on_main_process(lambda: stack.enter_context(context))
        wait_for_all_processes()


def map_distributed[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item in exactly one process, and return all results in order to each."""
    all_items = list(items)
    shards = all_gather(list(map_in_threads(function, get_shard(all_items))))
    return [shards[index % len(shards)][index // len(shards)] for index in range(len(all_items))]
