"""The optional inputs of a training pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from fewhours.corpus import Clip
from fewhours.model_store.directory import ModelDirectory
from fewhours.workflows.train.untranscribed import PretrainingData


@dataclass(frozen=True)
class FitOptions:
    pretraining_data: PretrainingData | None = None
    speech_chunks: Sequence[Clip] | None = None
    """The untranscribed speech for self-training; None if that was not requested."""
    parent: ModelDirectory | None = None
    """The starting model, if it may be retrained with the short schedule and kept where it is better."""
    measures_learning_curve: bool = False
