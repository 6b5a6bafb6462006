"""Counting every n-gram of several token streams.

The positions of the n-grams of one order are kept sorted by n-gram. Shifting each position one token to the
left, and sorting stably by that token, sorts the next order: one counting sort per order, no comparisons.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point
from fewhours.lm.trie import TrieLevel
from fewhours.lm.vocabulary import END

CountArray = NDArray[np.int32]


def count_ngrams(
    streams: list[NDArray[np.int32]], vocabulary_size: int, order: int
) -> tuple[list[TrieLevel], list[CountArray]]:
    """Return the trie levels from the unigrams up, and each level's counts with shape (streams, rows).

    A stream is a concatenation of sentences, each between START and END.
    """
    tokens = np.concatenate(streams) if len(streams) > 1 else streams[0]
    stream_bounds = np.cumsum([0, *map(len, streams)])
    counts = [np.array([count_values(stream, vocabulary_size) for stream in streams])]
    bucket_starts = np.concatenate([[0], np.cumsum(counts[0].sum(0))]).astype(np.int32)
    positions, shifted = np.empty(len(tokens), np.int32), np.empty((len(tokens), 2), np.int32)
    _sort_positions(tokens, bucket_starts.copy(), positions)
    # Tokens are accessed randomly, so a narrower type causes fewer CPU cache misses.
    tokens = tokens.astype(np.uint8) if vocabulary_size <= 256 else tokens
    previous_tokens = np.empty_like(tokens)

    root_rows = np.zeros(vocabulary_size, np.int32)
    levels = [TrieLevel(np.arange(vocabulary_size, dtype=np.int32), root_rows, root_rows)]
    bounds = bucket_starts
    for _ in range(1, order):
        bucket_ends = bucket_starts.copy()
        _shift_left(tokens, positions, bounds, previous_tokens, bucket_ends, shifted)
        # Allocated for the worst case: pages that are never written use no memory.
        token, parent, suffix, next_bounds = (np.empty(bounds[-1] + 1, np.int32) for _ in range(4))
        inputs = shifted, bucket_starts, bucket_ends, levels[-1].token, levels[-1].parent, bounds
        row_count = _group_positions(*inputs, positions, token, parent, suffix, next_bounds)
        bounds = next_bounds[: row_count + 1]
        levels.append(TrieLevel(token[:row_count], parent[:row_count], suffix[:row_count]))
        counts.append(_count_by_stream(positions[: bounds[-1]], bounds, stream_bounds))
    return levels, counts


def count_values(values: NDArray[np.int32], size: int) -> CountArray:
    """Return `np.bincount(values, minlength=size)`, without its 64-bit copy of `values`."""
    counts = np.zeros(size, np.int32)
    _increment_counts(values, counts)
    return counts


def _count_by_stream(
    positions: NDArray[np.int32], bounds: NDArray[np.int32], stream_bounds: NDArray[np.int64]
) -> CountArray:
    if len(stream_bounds) == 2:
        return np.diff(bounds)[None]
    masks = ((positions >= start) & (positions < end) for start, end in pairwise(stream_bounds.tolist()))
    return np.array([np.add.reduceat(mask, bounds[:-1], dtype=np.int32) for mask in masks])


@compile_entry_point
def _increment_counts(values: NDArray[np.int32], counts: CountArray) -> None:
    for value in values:
        counts[value] += 1


@compile_entry_point
def _sort_positions(
    tokens: NDArray[np.int32], bucket_ends: NDArray[np.int32], positions: NDArray[np.int32]
) -> None:
    for position in range(len(tokens)):
        positions[bucket_ends[tokens[position]]] = position
        bucket_ends[tokens[position]] += 1


@compile_entry_point
def _shift_left(
    tokens: NDArray[np.integer],
    positions: NDArray[np.int32],
    bounds: NDArray[np.int32],
    previous_tokens: NDArray[np.integer],
    bucket_ends: NDArray[np.int32],
    shifted: NDArray[np.int32],
) -> None:
    """Append (position - 1, the position's row) to the bucket in `shifted` of the token at position - 1."""
    # A separate loop lets the CPU overlap these random reads.
    for index in range(bounds[-1]):
        previous_tokens[index] = tokens[positions[index] - 1]
    for row in range(len(bounds) - 1):
        for index in range(bounds[row], bounds[row + 1]):
            token = previous_tokens[index]
            if token != END:
                slot = bucket_ends[token]
                shifted[slot, 0], shifted[slot, 1] = positions[index] - 1, row
                bucket_ends[token] = slot + 1


@compile_entry_point
def _group_positions(
    shifted: NDArray[np.int32],
    bucket_starts: NDArray[np.int32],
    bucket_ends: NDArray[np.int32],
    lower_token: NDArray[np.int32],
    lower_parent: NDArray[np.int32],
    lower_bounds: NDArray[np.int32],
    positions: NDArray[np.int32],
    token: NDArray[np.int32],
    parent: NDArray[np.int32],
    suffix: NDArray[np.int32],
    bounds: NDArray[np.int32],
) -> int:
    """Write one row per run of `shifted` with equal first token and suffix; return the row count."""
    row_count, position_count, context = 0, 0, -1
    for first_token in range(len(bucket_starts) - 1):
        first_row, previous_suffix = row_count, -1
        for slot in range(bucket_starts[first_token], bucket_ends[first_token]):
            suffix[row_count], bounds[row_count] = shifted[slot, 1], position_count
            row_count += shifted[slot, 1] != previous_suffix
            positions[position_count], previous_suffix = shifted[slot, 0], shifted[slot, 1]
            position_count += 1
        for row in range(first_row, row_count):
            token[row], parent[row] = lower_token[suffix[row]], lower_parent[suffix[row]]
        # Here `parent` holds each n-gram's infix, and a new infix implies the next context. Contexts are
        # sorted, and each lower-order n-gram is one unless it ends a sentence or has count zero.
        infix = -1
        for row in range(first_row, row_count):
            if parent[row] != infix:
                infix = parent[row]
                context += 1
                while lower_token[context] == END or lower_bounds[context] == lower_bounds[context + 1]:
                    context += 1
            parent[row] = context
    bounds[row_count] = position_count
    return row_count
