"""Dynamic batching of concurrent requests to one device."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue

import torch

# On a CPU, one clip per core is faster than a padded batch.
UNBATCHED_DEVICE_TYPES = {"cpu"}


def is_batched_device(device: torch.device) -> bool:
    return device.type not in UNBATCHED_DEVICE_TYPES


def batch_concurrent_calls[Item, Result](
    run_batch: Callable[[Sequence[Item]], Sequence[Result]], device: torch.device
) -> Callable[[Item], Result]:
    """Return `run_batch` as a function of one item. On a GPU, calls from several threads share a batch."""
    return DynamicBatcher(run_batch) if is_batched_device(device) else lambda item: run_batch([item])[0]


class DynamicBatcher[Item, Result]:
    """Runs the items queued while the device was busy as one batch, so no item waits for a full batch."""

    def __init__(self, run_batch: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self.run_batch, self.device_lock = run_batch, threading.Lock()
        self.queue: SimpleQueue[tuple[Item, Future[Result]]] = SimpleQueue()

    def __call__(self, item: Item) -> Result:
        future: Future[Result] = Future()
        self.queue.put((item, future))
        with self.device_lock:
            if not future.done():
                self._drain_queue()
        return future.result()

    def _drain_queue(self) -> None:
        items, futures = zip(*(self.queue.get() for _ in range(self.queue.qsize())), strict=True)
        try:
            results = self.run_batch(items)
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                future.set_result(result)
