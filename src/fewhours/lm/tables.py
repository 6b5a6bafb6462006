"""One interface, for Python and compiled code, to n-grams stored in a trie or in a KenLM file."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point, compile_inline, to_int64
from fewhours.lm.kenlm import EMPTY_PROBING_TABLES, ProbingTables, advance_probing_state
from fewhours.lm.trie import COLUMN_DTYPE, ROOT_STATE, ScoredLevel, Trie, advance_trie_state, pack_trie
from fewhours.lm.vocabulary import END, SPECIAL_TOKENS, START, Vocabulary

EMPTY_TRIE = Trie(np.frombuffer(b"", np.uint32), np.frombuffer(b"", COLUMN_DTYPE))


class NgramTables(NamedTuple):
    """Exactly one of `trie` and `probing` is non-empty. `start` and `end` are the ids of <s> and </s>."""

    trie: Trie
    probing: ProbingTables = EMPTY_PROBING_TABLES
    start: int = START
    end: int = END


@dataclass(frozen=True, eq=False)
class NgramModel:
    """A back-off model over words, subwords or characters. `sizes` is the n-gram count of each order."""

    vocabulary: Vocabulary
    tables: NgramTables
    sizes: list[int]

    @classmethod
    def from_levels(cls, tokens: list[str], levels: list[ScoredLevel], *, index_children: bool) -> Self:
        trie = pack_trie(levels, index_children=index_children)
        return cls(Vocabulary.from_tokens(tokens), NgramTables(trie), trie.sizes)

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[np.uint8]], name: str) -> Self:
        """Invert `to_arrays`. Raise ValueError if compiled code could read outside the arrays."""
        trie = Trie(arrays[f"{name}.bits"].view(np.uint32), arrays[f"{name}.columns"].view(COLUMN_DTYPE))
        table = arrays[f"{name}.table"].view(np.uint64)
        if not trie.is_valid() or len(table).bit_count() != 1 or not 0 < trie.sizes[0] < len(table):
            raise ValueError(name)
        return cls(Vocabulary(arrays[f"{name}.tokens"], table), NgramTables(trie), trie.sizes)

    def to_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        return {
            f"{name}.columns": self.tables.trie.columns,
            f"{name}.bits": self.tables.trie.bits,
            f"{name}.tokens": self.vocabulary.encoded_tokens,
            f"{name}.table": self.vocabulary.table,
        }

    def compute_log_probs(self, token_ids: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return each token's natural log probability, given the tokens since the last <s>."""
        log_probs = np.empty(len(token_ids))
        _score_tokens(self.tables, token_ids, True, log_probs)
        return log_probs

    def compute_unigram_probabilities(self) -> dict[str, float]:
        """Return the unigram probability of each token except the special tokens."""
        tokens = self.vocabulary.tokens[: self.sizes[0]]
        log_probs = np.empty(len(tokens))
        _score_tokens(self.tables, np.arange(len(tokens), dtype=np.int32), False, log_probs)
        pairs = zip(tokens, np.exp(np.minimum(log_probs, 0)).tolist(), strict=True)
        return {token: probability for token, probability in pairs if token not in SPECIAL_TOKENS}

    def compute_state(self, token_ids: list[int]) -> int:
        """Return the trie state after `token_ids`."""
        return _score_tokens(self.tables, np.array(token_ids, np.int32), True, np.empty(len(token_ids)))


@compile_inline
def advance_state(tables: NgramTables, state_low: int, state_high: int, token: int) -> tuple[float, int, int]:
    """Return the natural log probability of `token` in the given state, and both halves of the next state."""
    if len(tables.probing.starts):
        return advance_probing_state(tables.probing, state_low, state_high, token)
    log_prob, state = advance_trie_state(tables.trie, state_low, token)
    return log_prob, state, 0


@compile_entry_point
def _score_tokens(
    tables: NgramTables, token_ids: NDArray[np.int32], use_context: bool, log_probs: NDArray[np.float64]
) -> int:
    state_low, state_high = to_int64(ROOT_STATE), to_int64(ROOT_STATE)
    for index in range(len(token_ids)):
        token = to_int64(token_ids[index])
        if token == tables.start or not use_context:
            state_low, state_high = to_int64(ROOT_STATE), to_int64(ROOT_STATE)
        log_probs[index], state_low, state_high = advance_state(tables, state_low, state_high, token)
    return state_low
