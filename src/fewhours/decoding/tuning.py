"""Tuning of the decoder weights on a dev set.

The error count on a few hundred words is a noisy function of the weights, so its minimum overfits. Each round
instead samples a population of weights and moves to their mean, weighted by a softmax of the error counts. If
all samples tie, the weights do not change.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.labels import Frames
from fewhours.decoding.weights import Weights
from fewhours.errors import UserError
from fewhours.scoring import compute_error_rates
from fewhours.text import Normalizer

ROUND_COUNT = 4
PAIRS_PER_ROUND = 20
# The standard deviation along each axis of `_convert_to_weights`, and its decay per round.
INITIAL_STD = np.array([0.35, 1.0, 0.6, 1.0, 0.12, 0.6, 0.35])
STD_DECAY = 0.85
# The cost of a character error relative to a word error. Including it reduces the variance.
CHARACTER_ERROR_COST = 0.5
# The noise in the error count of similar weights, per square root of the error count.
NOISE_SCALE = 0.2
# Ten minutes of speech are sufficient for seven weights.
MAX_FRAMES = 30_000


def tune_weights(
    transcribe: Callable[[Sequence[Weights], list[Frames]], list[list[str]]],
    clips: list[Frames],
    references: list[str],
    normalizer: Normalizer,
    initial: Weights,
) -> Weights:
    """Return the best of the tuned weights, the `initial` weights, and the acoustic score alone."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(clips))
    indices = order[: np.searchsorted(np.cumsum([len(clips[index]) for index in order]), MAX_FRAMES) + 1]
    clips = [clips[index] for index in indices]
    references = normalizer.many(references[index] for index in indices)
    if not any(references):
        raise UserError(
            "`references` contains no words. Pass transcribed clips.",
            code="empty_references",
            parameter="references",
        )

    def evaluate_trials(trials: Sequence[Weights]) -> NDArray[np.float64]:
        return np.array(
            [count_errors(references, normalizer.many(texts)) for texts in transcribe(trials, clips)]
        )

    center = np.zeros(len(INITIAL_STD))
    for round_index in range(ROUND_COUNT):
        offsets = (
            rng.standard_normal((PAIRS_PER_ROUND, len(INITIAL_STD))) * INITIAL_STD * STD_DECAY**round_index
        )
        population = center + np.concatenate([offsets, -offsets])
        error_counts = evaluate_trials([_convert_to_weights(point, initial) for point in population])
        trial_weights = compute_trial_weights(error_counts)
        center = trial_weights @ population / trial_weights.sum()
    acoustic_only = replace(Weights.acoustic(), hotword=initial.hotword)
    candidates = [_convert_to_weights(center, initial), initial, acoustic_only]
    return candidates[evaluate_trials(candidates).argmin()]


def count_errors(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Return the tuning objective: word errors plus discounted character errors, on normalized texts."""
    wer, cer = compute_error_rates(references, hypotheses)
    word_count, character_count = sum(len(text.split()) for text in references), sum(map(len, references))
    return (wer * word_count + CHARACTER_ERROR_COST * cer * character_count) / 100


def compute_trial_weights(error_counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return an unnormalized softmax of `-error_counts`, with their noise level as the temperature."""
    min_count = error_counts.min()
    return np.exp((min_count - error_counts) / (1 + NOISE_SCALE * math.sqrt(min_count)))


def _convert_to_weights(point: NDArray[np.float64], initial: Weights) -> Weights:
    """Map `point` to weights. The letter bonus scales with `lm`, which keeps the axes nearly independent."""
    log_scale, word, letter, log_odds, rarity, blank, neural = np.clip(point, -3, 3).tolist()
    scale, odds = math.exp(log_scale), initial.spelling * math.exp(log_odds)
    lm = initial.lm * scale
    tuned = {
        "lm": lm,
        "word": initial.word + word,
        "letter": initial.letter * scale + letter * (lm or 1),
        "spelling": odds / (odds + 1 - initial.spelling),
        "rarity": initial.rarity + rarity,
        "blank": initial.blank + blank,
        "neural": initial.neural * max(1 + neural, 0),
    }
    return replace(initial, **{name: round(min(max(value, -20), 20), 3) for name, value in tuned.items()})
