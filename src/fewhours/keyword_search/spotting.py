"""Compiled keyword spotting: a Viterbi search for one label sequence that may start and end at any frame.

A label's cost in a frame is its distance below the frame's most probable label. The cost of a match is thus
the log-likelihood ratio of the best path to the best path that contains the query.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point

COST_UNITS_PER_NAT = 8
# `start` and `end` are the frames of the first and the last character, both inclusive.
MATCH = np.dtype([("cost", "i4"), ("start", "i4"), ("end", "i4")])
_PRUNED = 1 << 20


class SparseFrames(NamedTuple):
    """The most probable labels of each frame and their costs, ascending, each with shape (frames, k).

    Every other label has the frame's last cost.
    """

    labels: NDArray[np.uint16]
    costs: NDArray[np.uint8]


def find_matches(
    frames: SparseFrames, label_ids: list[int], blank: int, space: int, max_cost: float
) -> NDArray[np.void]:
    """Return the matches of `label_ids` that cost at most `max_cost` nats; of overlapping ones, the best."""
    states = np.full(2 * len(label_ids) - 1, blank, np.int64)
    states[::2] = label_ids
    is_character = (states != blank) & (states != space)
    tokens = np.zeros(len(states), MATCH)
    matches = np.empty(len(frames.costs) // int(is_character.sum()) + 1, MATCH)
    max_units = round(max_cost * COST_UNITS_PER_NAT)
    return matches[: _run_viterbi(*frames, states, is_character, max_units, tokens, matches)].copy()


@compile_entry_point
def _run_viterbi(
    labels: NDArray[np.uint16],
    costs: NDArray[np.uint8],
    states: NDArray[np.int64],
    is_character: NDArray[np.bool_],
    max_cost: int,
    tokens: NDArray[np.void],
    matches: NDArray[np.void],
) -> int:
    """Write the matches and return their count. `tokens` holds the best partial match of each state."""
    for state in range(len(states)):
        tokens[state].cost = _PRUNED
    last_active_state, match_count, last_rank = -1, 0, labels.shape[1] - 1
    for frame in range(len(labels)):
        # Descending, so that each state reads its predecessors' tokens of the previous frame.
        first_state, last_active_state = min(last_active_state + 2, len(states) - 1), -1
        for state in range(first_state, -1, -1):
            token, label = tokens[state], states[state]
            if state == 0:
                token.cost, token.start = 0, -1
            elif tokens[state - 1].cost < token.cost:
                tokens[state] = tokens[state - 1]
            if state > 1 and label != states[state - 2] and tokens[state - 2].cost < token.cost:
                tokens[state] = tokens[state - 2]
            if token.cost == _PRUNED:
                continue
            rank = 0
            while rank < last_rank and labels[frame, rank] != label:
                rank += 1
            token.cost += costs[frame, rank]
            if token.cost > max_cost:
                token.cost = _PRUNED
                continue
            last_active_state = max(last_active_state, state)
            if is_character[state]:
                token.start, token.end = frame if token.start < 0 else token.start, frame
        if last_active_state == len(states) - 1:
            token = tokens[last_active_state]
            if match_count == 0 or token.start > matches[match_count - 1].end:
                matches[match_count] = token
                match_count += 1
            elif token.cost < matches[match_count - 1].cost:
                matches[match_count - 1] = token
    return match_count
