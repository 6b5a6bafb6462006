"""Assignment of training examples to batches and optimizer steps."""

import math
from collections.abc import Sequence

import numpy as np

from fewhours.training.objective import Objective
from fewhours.training.settings import TrainingSettings

type Batch = list[int]
type Step = list[Batch]

# Sorting by jittered durations gives different batches in each epoch, with little extra padding.
DURATION_JITTER = 0.1
# Limits the epochs added to reach `min_steps`; more would only overfit such a small corpus.
MAX_ADDED_EPOCHS = 100


def make_batches(
    indices: Sequence[int], durations: Sequence[float], settings: TrainingSettings, rng: np.random.Generator
) -> list[Batch]:
    """Return shuffled batches of similar durations, within `batch_clips` and padded `batch_seconds`."""
    jitter = rng.uniform(1 - DURATION_JITTER, 1 + DURATION_JITTER, len(indices))
    batches: list[Batch] = []
    max_duration = math.inf
    for position in np.argsort([durations[index] for index in indices] * jitter):
        index = indices[position]
        max_duration = max(max_duration, durations[index])
        batch_size = len(batches[-1]) + 1 if batches else 1
        if batch_size > settings.batch_clips or batch_size * max_duration > settings.batch_seconds:
            batches.append([])
            max_duration = durations[index]
        batches[-1].append(index)
    return [batches[position] for position in rng.permutation(len(batches))]


def sample_indices(languages: Sequence[str | None], balance: float, rng: np.random.Generator) -> list[int]:
    """Return one epoch's example indices: each once at `balance` 0, equally many per language at 1."""
    indices_by_language: dict[str | None, list[int]] = {}
    for index, language in enumerate(languages):
        indices_by_language.setdefault(language, []).append(index)
    groups = list(indices_by_language.values())
    weights = np.array(list(map(len, groups)), float) ** (1 - balance)
    quotas = np.rint(weights / weights.sum() * len(languages)).astype(int)
    samples = [np.resize(rng.permutation(group), quota) for group, quota in zip(groups, quotas, strict=True)]
    return np.concatenate(samples).tolist()


def plan_epoch(objective: Objective, settings: TrainingSettings, epoch_index: int) -> list[Step]:
    """Return an epoch's steps, deterministic in the seed and `epoch_index` so that a run can resume."""
    rng = np.random.default_rng([settings.seed, epoch_index])
    indices = sample_indices(objective.languages, settings.balance, rng)
    batches = make_batches(indices, objective.durations, settings, rng)
    return [
        batches[start : start + settings.accumulate] for start in range(0, len(batches), settings.accumulate)
    ]


def count_steps_per_epoch(objective: Objective, settings: TrainingSettings) -> list[int]:
    """Return each epoch's step count, with epochs added until the total reaches `min_steps`."""
    step_counts: list[int] = []
    for epoch_index in range(settings.epochs + MAX_ADDED_EPOCHS):
        if epoch_index >= settings.epochs and sum(step_counts) >= settings.min_steps:
            break
        step_counts.append(len(plan_epoch(objective, settings, epoch_index)))
    return step_counts
