"""Multinomial logistic regression over string features."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, model_validator

EPOCH_COUNT = 3
BATCH_SIZE = 64
LEARNING_RATE = 0.07
# Adagrad's initial accumulator, which keeps the weights of rare features small.
INITIAL_SQUARED_GRADIENT = 3.0
MIN_FEATURE_COUNT = 2
MIN_STORED_WEIGHT = 0.05
MAX_STORED_FEATURES = 20_000

type Example = tuple[list[str], str]
"""Features and their label."""


class Classifier(BaseModel):
    labels: list[str] = Field(min_length=1)
    bias: list[FiniteFloat]
    weights: dict[str, list[FiniteFloat]]

    @model_validator(mode="after")
    def validate_shapes(self) -> Self:
        if any(len(row) != len(self.labels) for row in (self.bias, *self.weights.values())):
            raise ValueError("expected one weight for each label")
        return self

    def compute_logits(self, features: Iterable[str]) -> dict[str, float]:
        rows = [self.weights[feature] for feature in features if feature in self.weights]
        return dict(zip(self.labels, map(sum, zip(self.bias, *rows, strict=True)), strict=True))

    def predict_label(self, features: Iterable[str]) -> str:
        logits = self.compute_logits(features)
        return max(logits, key=logits.__getitem__)


def train_classifier(examples: Sequence[Example]) -> Classifier:
    """Fit with Adagrad, deterministically. Without `examples`, the only label is the empty string."""
    label_counts = Counter(label for _, label in examples) or Counter([""])
    labels = sorted(label_counts)
    bias = np.log([label_counts[label] / label_counts.total() for label in labels])
    counts = Counter(feature for features, _ in examples for feature in features) if len(labels) > 1 else {}
    names = [feature for feature, count in counts.items() if count >= MIN_FEATURE_COUNT]
    weights = np.zeros((1, len(labels)))
    if names:
        # Row 0 is an intercept that every example has.
        indices = {feature: index for index, feature in enumerate(names, 1)}
        rows = [np.array([0, *filter(None, map(indices.get, features))]) for features, _ in examples]
        targets = np.array([labels.index(label) for _, label in examples])
        weights = _fit_weights(rows, targets, bias, len(names) + 1)
    feature_weights = weights[1:].round(2)
    magnitudes = np.abs(feature_weights).max(axis=1)
    largest_indices = np.argsort(-magnitudes, kind="stable")[:MAX_STORED_FEATURES]
    return Classifier(
        labels=labels,
        bias=(bias + weights[0]).round(2).tolist(),
        weights={
            names[index]: feature_weights[index].tolist()
            for index in largest_indices
            if magnitudes[index] >= MIN_STORED_WEIGHT
        },
    )


def _fit_weights(
    rows: list[NDArray[np.int64]], targets: NDArray[np.int64], bias: NDArray[np.float64], feature_count: int
) -> NDArray[np.float64]:
    weights = np.zeros((feature_count, len(bias)))
    squared_gradients = np.full_like(weights, INITIAL_SQUARED_GRADIENT)
    generator = np.random.default_rng(0)
    for _ in range(EPOCH_COUNT):
        for batch in batched(generator.permutation(len(rows)).tolist(), BATCH_SIZE, strict=False):
            lengths = np.array([len(rows[index]) for index in batch])
            indices = np.concatenate([rows[index] for index in batch])
            logits = bias + np.add.reduceat(weights[indices], lengths.cumsum() - lengths)
            errors = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
            errors[np.arange(len(batch)), targets[list(batch)]] -= 1
            active_indices, inverse = np.unique(indices, return_inverse=True)
            gradient = np.zeros((len(active_indices), len(bias)))
            np.add.at(gradient, inverse, errors.repeat(lengths, axis=0))
            squared_gradients[active_indices] += gradient**2
            weights[active_indices] -= LEARNING_RATE * gradient / np.sqrt(squared_gradients[active_indices])
    return weights
