"""Inference with a torch CTC network."""

from typing import Any

import torch
from torch import Tensor

from fewhours.audio import Samples
from fewhours.models.batching import batch_concurrent_calls


class TorchCtcRunner:
    def __init__(self, network: Any) -> None:
        self.network = network
        self._run_clip = batch_concurrent_calls(network.compute_batch_log_probs, network.device)

    @torch.no_grad()
    def compute_log_probs(self, samples: Samples) -> Tensor:
        return self._run_clip(samples)
