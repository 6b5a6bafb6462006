"""The interface between the training loop and a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from fewhours.training.history import Validation


class Objective(nn.Module, ABC):
    """A network with its data. The loop identifies a training example by its index in `durations`."""

    durations: Sequence[float]
    """In seconds."""
    languages: Sequence[str | None]
    collapse_timeout_steps: int = 500
    """The minimum number of steps, after the warm-up, for which a collapse is tolerated."""
    completed_fraction: float = 0.0
    """The fraction of all steps that is complete, updated by the trainer."""

    @abstractmethod
    def load_example(self, index: int, rng: np.random.Generator) -> Any:
        """Load and augment one example. May be called from a worker thread."""

    @abstractmethod
    def count_targets(self, example: Any) -> int:
        """Return the number of targets over which the loss of `example` is summed."""

    @abstractmethod
    def forward(self, examples: Sequence[Any]) -> Tensor:
        """Return the summed loss."""

    @abstractmethod
    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Return the parameters that use `pretrained_learning_rate`."""

    @abstractmethod
    def validate(self) -> Validation:
        """Return the dev metrics, which must be equal in all processes; see `map_distributed`."""
