"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), with the conventions of KenLM's `lmplz`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point
from fewhours.lm.counting import CountArray, count_values
from fewhours.lm.trie import TrieLevel
from fewhours.lm.vocabulary import START

Probabilities = NDArray[np.float32]

# For counts of 0, 1, 2 and 3 or more, if the text is too small or too regular to estimate discounts.
FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


def smooth_counts(
    levels: list[TrieLevel], counts: list[CountArray]
) -> Iterator[tuple[Probabilities, Probabilities]]:
    """Yield each level's probabilities, with the back-off weights of the next lower level.

    A row with count zero gets its backed-off probability, so several texts can use the same levels.
    """
    lower_probabilities = np.array([1 / (len(levels[0]) - 1)], np.float32)
    for depth, level in enumerate(levels):
        adjusted_counts = counts[depth]
        if depth + 1 < len(levels):
            # Lower orders use continuation counts. An n-gram that begins with START has no preceding
            # token, so it keeps its raw count.
            suffix_rows = levels[depth + 1].suffix[counts[depth + 1] > 0]
            continuation_counts = count_values(suffix_rows, len(level))
            adjusted_counts = np.where(continuation_counts > 0, continuation_counts, adjusted_counts)
        if depth == 0:
            adjusted_counts = np.where(level.token == START, 0, adjusted_counts)
        discounts = _estimate_discounts(adjusted_counts)
        probabilities = np.empty(len(level), np.float32)
        backoffs = np.ones(len(lower_probabilities), np.float32)
        _interpolate_level(
            level.parent,
            level.suffix,
            adjusted_counts,
            discounts,
            lower_probabilities,
            probabilities,
            backoffs,
        )
        yield probabilities, backoffs
        lower_probabilities = probabilities


def _estimate_discounts(counts: CountArray) -> NDArray[np.float64]:
    """Return the discounts for counts of 0, 1, 2 and 3 or more, in Chen and Goodman's notation."""
    n1, n2, n3, n4 = (np.count_nonzero(counts == count) for count in (1, 2, 3, 4))
    if n1 and n2 and n3:
        y = n1 / (n1 + 2 * n2)
        discounts = [1 - 2 * y * n2 / n1, 2 - 3 * y * n3 / n2, 3 - 4 * y * n4 / n3]
        if min(discounts) > 0:
            return np.array([0, *discounts])
    return np.array(FALLBACK_DISCOUNTS)


@compile_entry_point
def _interpolate_level(
    parent: NDArray[np.int32],
    suffix: NDArray[np.int32],
    counts: CountArray,
    discounts: NDArray[np.float64],
    lower_probabilities: Probabilities,
    probabilities: Probabilities,
    backoffs: Probabilities,
) -> None:
    """Compute p(w | h) = (count(h w) - discount) / count(h) + backoff(h) p(w | h[1:])."""
    start = 0
    while start < len(parent):
        end, total_count, total_discount = start, 0.0, 0.0
        while end < len(parent) and parent[end] == parent[start]:
            total_count += counts[end]
            total_discount += discounts[counts[end] if counts[end] < 3 else 3]
            end += 1
        if total_count == 0:
            total_count = total_discount = 1.0
        backoffs[parent[start]] = total_discount / total_count
        for row in range(start, end):
            discounted_count = counts[row] - discounts[counts[row] if counts[row] < 3 else 3]
            backoff_count = total_discount * lower_probabilities[suffix[row]]
            probabilities[row] = (discounted_count + backoff_count) / total_count
        start = end
