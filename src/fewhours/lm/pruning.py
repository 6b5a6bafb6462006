"""Pruning an estimated model to a file size, without its training text.

An n-gram's value is its weighted difference (Seymore and Rosenfeld, 1996): its probability, times the log
ratio of its conditional probability to the one that backing off would give. The n-grams with the lowest
value per byte are dropped, from the token model and the character model alike.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.model import LanguageModel
from fewhours.lm.tables import NgramModel
from fewhours.lm.trie import FIELD_COUNT, ScoredLevel, unpack_trie
from fewhours.lm.vocabulary import END, SPECIAL_TOKENS, START, UNKNOWN

# The assumed loss, in nats, when a word is scored by the character model instead of its unigram.
OOV_LOSS = 2.0
MIN_OOV_RATE = 0.01
# A vocabulary's hash table has 2 to 4 slots of 16 bytes per token.
TABLE_BYTES_PER_TOKEN = 48
# The allowance for the file's metadata and padding.
HEADER_BYTES = 2048
THRESHOLDS = np.geomspace(1e-16, 1e2, 512)


def prune_lm(lm: LanguageModel, max_bytes: int) -> LanguageModel:
    """Return `lm` with a file of at most about `max_bytes`, or with only its mandatory tokens if none fit."""
    if _count_bytes(lm) <= max_bytes:
        return lm
    lm.check_convertible()
    # The neural model cannot be pruned, and must leave most of the space to the n-grams.
    if (
        lm.neural_model
        and 2 * sum(array.nbytes for array in lm.neural_model.to_arrays().values()) > max_bytes
    ):
        return prune_lm(replace(lm, neural_model=None), max_bytes)
    pruners = [_NgramPruner(lm.ngrams, 1.0, lm.unit == "word", index_children=lm.unit == "char")]
    if lm.text_character_model:
        # The character model scores only OOV words, but once per character.
        word_length = sum(
            len(word) * mass for word, mass in lm.ngrams.compute_unigram_probabilities().items()
        )
        weight = max(lm.singleton_rate, MIN_OOV_RATE) * (word_length + 1)
        pruners.append(_NgramPruner(lm.text_character_model, weight, False, index_children=True))

    def prune_at(token_threshold: float, ngram_threshold: float) -> LanguageModel:
        (ngrams, dropped_mass), *character_results = (
            pruner.prune(token_threshold, ngram_threshold) for pruner in pruners
        )
        return replace(
            lm,
            ngrams=ngrams,
            text_character_model=character_results[0][0] if character_results else None,
            text_singleton_rate=min(lm.singleton_rate + dropped_mass, 1.0),
        )

    # The vocabulary's hash table grows by doubling, which can leave space that more n-grams then fill.
    token_threshold = _find_threshold(lambda threshold: prune_at(threshold, threshold), max_bytes)
    return prune_at(token_threshold, _find_threshold(partial(prune_at, token_threshold), max_bytes))


def _find_threshold(prune_at: Callable[[float], LanguageModel], max_bytes: int) -> float:
    """Return the lowest of `THRESHOLDS` whose model fits in `max_bytes`, or else the highest."""

    def fits_size(threshold: float) -> bool:
        return _count_bytes(prune_at(threshold)) <= max_bytes

    return THRESHOLDS[bisect_left(THRESHOLDS, True, hi=len(THRESHOLDS) - 1, key=fits_size)]


def _count_bytes(lm: LanguageModel) -> int:
    return HEADER_BYTES + sum(array.nbytes for array in lm.to_arrays().values())


class _NgramPruner:
    def __init__(
        self, model: NgramModel, weight: float, prunes_vocabulary: bool, *, index_children: bool
    ) -> None:
        trie = model.tables.trie
        self.tokens, self.index_children = model.vocabulary.tokens, index_children
        self.levels = list(unpack_trie(trie))
        self.row_bytes = trie.columns["stride"][FIELD_COUNT::FIELD_COUNT] / 8
        self.token_bytes = np.array([len(token.encode()) + 1 for token in self.tokens])
        self.values = self._compute_values(weight, prunes_vocabulary)

    def _compute_values(self, weight: float, prunes_vocabulary: bool) -> list[NDArray[np.float64]]:
        """Return each row's value per byte, which is at least that of every row that refers to it."""
        levels = self.levels
        joint_log_probs = levels[0].log_prob.astype(np.float64)
        # <s> is never predicted, and is as frequent as </s>.
        joint_log_probs[START] = joint_log_probs[END]
        values = [OOV_LOSS * np.exp(joint_log_probs) / (self.token_bytes + TABLE_BYTES_PER_TOKEN)]
        values[0][: len(SPECIAL_TOKENS) if prunes_vocabulary else None] = np.inf
        for lower, level, row_bytes in zip(levels, levels[1:], self.row_bytes[1:], strict=False):
            joint_log_probs = joint_log_probs[level.parent] + level.log_prob
            log_ratios = level.log_prob - lower.backoff[level.parent] - lower.log_prob[level.suffix]
            values.append(weight * np.exp(joint_log_probs) * np.abs(log_ratios) / max(row_bytes, 1))
        for depth in range(len(levels) - 1, 0, -1):
            for rows in (levels[depth].parent, levels[depth].suffix):
                np.maximum.at(values[depth - 1], rows, values[depth])
        return values

    def prune(self, token_threshold: float, ngram_threshold: float) -> tuple[NgramModel, float]:
        """Return the pruned model, and the unigram probability that moved to `<unk>`."""
        is_kept_token = self.values[0] >= token_threshold
        new_tokens, new_rows = np.cumsum(is_kept_token, dtype=np.int32) - 1, np.zeros(1, np.int32)
        levels, mask = list[ScoredLevel](), np.ones(1, bool)
        for level, values in zip(self.levels, self.values, strict=True):
            threshold = ngram_threshold if levels else token_threshold
            mask = (values >= threshold) & mask[level.parent] & mask[level.suffix]
            if not mask.any():
                break
            links = new_tokens[level.token[mask]], new_rows[level.parent[mask]], new_rows[level.suffix[mask]]
            levels.append(ScoredLevel(*links, level.log_prob[mask], np.zeros(mask.sum(), np.float32)))
            new_rows = np.cumsum(mask, dtype=np.int32) - 1
        dropped_mass = float(np.exp(self.levels[0].log_prob[~is_kept_token], dtype=np.float64).sum())
        levels[0].log_prob[UNKNOWN] = np.log(np.exp(float(levels[0].log_prob[UNKNOWN])) + dropped_mass)
        for lower, level in pairwise(levels):
            explicit_mass, lower_mass = (
                np.bincount(level.parent, np.exp(log_probs, dtype=np.float64), len(lower))
                for log_probs in (level.log_prob, lower.log_prob[level.suffix])
            )
            # The floor is the resolution of the stored probabilities.
            lower.backoff[:] = np.log((1 - explicit_mass).clip(1e-5) / (1 - lower_mass).clip(1e-5))
        tokens = [token for token, is_kept in zip(self.tokens, is_kept_token, strict=True) if is_kept]
        return NgramModel.from_levels(tokens, levels, index_children=self.index_children), dropped_mass
