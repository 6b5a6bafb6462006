"""The neural language model's term of a prefix's score, and the cache of its LSTM states.

An LSTM step costs about 100 times an n-gram lookup. A prefix therefore holds the state before its last
token, and the step is taken only if the prefix is extended, which most never are.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.scorer import SPACE_SYMBOL, Prefix, Scorer
from fewhours.lm.compiled import compile_inline, compile_internal, to_int64
from fewhours.lm.neural import LstmWeights, advance_lstm_state
from fewhours.lm.trie import ROOT_STATE, advance_trie_state
from fewhours.lm.vocabulary import EMPTY_HASH

# The zero state, which every text starts from.
ROOT_ROW = 0
NO_ROW = -1
# Enough for all trials of a tuning round on one clip. Unwritten pages use no memory.
CACHE_BYTES = 2**25


class StateCache(NamedTuple):
    """A trie of LSTM states: `children[row, token]` is the row of the state after `token`, or `NO_ROW`.

    States do not depend on the decoder's weights, so successive searches in one thread can share a cache.
    """

    states: NDArray[np.float32]
    children: NDArray[np.int32]
    row_count: NDArray[np.int64]
    """One element: the number of rows in use."""
    gates: NDArray[np.float32]
    max_row_count: int
    """Above this, a frame starts with a compaction. The other rows suffice for a frame and a clip's end."""

    @classmethod
    def allocate(cls, lstm: LstmWeights, width: int, max_symbols: int, max_labels: int) -> Self:
        """Return a cache for `width` prefixes, each extended by `max_labels` labels of `max_symbols`."""
        token_count, gate_count = lstm.token_gates.shape
        max_row_count = spare_row_count = 0
        if token_count:
            max_row_count = width + CACHE_BYTES // (4 * (lstm.state_size + token_count))
            spare_row_count = width * (3 + max_labels * (max_symbols - 1)) + 2
        capacity = 1 + max_row_count + spare_row_count
        states = np.empty((capacity, lstm.state_size), np.float32)
        children = np.empty((capacity, token_count), np.int32)
        states[ROOT_ROW], children[ROOT_ROW] = 0, NO_ROW
        return cls(states, children, np.ones(1, np.int64), np.empty(gate_count, np.float32), max_row_count)


@compile_inline
def initialize_neural_state(scorer: Scorer, prefix: Prefix) -> None:
    """A text starts as after a space: the model is trained on running text, with no sentence boundaries."""
    prefix.neural_row, prefix.neural_token = ROOT_ROW, scorer.character_ids[SPACE_SYMBOL]
    prefix.baseline_state = advance_trie_state(
        scorer.baseline_lm, to_int64(ROOT_STATE), scorer.character_ids[SPACE_SYMBOL]
    )[1]


@compile_inline
def add_neural_score(scorer: Scorer, cache: StateCache, prefix: Prefix, symbol: int) -> None:
    """Score a character or a space. Call it before `append_symbol`."""
    if symbol == SPACE_SYMBOL and prefix.word == EMPTY_HASH:
        return
    row = to_int64(cache.children[prefix.neural_row, prefix.neural_token])
    if row == NO_ROW:
        row = _add_state(scorer.lstm, cache, to_int64(prefix.neural_row), to_int64(prefix.neural_token))
    token = scorer.character_ids[symbol]
    baseline_log_prob, prefix.baseline_state = advance_trie_state(
        scorer.baseline_lm, prefix.baseline_state, token
    )
    log_prob = cache.states[row, 2 * len(scorer.lstm.recurrent) + token]
    prefix.fusion_score += scorer.neural_weight * (log_prob - baseline_log_prob)
    prefix.neural_row, prefix.neural_token = row, token


@compile_internal
def _add_state(lstm: LstmWeights, cache: StateCache, parent_row: int, token: int) -> int:
    row = to_int64(cache.row_count[0])
    cache.row_count[0] += 1
    cache.children[parent_row, token] = row
    _clear_children(cache, row)
    advance_lstm_state(lstm, cache.states[parent_row], token, cache.gates, cache.states[row])
    return row


@compile_inline
def _clear_children(cache: StateCache, row: int) -> None:
    for token in range(cache.children.shape[1]):
        cache.children[row, token] = NO_ROW


@compile_internal
def compact_states(cache: StateCache, prefixes: NDArray[np.void]) -> None:
    """Keep only the root and the states of `prefixes`, and move those to the first rows."""
    # The trie is discarded, so its first column can hold each row's mark, and then its new index.
    new_rows = cache.children[:, 0]
    for row in range(cache.row_count[0]):
        new_rows[row] = NO_ROW
    new_rows[ROOT_ROW] = ROOT_ROW
    for slot in range(len(prefixes)):
        new_rows[prefixes[slot].neural_row] = ROOT_ROW
    kept_count = 0
    for row in range(cache.row_count[0]):
        if new_rows[row] != NO_ROW:
            for column in range(cache.states.shape[1]):
                cache.states[kept_count, column] = cache.states[row, column]
            new_rows[row] = kept_count
            kept_count += 1
    for slot in range(len(prefixes)):
        prefixes[slot].neural_row = new_rows[prefixes[slot].neural_row]
    for row in range(kept_count):
        _clear_children(cache, row)
    cache.row_count[0] = kept_count
