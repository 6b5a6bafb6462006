"""Device and runtime selection, and the distribution of clips over CPU cores. Torch is imported lazily."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TYPE_CHECKING

from fewhours.errors import UserError
from fewhours.execution.cores import get_core_count

if TYPE_CHECKING:
    import torch

type Device = str | torch.device

RUNTIMES = ("onnx", "torch")
# Each concurrent clip holds its own activations: several hundred MB for 30 s of audio.
MAX_CONCURRENT_CLIPS = 8
# On a GPU, concurrent clips share a batch. Whisper large's attention caches need the most memory per clip.
MAX_CONCURRENT_GPU_CLIPS = 32
GPU_BYTES_PER_CLIP = 2**30


def get_default_device() -> torch.device:
    import torch

    return _configure_device(torch.device("cuda" if torch.cuda.is_available() else "cpu"))


def _configure_device(device: torch.device) -> torch.device:
    import torch

    if device.type == "cuda":
        # cuDNN compiles an attention kernel for each new shape, and batch sizes and clip lengths vary.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def resolve_device(device: Device | None) -> torch.device:
    """Return `device` if it is available, or the default device for None."""
    import torch

    if device is None:
        return get_default_device()
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"`device` {device!r} is not available ({cause:.120}). Use 'cpu', or a GPU such as 'cuda:0'.",
            code="device_unavailable",
            parameter="device",
        ) from None
    return _configure_device(torch.device(device))


def select_runtime(runtime: str | None = None, device: Device | None = None) -> str:
    """Return `runtime`, else `FEWHOURS_RUNTIME`, else "onnx" on a CPU and "torch" on any other device."""
    requested = (runtime or os.environ.get("FEWHOURS_RUNTIME", "")).lower()
    if requested not in ("", *RUNTIMES):
        raise UserError(
            f"{'`runtime`' if runtime else 'FEWHOURS_RUNTIME'} is {requested!r}. Set it to torch or onnx.",
            code="unknown_runtime",
            parameter="runtime",
        )
    if device is not None and str(device).partition(":")[0] != "cpu":
        if runtime and requested == "onnx":
            raise UserError(
                f"the onnx runtime is CPU-only, but `device` is {device!r}. Set `runtime` to torch.",
                code="runtime_device_conflict",
                parameter="runtime",
            )
        return "torch"
    return requested or ("torch" if device is None and has_gpu() else "onnx")


def has_gpu() -> bool:
    """Return whether CUDA or ROCm is available. Without a driver utility on PATH, torch is not imported."""
    return any(map(shutil.which, ("nvidia-smi", "rocm-smi"))) and get_default_device().type == "cuda"


def has_fast_bfloat16(device: torch.device | None = None) -> bool:
    """Return whether `device`, by default the default device, has native bfloat16 instructions."""
    import torch

    device_type = (device or get_default_device()).type
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device_type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map `function` over `items` without gradients, one item per core, which beats intra-op parallelism.

    Once a GPU is in use, its memory sets the thread count instead, because the threads mostly wait for it.
    `items` is consumed lazily, so a long recording is never completely in memory.
    """
    # If torch has not been imported, `function` does not use it.
    torch = sys.modules.get("torch")
    function = torch.no_grad()(function) if torch else function
    thread_count = torch.get_num_threads() if torch else get_core_count()
    set_thread_count = torch.set_num_threads if torch else lambda _: None
    remaining_items = iter(items)
    max_worker_count = min(thread_count, MAX_CONCURRENT_CLIPS)
    if torch and torch.cuda.is_initialized():
        gpu_bytes = torch.cuda.get_device_properties().total_memory
        max_worker_count = min(gpu_bytes // GPU_BYTES_PER_CLIP, MAX_CONCURRENT_GPU_CLIPS) or 1
    first_items = list(islice(remaining_items, max_worker_count))
    all_items, worker_count = chain(first_items, remaining_items), len(first_items)
    if worker_count < 2:
        yield from map(function, all_items)
        return
    pool = ThreadPoolExecutor(
        worker_count, initializer=set_thread_count, initargs=(max(thread_count // worker_count, 1),)
    )
    try:
        yield from pool.map(function, all_items, buffersize=4 * worker_count)
    finally:
        pool.shutdown(cancel_futures=True)
        # The workers' thread count also became the default of threads that start later.
        set_thread_count(thread_count)
