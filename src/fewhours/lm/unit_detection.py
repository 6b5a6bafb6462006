"""Detecting from its vocabulary whether an ARPA model is over words, subwords or characters."""

import unicodedata

import numpy as np

from fewhours.lm.building import TokenUnit
from fewhours.lm.trie import ScoredLevel
from fewhours.lm.vocabulary import SPECIAL_TOKENS
from fewhours.text import decompose_hangul

# The space in the character and subword ARPA files that we write.
SPACE_TOKEN = "|"
# A vocabulary of single characters is an alphabet only in this size range. Below it, it is a toy word model;
# above it, it is a logographic script, whose characters are words.
MIN_ALPHABET_SIZE, MAX_ALPHABET_SIZE = 10, 500
_CONVENTIONAL_SPACE_TOKENS = ("<space>", "<sp>", "▁", "␣")


def detect_unit(tokens: list[str], unigrams: ScoredLevel) -> tuple[TokenUnit, str | None]:
    """Return the unit of `tokens`, which are in id order, and their space token (None for words)."""
    regular_tokens = tokens[len(SPECIAL_TOKENS) :]
    # Our character and subword vocabularies are prefix-closed.
    if SPACE_TOKEN in regular_tokens and {token[:-1] for token in regular_tokens} <= {"", *regular_tokens}:
        return "char" if all(map(_is_character, regular_tokens)) else "subword", SPACE_TOKEN
    if not is_alphabet(regular_tokens):
        return "word", None
    log_probs = dict(zip(regular_tokens, unigrams.log_prob[len(SPECIAL_TOKENS) :].tolist(), strict=True))
    space_token = _find_space_token(log_probs)
    return "word" if space_token is None else "char", space_token


def is_alphabet(tokens: list[str]) -> bool:
    """Return whether `tokens` are single characters, except for tags and at most one name for the space."""
    if len(tokens) > MAX_ALPHABET_SIZE:
        return False
    long_tokens = [token for token in tokens if not _is_character(token)]
    word_count = sum(token[0] not in "<[" for token in long_tokens)
    return len(tokens) - len(long_tokens) >= MIN_ALPHABET_SIZE and word_count <= 1


def _find_space_token(log_probs: dict[str, float]) -> str | None:
    for token in (SPACE_TOKEN, *_CONVENTIONAL_SPACE_TOKENS):
        if token in log_probs:
            return token
    # The space is among the most frequent tokens. An apostrophe or a hyphen wins no tie.
    median = np.median(list(log_probs.values()))
    candidates = [token for token in log_probs if log_probs[token] >= median and not _is_letter(token)]
    return max(candidates, key=lambda token: (log_probs[token], token not in "'’-"), default=None)


def _is_character(token: str) -> bool:
    return len(decompose_hangul(token)) == 1


def _is_letter(token: str) -> bool:
    return len(token) == 1 and unicodedata.category(token)[0] in "LMN"
