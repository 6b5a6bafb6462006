"""The interface of a masked-prediction task for continued pre-training."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn


class MaskedExample(NamedTuple):
    features: Tensor
    mask: Tensor
    """True for each masked frame."""
    seed: int
    """Seeds the example's other noise, so that it is identical in any batch or process."""


class PretrainingLoss(NamedTuple):
    loss: Tensor
    """Summed over the masked frames."""
    code_usage: Tensor
    """The masked frames' total weight on each code, shaped (codebooks, codes)."""


class PretrainingTask(nn.Module, ABC):
    """The parameters and the loss that pre-training adds to an encoder, which the task does not contain.

    A subclass is constructed from a `CtcNetwork` and the path of the model that it was loaded from.
    """

    span_frames: ClassVar[int]
    """The length of one masked span."""
    spans_per_frame: ClassVar[float]
    """The probability that a span starts at a given frame."""

    @abstractmethod
    def embed(self, encoder: Any, example: MaskedExample) -> Tensor:
        """Return the frontend's output with the masked frames replaced."""

    @abstractmethod
    def compute_loss(
        self, encoder: Any, example: MaskedExample, context: Tensor, progress: float
    ) -> PretrainingLoss:
        """Score `context`, the encoder output at the masked frames. `progress` runs from 0 to 1."""

    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Return the task's parameters that use the lower, pretrained learning rate."""
        return ()


def compute_perplexity(code_usage: Tensor) -> Tensor:
    """Return the exponential of the entropy of each codebook's usage."""
    probabilities = code_usage / code_usage.sum(-1, keepdim=True)
    return (-probabilities * (probabilities + 1e-9).log()).sum(-1).exp()
