"""Estimating one back-off model from token streams: smoothing, interpolation and pruning."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.counting import CountArray, count_ngrams
from fewhours.lm.kneser_ney import Probabilities, smooth_counts
from fewhours.lm.trie import ScoredLevel, TrieLevel
from fewhours.lm.vocabulary import START, UNKNOWN

EM_ITERATIONS = 100
# A Dirichlet prior on the interpolation weights, in dev tokens, so that a small dev set zeroes none.
PRIOR_TOKEN_COUNT = 2.0
# Each component scores the n-grams of all components, so memory is quadratic in their number.
MAX_MIXTURE_COMPONENTS = 16


def estimate_model(
    streams: list[NDArray[np.int32]],
    vocabulary_size: int,
    order: int,
    *,
    dev_stream: NDArray[np.int32] | None = None,
    prune: Sequence[int] = (),
) -> tuple[list[ScoredLevel], list[float]]:
    """Return the model's levels, and the interpolation weight of each stream and then of the pooled streams.

    `prune` is the highest count to drop per order, from the bigrams up; its last value repeats.
    """
    if len(streams) > MAX_MIXTURE_COMPONENTS:
        separate_streams, excess_streams = (
            streams[: MAX_MIXTURE_COMPONENTS - 1],
            streams[MAX_MIXTURE_COMPONENTS - 1 :],
        )
        merged_stream = np.concatenate(excess_streams)
        scored_levels, (*weights, merged_weight, pooled_weight) = estimate_model(
            [*separate_streams, merged_stream], vocabulary_size, order, dev_stream=dev_stream, prune=prune
        )
        weights += [merged_weight * len(stream) / max(len(merged_stream), 1) for stream in excess_streams]
        return scored_levels, [*weights, pooled_weight]

    if dev_stream is not None and len(dev_stream) and len(streams) > 1:
        # With the dev n-grams in the levels, each component's dev probabilities are plain array lookups.
        levels, counts = count_ngrams([*streams, dev_stream], vocabulary_size, order)
        pooled_counts = [count[:-1].sum(0, dtype=np.int32) for count in counts]
        stream_counts = [[count[index] for count in counts] for index in range(len(streams))]
        components = [
            [probabilities for probabilities, _ in smooth_counts(levels, component_counts)]
            for component_counts in [*stream_counts, pooled_counts]
        ]
        weights = _fit_weights(levels, components, [count[-1] for count in counts])
        mixture = [np.array(weights, np.float32) @ np.array(level) for level in zip(*components, strict=True)]
        return _prune_levels(levels, mixture, pooled_counts, prune or [0]), weights

    levels, counts = count_ngrams(
        [np.concatenate(streams)] if streams[1:] else streams, vocabulary_size, order
    )
    pooled_counts, weights = [count[0] for count in counts], [0.0] * len(streams) + [1.0]
    probabilities, backoffs = zip(*smooth_counts(levels, pooled_counts), strict=True)
    if any(prune):
        return _prune_levels(levels, list(probabilities), pooled_counts, prune), weights
    return _make_scored_levels(levels, probabilities, backoffs[1:]), weights


def _fit_weights(
    levels: list[TrieLevel], components: list[list[Probabilities]], dev_counts: list[CountArray]
) -> list[float]:
    """Return the linear interpolation weights that maximize the dev likelihood, by EM."""
    likelihood_blocks, count_blocks = [], []
    for depth, level in enumerate(levels):
        # Each dev token is scored by the longest n-gram that ends with it.
        level_counts = dev_counts[depth].astype(np.float64)
        if depth + 1 < len(levels):
            level_counts -= np.bincount(levels[depth + 1].suffix, dev_counts[depth + 1], len(level))
        rows = np.flatnonzero((level_counts > 0) & (level.token != UNKNOWN) & (level.token != START))
        likelihood_blocks.append(np.array([component[depth][rows] for component in components], np.float64))
        count_blocks.append(level_counts[rows])
    likelihoods, counts = np.concatenate(likelihood_blocks, axis=1), np.concatenate(count_blocks)
    weights = np.full(len(components), 1 / len(components))
    for _ in range(EM_ITERATIONS):
        weights = weights * (likelihoods @ (counts / (weights @ likelihoods))) + PRIOR_TOKEN_COUNT
        weights /= weights.sum()
    return weights.tolist()


def _prune_levels(
    levels: list[TrieLevel],
    probabilities: list[Probabilities],
    counts: list[CountArray],
    prune: Sequence[int],
) -> list[ScoredLevel]:
    """Drop the n-grams at or below their count threshold, and renormalize the back-off weights."""
    backoffs = []
    new_rows = levels[0].token
    for depth in range(1, len(levels)):
        # Thresholds are nondecreasing, so the prefix and the suffix of a retained n-gram are retained.
        mask = counts[depth] > max(prune[:depth])
        level, lower_probabilities = levels[depth], probabilities[depth - 1]
        level = TrieLevel(level.token[mask], new_rows[level.parent[mask]], new_rows[level.suffix[mask]])
        levels[depth], probabilities[depth] = level, probabilities[depth][mask]
        new_rows = np.cumsum(mask, dtype=np.int32) - 1
        residual_mass, lower_residual_mass = (
            np.maximum(
                1 - np.bincount(level.parent, mass, len(lower_probabilities)), np.finfo(np.float32).eps
            )
            for mass in (probabilities[depth], lower_probabilities[level.suffix])
        )
        backoffs.append((residual_mass / lower_residual_mass).astype(np.float32))
    return _make_scored_levels(levels, probabilities, backoffs)


def _make_scored_levels(
    levels: list[TrieLevel], probabilities: Sequence[Probabilities], backoffs: Sequence[Probabilities]
) -> list[ScoredLevel]:
    """Convert `probabilities` and `backoffs` to logarithms in place, and attach them to `levels`."""
    # START is only a context and is never predicted.
    probabilities[0][START] = 1
    log_backoffs = [np.log(backoff, out=backoff) for backoff in backoffs]
    log_backoffs.append(np.zeros(len(levels[-1]), np.float32))
    return [
        ScoredLevel(level.token, level.parent, level.suffix, np.log(probability, out=probability), backoff)
        for level, probability, backoff in zip(levels, probabilities, log_backoffs, strict=True)
    ]
