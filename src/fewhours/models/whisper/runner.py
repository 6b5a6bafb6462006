"""Inference with a torch Whisper network, with NumPy inputs and outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewhours.audio import Samples
from fewhours.models.batching import DynamicBatcher, batch_concurrent_calls, is_batched_device
from fewhours.models.frames import create_attention_mask
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.step_batching import (
    StepRequest,
    StepResult,
    run_step_batch,
    stack_caches,
    unstack_caches,
)

type EncoderResult = tuple[Tensor, NDArray[np.float32] | None]
"""The cross-attention cache and the CTC log-probabilities (None without a CTC head)."""


class TorchWhisperRunner:
    """With `use_bfloat16`, the encoder runs in the precision that it was trained in.

    On a GPU, concurrent clips share the encoder's batch and each single-token step of the decoder.
    """

    def __init__(self, network: WhisperNetwork, use_bfloat16: bool) -> None:
        self.network, self.use_bfloat16 = network, use_bfloat16
        self._encode_clip = batch_concurrent_calls(self._encode_batch, network.device)
        self._run_trainable_clip = batch_concurrent_calls(self._run_trainable_batch, network.device)
        self._run_batched_step = DynamicBatcher(partial(run_step_batch, network.decoder))

    @property
    def max_positions(self) -> int:
        return self.network.decoder.max_positions

    @torch.no_grad()
    def encode(self, samples: Samples) -> EncoderResult:
        return self._encode_clip(samples)

    @torch.no_grad()
    def run_trainable_stage(self, frozen_output: Tensor) -> EncoderResult:
        return self._run_trainable_clip(frozen_output)

    def _encode_batch(self, clips: Sequence[Samples]) -> list[EncoderResult]:
        return self._run_trainable_batch(self.network.run_frozen_batch(clips))

    def _run_trainable_batch(self, frozen_outputs: Sequence[Tensor]) -> list[EncoderResult]:
        network = self.network
        with torch.autocast(network.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            hidden, lengths = network.encode(frozen_outputs)
            caches = stack_caches(network.decoder.compute_cross_attention_cache(network.audio_norm(hidden)))
            attention_mask = create_attention_mask(lengths, hidden.shape[1])
            log_probs = network.head(hidden, attention_mask).cpu().numpy() if network.has_ctc else None
        return [
            (
                caches[:, index : index + 1, :, :frame_count].float().contiguous(),
                None if log_probs is None else log_probs[index, :frame_count],
            )
            for index, frame_count in enumerate(lengths.tolist())
        ]

    @torch.inference_mode()
    def step(
        self,
        tokens: NDArray[np.int64],
        cross_attention_cache: Tensor,
        cache: Tensor | None,
        rows: Sequence[int],
    ) -> StepResult:
        """Return the log-probabilities and the updated cache. Row `n` of `tokens` extends row `rows[n]`."""
        decoder, device = self.network.decoder, self.network.device
        if cache is not None and list(rows) != list(range(cache.shape[1])):
            cache = cache.index_select(1, torch.tensor(rows, device=device))
        if cache is not None and tokens.shape[1] == 1 and is_batched_device(device):
            return self._run_batched_step(StepRequest(tokens, cross_attention_cache, cache))
        output = decoder(
            torch.from_numpy(tokens).to(device),
            unstack_caches(cross_attention_cache),
            None if cache is None else unstack_caches(cache),
        )
        log_probs = decoder.compute_logits(output.last_hidden_state).log_softmax(-1)
        return log_probs.cpu().numpy(), stack_caches(output.cache)
