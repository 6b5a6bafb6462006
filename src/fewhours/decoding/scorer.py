"""Compiled incremental scoring of a text: language model, bonuses, hotwords and lexicon.

The character model scores each character when it is appended, so an incomplete word has a comparable score.
At the end of the word, that score is replaced by its interpolation with the n-gram probability.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.hotwords import Hotwords
from fewhours.lm.compiled import compile_inline
from fewhours.lm.neural import EMPTY_LSTM, LstmWeights
from fewhours.lm.tables import EMPTY_TRIE, NgramTables, advance_state
from fewhours.lm.trie import ROOT_STATE, Trie, advance_trie_state
from fewhours.lm.vocabulary import EMPTY_HASH, UNKNOWN, extend_hash, find_index

# The labels' characters are numbered after these three symbols.
SPACE_SYMBOL, START_SYMBOL, END_SYMBOL = range(3)
# The unit of the n-gram model.
NO_MODEL, CHARACTERS, SUBWORDS, WORDS = range(4)
# Finite, so that the search always has a result.
OUT_OF_LEXICON_SCORE = -300.0

PREFIX = np.dtype(
    [
        # The probabilities of alignments ending in a blank and in a label, times exp(fusion_score).
        ("blank", "f8"),
        ("non_blank", "f8"),
        ("text", "u8"),  # Running hashes of the text, its last word and its last token.
        ("word", "u8"),
        ("token", "u8"),
        ("character_state", "i8"),  # The states of the character and n-gram models.
        ("ngram_state", "i8"),
        ("extended_state", "i8"),
        ("fusion_score", "f8"),  # The sum of the terms added to the acoustic score.
        ("lm", "f8"),  # The log-probability of the complete words.
        ("character_log_prob", "f8"),  # The log-probability of the incomplete word by each model.
        ("token_log_prob", "f8"),
        ("baseline_state", "i8"),  # The neural model's state: see `neural_states`.
        ("neural_row", "i4"),
        ("neural_token", "i4"),
        ("hotword", "i4"),
        ("label", "i4"),
        ("emission", "i4"),
        ("has_new_emission", "i4"),
    ]
)
Prefix = Any


class Scorer(NamedTuple):
    """The scoring tables and weights, in a form that compiled code accepts.

    `code_points` and `character_ids` give each symbol's code point and its token in the character model.
    `relative_surprisals` gives its surprisal above the mean, in nats.
    """

    code_points: NDArray[np.int32]
    character_ids: NDArray[np.int64]
    relative_surprisals: NDArray[np.float64]
    unit: int
    character_lm: Trie
    initial_character_state: int
    has_cross_word_context: bool
    ngrams: NgramTables
    vocabulary: NDArray[np.uint64]
    hotwords: Hotwords
    lexicon: NDArray[np.uint64]
    lstm: LstmWeights = EMPTY_LSTM
    baseline_lm: Trie = EMPTY_TRIE
    neural_weight: float = 0.0
    lm_weight: float = 0.0
    word_bonus: float = 0.0
    character_bonus: float = 0.0
    character_lm_weight: float = 0.0
    rarity_bonus: float = 0.0
    hotword_bonus: float = 0.0
    blank_factor: float = 1.0


@compile_inline
def append_symbol(scorer: Scorer, prefix: Prefix, symbol: int) -> None:
    """Append `symbol` to `prefix`, and add its score to `prefix.fusion_score`."""
    if symbol == START_SYMBOL:
        prefix.word = prefix.token = EMPTY_HASH
        prefix.character_state = prefix.ngram_state = prefix.extended_state = ROOT_STATE
        prefix.fusion_score = prefix.lm = prefix.character_log_prob = prefix.token_log_prob = 0.0
        prefix.hotword = scorer.hotwords.transitions[0, SPACE_SYMBOL]
    elif symbol == SPACE_SYMBOL and prefix.word == EMPTY_HASH:
        return
    elif symbol == END_SYMBOL:
        prefix.fusion_score -= scorer.hotword_bonus * scorer.hotwords.partial_lengths[prefix.hotword]
    else:
        _add_bonuses(scorer, prefix, symbol)
    if scorer.unit != NO_MODEL:
        _add_lm_score(scorer, prefix, symbol)


@compile_inline
def _add_bonuses(scorer: Scorer, prefix: Prefix, symbol: int) -> None:
    """Add the hotword, lexicon, word and character terms."""
    hotwords, previous_state = scorer.hotwords, prefix.hotword
    prefix.hotword = next_state = hotwords.transitions[previous_state, symbol]
    prefix.fusion_score += scorer.hotword_bonus * (
        hotwords.matched_lengths[next_state]
        + hotwords.partial_lengths[next_state]
        - hotwords.partial_lengths[previous_state]
    )
    prefix.word = extend_hash(prefix.word, scorer.code_points[symbol])
    if len(scorer.lexicon) and find_index(scorer.lexicon, prefix.word) < 0:
        prefix.fusion_score += OUT_OF_LEXICON_SCORE
    if symbol == SPACE_SYMBOL:
        prefix.word = EMPTY_HASH
        prefix.fusion_score += scorer.word_bonus
    else:
        prefix.fusion_score += (
            scorer.character_bonus + scorer.rarity_bonus * scorer.relative_surprisals[symbol]
        )


@compile_inline
def _add_lm_score(scorer: Scorer, prefix: Prefix, symbol: int) -> None:
    previous_log_prob = prefix.character_log_prob
    log_prob, prefix.character_state = advance_trie_state(
        scorer.character_lm, prefix.character_state, scorer.character_ids[symbol]
    )
    prefix.character_log_prob += log_prob
    if scorer.unit == WORDS and symbol > END_SYMBOL:
        prefix.token = prefix.word
    elif scorer.unit == SUBWORDS and (symbol == SPACE_SYMBOL or symbol > END_SYMBOL):
        _extend_subword(scorer, prefix, symbol)
    if symbol > END_SYMBOL:
        prefix.fusion_score += scorer.lm_weight * log_prob
        return

    word_log_prob = prefix.character_log_prob
    if scorer.unit != CHARACTERS:
        marker = scorer.ngrams.start if symbol == START_SYMBOL else scorer.ngrams.end
        is_in_vocabulary = _end_token(
            scorer, prefix, find_index(scorer.vocabulary, prefix.token) if symbol == SPACE_SYMBOL else marker
        )
        word_log_prob = _interpolate(
            prefix.token_log_prob, prefix.character_log_prob, scorer.character_lm_weight, is_in_vocabulary
        )
    if symbol != START_SYMBOL:
        prefix.lm += word_log_prob
        prefix.fusion_score += scorer.lm_weight * (word_log_prob - previous_log_prob)
    prefix.character_log_prob = prefix.token_log_prob = 0.0
    if symbol == START_SYMBOL or not scorer.has_cross_word_context:
        prefix.character_state = scorer.initial_character_state


@compile_inline
def _extend_subword(scorer: Scorer, prefix: Prefix, symbol: int) -> None:
    """Segment by greedy longest match, as `fewhours.lm.tokenization.encode_word` does."""
    extended_hash = extend_hash(prefix.token, scorer.code_points[symbol])
    if prefix.token != EMPTY_HASH and find_index(scorer.vocabulary, extended_hash) < 0:
        _end_token(scorer, prefix, find_index(scorer.vocabulary, prefix.token))
        extended_hash = extend_hash(EMPTY_HASH, scorer.code_points[symbol])
    prefix.token = extended_hash


@compile_inline
def _end_token(scorer: Scorer, prefix: Prefix, token: int) -> bool:
    """Score `token`, which is -1 if out of vocabulary, and return whether it is in the vocabulary."""
    log_prob, prefix.ngram_state, prefix.extended_state = advance_state(
        scorer.ngrams, prefix.ngram_state, prefix.extended_state, token if token >= 0 else UNKNOWN
    )
    prefix.token_log_prob += log_prob
    prefix.token = EMPTY_HASH
    return token >= 0


@compile_inline
def _interpolate(
    token_log_prob: float, character_log_prob: float, weight: float, is_in_vocabulary: bool
) -> float:
    if weight == 0:
        return token_log_prob
    if weight == 1 or not is_in_vocabulary:
        return math.log(weight) + character_log_prob
    maximum = token_log_prob if token_log_prob > character_log_prob else character_log_prob
    return maximum + math.log(
        (1 - weight) * math.exp(token_log_prob - maximum) + weight * math.exp(character_log_prob - maximum)
    )
