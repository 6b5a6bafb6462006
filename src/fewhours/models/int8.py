"""Linear layers with int8 weights, for frozen layers. On a CPU, ONNX Runtime computes their products."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhours.models.graphs.graph import Array, Graph, WeightScope
from fewhours.models.graphs.layers import apply_linear, has_bounded_pairs
from fewhours.models.graphs.session import Session, needs_portable_graphs
from fewhours.models.memory import limit_heap_growth

# About 0.2 ms of work; a smaller product finishes before another thread can start on it.
MIN_MULTIPLICATIONS_PER_THREAD = 16_000_000
# Larger temporary arrays would leave the CPU cache, and fragment the heap.
MAX_BLOCK_ROWS = 256
# All layers share this pool. Sessions with their own pools would start thousands of threads.
_thread_pool = ThreadPoolExecutor(thread_name_prefix="int8")


class Int8Linear(nn.Module):
    """Weights have one scale per row and activations one per frame, so frames are independent."""

    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        scale = _compute_row_scales(weight)
        self.register_buffer("weight", (weight / scale[:, None]).round_().to(torch.int8))
        self.register_buffer("scale", scale)
        self.register_buffer("bias", torch.zeros_like(scale) if linear.bias is None else linear.bias.detach())
        self.has_bias = linear.bias is not None
        self._session: Session | None = None
        self._dense_weight: Tensor | None = None
        self.register_load_state_dict_post_hook(Int8Linear.release_weight_copies)

    def release_weight_copies(self, *_: Any) -> None:
        """Release the packed and dequantized weights. The next call creates them again."""
        self._session = self._dense_weight = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None, "_dense_weight": None}

    def dequantize(self) -> nn.Linear:
        """Return a trainable floating-point layer with the same weights."""
        linear = nn.Linear(self.weight.shape[1], self.weight.shape[0], self.has_bias, device="meta")
        linear.weight = nn.Parameter(self.weight * self.scale[:, None])
        if self.has_bias:
            linear.bias = nn.Parameter(self.bias)
        return linear

    def forward(self, hidden: Tensor) -> Tensor:
        if hidden.device.type != "cpu" or hidden.requires_grad:
            return functional.linear(hidden, self._get_dense_weight(hidden), self.bias)
        rows = hidden.reshape(-1, hidden.shape[-1]).float().contiguous().numpy()
        return torch.from_numpy(self._multiply_rows(rows)).view(*hidden.shape[:-1], -1)

    def _multiply_rows(self, rows: Array) -> Array:
        """Split `rows` over the calling thread's share of the cores."""
        session = self._session = self._session or self._create_session()
        useful_thread_count = len(rows) * self.weight.numel() // MIN_MULTIPLICATIONS_PER_THREAD
        thread_count = min(torch.get_num_threads(), useful_thread_count, len(rows))
        if thread_count < 2 and len(rows) <= MAX_BLOCK_ROWS:
            return session(rows=rows)["output"]
        limit_heap_growth()
        output, thread_count = np.empty((len(rows), len(self.weight)), np.float32), max(thread_count, 1)
        blocks_per_thread = math.ceil(len(rows) / (thread_count * MAX_BLOCK_ROWS))
        bounds = np.linspace(0, len(rows), thread_count * blocks_per_thread + 1, dtype=int)

        def multiply_blocks(thread_index: int) -> None:
            for index in range(thread_index, len(bounds) - 1, thread_count):
                block = slice(bounds[index], bounds[index + 1])
                output[block] = session(rows=rows[block])["output"]

        other_threads = _thread_pool.map(multiply_blocks, range(1, thread_count))
        multiply_blocks(0)
        list(other_threads)
        return output

    def _create_session(self) -> Session:
        graph, (output_size, input_size) = Graph(is_portable=False), self.weight.shape
        weights = WeightScope({name: buffer.numpy() for name, buffer in self.named_buffers()})
        # Version 1 models have unbounded pairs, and were trained with 7-bit activations on such a CPU.
        can_overflow = needs_portable_graphs() and not has_bounded_pairs(weights["weight"])
        rows = graph.add_input("rows", ["rows", input_size])
        output = apply_linear(rows, weights, max_activation=63 if can_overflow else 127)
        graph.add_output("output", output, ["rows", output_size])
        return Session(graph, is_single_layer=True)

    def _get_dense_weight(self, hidden: Tensor) -> Tensor:
        """Return the dequantized weight, in the dtype that `hidden` is multiplied in."""
        device_type, weight = hidden.device.type, self._dense_weight
        is_autocast = torch.is_autocast_enabled(device_type)
        dtype = torch.get_autocast_dtype(device_type) if is_autocast else hidden.dtype
        if weight is None or (weight.device, weight.dtype) != (hidden.device, dtype):
            with torch.inference_mode(False):
                weight = self._dense_weight = (self.weight * self.scale[:, None]).to(dtype)
        return weight


def set_int8(module: nn.Module, enabled: bool = True) -> None:
    """Quantize every linear layer in `module`, or dequantize them if `enabled` is False.

    Layers that stay quantized release their packed weights, which the next stage of training may not need.
    """
    for name, child in module.named_children():
        if enabled and isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        elif not enabled and isinstance(child, Int8Linear):
            setattr(module, name, child.dequantize())
        elif isinstance(child, Int8Linear):
            child.release_weight_copies()
        else:
            set_int8(child, enabled)


def dequantize_state_dict(module: nn.Module) -> dict[str, Tensor]:
    """Return the `state_dict` of `module`, with int8 weights converted to floating point."""
    weights = module.state_dict()
    for name, child in module.named_modules():
        if isinstance(child, Int8Linear):
            weights[f"{name}.weight"] = child.weight * weights.pop(f"{name}.scale")[:, None]
    return weights


@torch.no_grad()
def dither_weights(module: nn.Module, seed: int) -> None:
    """Add one quantization step of uniform noise, so requantization keeps small updates on average."""
    generator = torch.Generator().manual_seed(seed)
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            noise = torch.rand(layer.weight.shape, generator=generator).to(layer.weight.device) - 0.5
            layer.weight += noise * _compute_row_scales(layer.weight)[:, None]


def _compute_row_scales(weight: Tensor) -> Tensor:
    """Keep each weight and each sum of a pair within 127, so that `has_bounded_pairs` is true."""
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    return torch.maximum(weight.abs().amax(1), pair_sums.abs_().amax(1)).clamp(min=1e-12) / 127
