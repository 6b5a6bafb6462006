"""Backpropagation through frozen weights with int8 matrix products, which dominate LoRA fine-tuning."""

import platform
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fewhours.models.int8 import Int8Linear


class _Int8Product(torch.autograd.Function):
    """A frozen linear layer's input gradient is another linear layer, with the transposed weight."""

    @staticmethod
    def forward(context: Any, layer: Int8Linear, transposed_layer: Int8Linear, hidden: Tensor) -> Tensor:
        context.transposed_layer = transposed_layer
        return layer(hidden.detach().float())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed_layer(gradient.detach().float())


def has_fast_int8_training(device: torch.device) -> bool:
    """GPUs, and the matrix units of Apple's CPUs, multiply floating-point matrices faster than int8 ones."""
    return device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")


@contextmanager
def use_int8_products(module: nn.Module) -> Generator[None]:
    """Inside the block, the linear layers that `module` has on entry compute in int8 and get no gradient."""
    linears = [child for child in module.modules() if isinstance(child, nn.Linear)]
    for linear in linears:
        transposed = nn.Linear(linear.out_features, linear.in_features, bias=False, device="meta")
        transposed.weight = nn.Parameter(linear.weight.detach().T.contiguous())
        # The floating-point weight stays in the layer, for merging the adapters.
        vars(linear)["forward"] = partial(_Int8Product.apply, Int8Linear(linear), Int8Linear(transposed))
    try:
        yield
    finally:
        for linear in linears:
            del vars(linear)["forward"]
