"""One decoder step for the beams of several clips, each at its own position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewhours.models.frames import create_attention_mask
from fewhours.models.whisper.decoder import WhisperDecoder
from fewhours.models.whisper.layers import KeyValueCache

type StepResult = tuple[NDArray[np.float32], Tensor]


class StepRequest(NamedTuple):
    """One clip's step. The caches are in the layout of `stack_caches`."""

    tokens: NDArray[np.int64]
    """Shaped (rows, 1)."""
    cross_attention_cache: Tensor
    cache: Tensor


def stack_caches(caches: Sequence[KeyValueCache]) -> Tensor:
    """Return (layers * 2, rows, heads, positions, head size), so that one kernel copies a clip's cache."""
    return torch.stack([tensor for cache in caches for tensor in cache])


def unstack_caches(stacked: Tensor) -> list[KeyValueCache]:
    tensors = stacked.unbind()
    return [KeyValueCache(*tensors[index : index + 2]) for index in range(0, len(tensors), 2)]


def run_step_batch(decoder: WhisperDecoder, requests: Sequence[StepRequest]) -> list[StepResult]:
    """Return each request's log-probabilities and updated cache."""
    cache = _pad_caches([request.cache for request in requests])
    cross_attention_cache = _pad_caches([request.cross_attention_cache for request in requests])
    row_count, frame_count = cache.shape[1] // len(requests), cross_attention_cache.shape[3]
    tokens = np.zeros((len(requests), row_count, 1), np.int64)
    for clip_tokens, request in zip(tokens, requests, strict=True):
        clip_tokens[: len(request.tokens)] = request.tokens
    paddings = [cache.shape[3] - request.cache.shape[3] for request in requests]
    frame_counts = torch.tensor([request.cross_attention_cache.shape[3] for request in requests])
    output = decoder(
        torch.from_numpy(tokens).flatten(0, 1).to(cache.device),
        unstack_caches(cross_attention_cache),
        unstack_caches(cache),
        create_attention_mask(frame_counts, frame_count).flip(1).to(cache.device),
        torch.tensor(paddings).repeat_interleave(row_count).to(cache.device),
    )
    log_probs = decoder.compute_logits(output.last_hidden_state).log_softmax(-1).cpu().numpy()
    updated_cache, results = stack_caches(output.cache), []
    for index, (request, padding) in enumerate(zip(requests, paddings, strict=True)):
        rows = slice(index * row_count, index * row_count + len(request.tokens))
        results.append((log_probs[rows], updated_cache[:, rows, :, padding:]))
    return results


def _pad_caches(caches: Sequence[Tensor]) -> Tensor:
    """Concatenate the rows of `caches`, after adding trailing rows and leading positions of zeros."""
    tensor_count, row_count, head_count, length, head_size = np.max(
        [cache.shape for cache in caches], 0
    ).tolist()
    padded = caches[0].new_zeros(tensor_count, len(caches), row_count, head_count, length, head_size)
    for index, cache in enumerate(caches):
        padded[:, index, : cache.shape[1], :, length - cache.shape[3] :] = cache
    return padded.flatten(1, 2)
