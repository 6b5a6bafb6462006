"""Attention in bfloat16 on a CPU, where two matrix products are faster than torch's fused kernel."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

# From this many scores per head, heads are computed one at a time, so the scores stay in the CPU cache.
MIN_SCORES_FOR_SEQUENTIAL_HEADS = 1 << 16
ATTENTION_IMPLEMENTATION = "fewhours"


def compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, attention_mask: Tensor | None, scale: float
) -> Tensor:
    """Attend over (batch, heads, positions, head size) tensors. `attention_mask` is False for masked keys."""
    if queries.device.type != "cpu" or queries.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(queries, keys, values, attention_mask, scale=scale)
    bias = None
    if attention_mask is not None and not attention_mask.all():
        bias = torch.where(attention_mask, 0, -torch.inf).bfloat16()
        bias = bias.expand(*queries.shape[:2], *bias.shape[-2:]).flatten(0, 1)
    inputs = (tensor.flatten(0, 1) for tensor in (queries if scale == 1 else queries * scale, keys, values))
    return _RecomputedAttention.apply(*inputs, bias).unflatten(0, queries.shape[:2])


class _RecomputedAttention(torch.autograd.Function):
    """The backward pass recomputes the attention weights, so memory is linear in the sequence length."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(queries, keys, values, bias)
        output = queries.new_empty(queries.shape)
        for index, weights in _iterate_attention_weights(queries, keys, bias):
            output[index] = weights @ values[index]
        return output

    @staticmethod
    def backward(context: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, bias = context.saved_tensors
        query_grad, key_grad, value_grad = (
            tensor.new_empty(tensor.shape) for tensor in (queries, keys, values)
        )
        for index, weights in _iterate_attention_weights(queries, keys, bias):
            weight_grad = output_grad[index] @ values[index].mT
            score_grad = torch.ops.aten._softmax_backward_data(weight_grad, weights, -1, weights.dtype)
            query_grad[index], key_grad[index] = score_grad @ keys[index], score_grad.mT @ queries[index]
            value_grad[index] = weights.mT @ output_grad[index]
        return query_grad, key_grad, value_grad, None


def _iterate_attention_weights(
    queries: Tensor, keys: Tensor, bias: Tensor | None
) -> Iterator[tuple[Any, Tensor]]:
    is_sequential = queries.shape[1] * keys.shape[1] >= MIN_SCORES_FOR_SEQUENTIAL_HEADS
    for index in range(len(queries)) if is_sequential else [slice(None)]:
        scores = queries[index] @ keys[index].mT
        yield index, (scores if bias is None else scores.add_(bias[index])).softmax(-1)


def _compute_transformers_attention(
    _module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attention_mask: Tensor | None,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    return compute_attention(queries, keys, values, attention_mask, scaling).transpose(1, 2), None


AttentionInterface.register(ATTENTION_IMPLEMENTATION, _compute_transformers_attention)
