"""Character alignment of a reference with a hypothesis, where either may lack long spans of the other.

Edit distance has no preference for contiguous matches, and scatters a sentence over speech that the reference
omits. Here unrelated characters score below zero, and a gap of any length has a constant penalty.
"""

from bisect import bisect_left
from collections import defaultdict

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fewhours.errors import UserError

IntArray = NDArray[np.int64]

# A span has a positive score if more than 40% of its characters match.
MATCH_SCORE, ERROR_SCORE = 3, -2
# Penalties for opening or closing a gap, by its position in the reference.
INSIDE_WORD_PENALTY, WORD_BOUNDARY_PENALTY, SENTENCE_BOUNDARY_PENALTY = 14, 7, 1
_MIN_SCORE = -(1 << 40)

# A larger table is filled only in a band around a chain of exact matches (anchors).
MAX_UNBANDED_CELLS = 20_000_000
MAX_CELLS = 400_000_000
ANCHOR_LENGTH = 6
MAX_ANCHOR_PAIRS = 1_000_000
BAND_RADIUS = 150


def align_characters(reference: str, gap_penalties: IntArray, hypothesis: str) -> IntArray:
    """Return, for each character of `reference`, the index of its aligned `hypothesis` character, or -1.

    `gap_penalties` has `len(reference) + 1` entries, one for each character boundary.
    """
    band_starts, band_ends = _compute_band(reference, hypothesis)
    row_offsets = np.concatenate([[0], np.cumsum(band_ends - band_starts)])
    if row_offsets[-1] > MAX_CELLS:
        raise UserError(
            "Too little of the text matches the recognized speech to align a recording of this duration. "
            "Check that the text, the recording and the model's language correspond.",
            code="alignment_too_large",
            parameter="text",
        )
    reference_codes, hypothesis_codes = (
        np.frombuffer(text.encode("utf-32-le"), np.uint32) for text in (reference, hypothesis)
    )
    return _find_best_path(
        reference_codes, hypothesis_codes, gap_penalties, band_starts, band_ends, row_offsets
    )


def _compute_band(reference: str, hypothesis: str) -> tuple[IntArray, IntArray]:
    """Return, for each row of the table, the start and the exclusive end of the permitted columns."""
    rows = np.arange(len(reference) + 1)
    is_banded = len(reference) * len(hypothesis) > MAX_UNBANDED_CELLS
    anchors = _find_anchors(reference, hypothesis) if is_banded else []
    anchor_rows, anchor_columns = np.array([(0, 0), *anchors, (len(reference), len(hypothesis))]).T
    previous = np.maximum(np.searchsorted(anchor_rows, rows - BAND_RADIUS, "left") - 1, 0)
    following = np.minimum(np.searchsorted(anchor_rows, rows + BAND_RADIUS, "right"), len(anchor_rows) - 1)
    band_starts = np.maximum(anchor_columns[previous] - BAND_RADIUS, 0)
    return band_starts, np.minimum(anchor_columns[following] + BAND_RADIUS, len(hypothesis)) + 1


def _find_anchors(reference: str, hypothesis: str) -> list[tuple[int, int]]:
    """Return the longest increasing sequence of index pairs at which both texts have the same n-gram."""
    occurrences: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for text_index, text in enumerate((reference, hypothesis)):
        for index in range(len(text) - ANCHOR_LENGTH + 1):
            occurrences[text[index : index + ANCHOR_LENGTH]][text_index].append(index)
    pairs: list[tuple[int, int]] = []
    for rows, columns in sorted(occurrences.values(), key=lambda indices: len(indices[0]) * len(indices[1])):
        if len(pairs) + len(rows) * len(columns) > MAX_ANCHOR_PAIRS:
            break
        pairs += [(row, -column) for row in rows for column in columns]
    pairs.sort()

    # Longest increasing subsequence. Columns descend within a row, so that no row is used twice.
    tail_columns: list[int] = []
    tail_indices: list[int] = []
    predecessors = []
    for index, (_, negated_column) in enumerate(pairs):
        length = bisect_left(tail_columns, -negated_column)
        predecessors.append(tail_indices[length - 1] if length else -1)
        tail_columns[length : length + 1], tail_indices[length : length + 1] = [-negated_column], [index]
    anchors, index = [], tail_indices[-1] if tail_indices else -1
    while index >= 0:
        anchors.append((pairs[index][0], -pairs[index][1]))
        index = predecessors[index]
    return anchors[::-1]


# A backpointer holds one of five moves, and a bit for each type of gap that was extended.
_DIAGONAL, _DELETION, _INSERTION, _CLOSE_REFERENCE_GAP, _CLOSE_HYPOTHESIS_GAP = range(5)
_MOVE_MASK, _REFERENCE_GAP_EXTENDED, _HYPOTHESIS_GAP_EXTENDED = 7, 8, 16


@njit(cache=True, nogil=True)
def _find_best_path(
    reference: NDArray[np.uint32],
    hypothesis: NDArray[np.uint32],
    gap_penalties: IntArray,
    band_starts: IntArray,
    band_ends: IntArray,
    row_offsets: IntArray,
) -> IntArray:
    backpointers = np.zeros(row_offsets[-1], np.uint8)
    # The previous row's best scores, and those of its paths that are inside a gap over the reference.
    scores = np.full(len(hypothesis) + 1, _MIN_SCORE)
    reference_gap_scores = np.full(len(hypothesis) + 1, _MIN_SCORE)
    for i in range(len(reference) + 1):
        diagonal = scores[band_starts[i] - 1] if i and band_starts[i] > band_starts[i - 1] else _MIN_SCORE
        left = hypothesis_gap_score = _MIN_SCORE
        for j in range(band_starts[i], band_ends[i]):
            above, extension_bits = scores[j], 0
            if i and above - gap_penalties[i - 1] > reference_gap_scores[j]:
                reference_gap_scores[j] = above - gap_penalties[i - 1]
            else:
                extension_bits |= _REFERENCE_GAP_EXTENDED
            if left - gap_penalties[i] > hypothesis_gap_score:
                hypothesis_gap_score = left - gap_penalties[i]
            else:
                extension_bits |= _HYPOTHESIS_GAP_EXTENDED
            score, move = (0 if i == j == 0 else _MIN_SCORE), _DIAGONAL
            if i and j:
                score = diagonal + (MATCH_SCORE if reference[i - 1] == hypothesis[j - 1] else ERROR_SCORE)
            for candidate_score, candidate_move in (
                (above + ERROR_SCORE, _DELETION),
                (left + ERROR_SCORE, _INSERTION),
                (reference_gap_scores[j] - gap_penalties[i], _CLOSE_REFERENCE_GAP),
                (hypothesis_gap_score - gap_penalties[i], _CLOSE_HYPOTHESIS_GAP),
            ):
                if candidate_score > score:
                    score, move = candidate_score, candidate_move
            backpointers[row_offsets[i] + j - band_starts[i]] = move | extension_bits
            diagonal, scores[j], left = above, score, score

    aligned_indices = np.full(len(reference), -1)
    i, j, gap_move = len(reference), len(hypothesis), 0
    while i or j:
        backpointer = backpointers[row_offsets[i] + j - band_starts[i]]
        move = gap_move or backpointer & _MOVE_MASK
        if move == _DIAGONAL:
            aligned_indices[i - 1] = j - 1
        bit = _REFERENCE_GAP_EXTENDED if move == _CLOSE_REFERENCE_GAP else _HYPOTHESIS_GAP_EXTENDED
        gap_move = move if move >= _CLOSE_REFERENCE_GAP and backpointer & bit else 0
        if move != _INSERTION and move != _CLOSE_HYPOTHESIS_GAP:
            i -= 1
        if move != _DELETION and move != _CLOSE_REFERENCE_GAP:
            j -= 1
    return aligned_indices
