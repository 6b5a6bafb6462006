"""How a language's sentence ends sound, learned from its training clips."""

from collections.abc import Iterable
from itertools import batched

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from fewhours.audio import Samples
from fewhours.postprocessing.acoustics import (
    PROSODY_FEATURE_COUNT,
    Array,
    SpeechFrames,
    compute_prosody_features,
    concatenate_frames,
    extract_speech_frames,
)

MIN_CLASS_EXAMPLES = 50
L2_PENALTY = 100.0
NEWTON_ITERATIONS = 8
# A pause this near a clip's edge usually separates the sentence from a breath or a neighbor's syllable.
MIN_EDGE_DISTANCE_FRAMES = 8
# Bounds the effect of audio that is unlike the training clips.
MAX_LOGIT = 4.0
_BATCH_CLIPS = 200


class ProsodyModel(BaseModel):
    """A logistic regression that distinguishes sentence boundaries from pauses inside sentences."""

    weights: list[FiniteFloat] = Field(min_length=PROSODY_FEATURE_COUNT, max_length=PROSODY_FEATURE_COUNT)
    bias: FiniteFloat

    def compute_logits(self, frames: SpeechFrames, positions: Array) -> Array:
        """Return the log-likelihood ratio of a boundary at each position."""
        logits = compute_prosody_features(frames, positions) @ self.weights + self.bias
        return np.clip(logits, -MAX_LOGIT, MAX_LOGIT)


def train_prosody_model(sentences: Iterable[Samples]) -> ProsodyModel | None:
    """Learn from clips of one sentence each, in spoken order. Return None if there are too few pauses.

    The clips are concatenated. Their junctions are the boundaries, so no word times are needed.
    """
    boundaries, pauses = [np.zeros((0, PROSODY_FEATURE_COUNT))], [np.zeros((0, PROSODY_FEATURE_COUNT))]
    for clips in batched(map(extract_speech_frames, sentences), _BATCH_CLIPS, strict=False):
        offsets = np.cumsum([0, *(len(clip.levels) for clip in clips)])
        pause_positions = [
            offset + position
            for offset, clip in zip(offsets, clips, strict=False)
            for position in clip.find_pause_positions()
            if MIN_EDGE_DISTANCE_FRAMES <= position <= len(clip.levels) - MIN_EDGE_DISTANCE_FRAMES
        ]
        for examples, positions in ((boundaries, offsets[1:-1]), (pauses, np.array(pause_positions))):
            if len(positions):
                examples.append(compute_prosody_features(concatenate_frames(clips), positions))
    positives, negatives = np.concatenate(boundaries), np.concatenate(pauses)
    if min(len(positives), len(negatives)) < MIN_CLASS_EXAMPLES:
        return None
    return _fit_model(positives, negatives)


def _fit_model(positives: Array, negatives: Array) -> ProsodyModel:
    """Fit by Newton's method. The classes get equal weight, so that the logit has no prior."""
    features, counts = np.concatenate([positives, negatives]), np.array([len(positives), len(negatives)])
    targets, example_weights = np.repeat([1, 0], counts), np.repeat(counts.mean() / counts, counts)
    means, scales = features.mean(0), features.std(0) + 1e-2
    inputs = np.column_stack([(features - means) / scales, np.ones(len(features))])
    weights = np.zeros(inputs.shape[1])
    for _ in range(NEWTON_ITERATIONS):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = inputs.T @ (example_weights * (probabilities - targets)) + L2_PENALTY * weights
        hessian = (inputs.T * (example_weights * probabilities * (1 - probabilities))) @ inputs
        weights -= np.linalg.solve(hessian + L2_PENALTY * np.eye(len(weights)), gradient)
    feature_weights = (weights[:-1] / scales).round(5)
    return ProsodyModel(
        weights=feature_weights.tolist(), bias=round(weights[-1] - means @ feature_weights, 5)
    )
