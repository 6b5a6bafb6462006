"""A benchmark, of a second or two, of this machine's inference and training speed."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import nn

from fewhours.models.devices import get_default_device, map_in_threads
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.int8 import set_int8
from fewhours.models.int8_training import has_fast_int8_training, use_int8_products
from fewhours.training.settings import HeadSettings
from fewhours.training.trainer import resolve_mixed_precision

HIDDEN_SIZE, FRAMES_PER_SECOND = 1024, 50
CLIP_COUNT, CLIP_SECONDS = 8, 4
REPEAT_COUNT = 3


class RealTimeFactors(NamedTuple):
    """Seconds of computation per second of audio."""

    frozen_parameter: float
    """Per parameter of a frozen layer."""
    trained_parameter: float
    """Per parameter of a layer that LoRA fine-tunes, per epoch."""
    head: float
    """For the default head, per view and epoch."""


def measure_real_time_factors() -> RealTimeFactors:
    device, precision = get_default_device(), resolve_mixed_precision("auto")
    batch = torch.randn(CLIP_COUNT, CLIP_SECONDS * FRAMES_PER_SECOND, HIDDEN_SIZE, device=device)
    layer = nn.Sequential(
        nn.LayerNorm(HIDDEN_SIZE),
        nn.Linear(HIDDEN_SIZE, 4 * HIDDEN_SIZE),
        nn.SiLU(),
        nn.Linear(4 * HIDDEN_SIZE, HIDDEN_SIZE),
    ).to(device)
    head = CtcHead(HIDDEN_SIZE, 64, HeadConfig(**HeadSettings().model_dump())).to(device)
    parameter_count = sum(weight.numel() for weight in layer.parameters())

    def run_forward_backward(network: nn.Module, *inputs: torch.Tensor) -> None:
        dtype = torch.float16 if precision == "fp16" else torch.bfloat16
        with torch.autocast(device.type, dtype, enabled=precision != "no"):
            loss = network(*inputs).sum()
        loss.backward()

    layer[1:].requires_grad_(False)
    with use_int8_products(layer) if has_fast_int8_training(device) else nullcontext():
        trained_factor = _measure_factor(lambda: run_forward_backward(layer, batch)) / parameter_count
    set_int8(layer)
    frozen_factor = _measure_factor(lambda: list(map_in_threads(layer, batch))) / parameter_count
    head_factor = _measure_factor(lambda: run_forward_backward(head, batch, torch.ones_like(batch[:, :, 0])))
    return RealTimeFactors(frozen_factor, trained_factor, head_factor)


def _measure_factor(function: Callable[[], object]) -> float:
    """Use the fastest repetition, because the first includes kernel compilation."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations) / (CLIP_COUNT * CLIP_SECONDS)
