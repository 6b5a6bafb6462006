"""Tokenizing a stream of words into characters or subwords.

Every word ends in a space, which is an ordinary character. A character stream also has a space after each
START, so that a sentence's first word has the same left context as the other words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point
from fewhours.lm.counting import count_ngrams, count_values
from fewhours.lm.sentences import TokenStream
from fewhours.lm.vocabulary import END, SPACE_CODE_POINT, SPECIAL_TOKENS, START, UNKNOWN, encode_code_points
from fewhours.text import decompose_hangul

MAX_SUBWORD_LENGTH = 12


class WordTokenization(NamedTuple):
    """Word `i` is `token_ids[offsets[i]:offsets[i + 1]]`, as indices into `tokens`."""

    tokens: list[str]
    token_ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    def count_tokens(self, word_stream: TokenStream) -> int:
        return int(np.diff(self.offsets) @ count_values(word_stream, len(self.offsets) - 1))

    def encode_stream(self, word_stream: TokenStream) -> TokenStream:
        token_stream = np.empty(self.count_tokens(word_stream), np.int32)
        _expand_words(word_stream, self.token_ids, self.offsets, token_stream)
        return token_stream


def tokenize_characters(words: Sequence[str]) -> WordTokenization:
    """Tokenize `words`, which start with the special tokens. Ids go to the space, then by frequency."""
    code_points, offsets = encode_code_points([word + " " for word in words[len(SPECIAL_TOKENS) :]])
    counts = np.bincount(code_points, minlength=SPACE_CODE_POINT + 1)
    counts[SPACE_CODE_POINT] = len(code_points) + 1
    alphabet = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    token_ids = np.zeros(max(alphabet) + 1, np.int32)
    token_ids[alphabet] = len(SPECIAL_TOKENS) + np.arange(len(alphabet))
    special_ids = np.array(
        [UNKNOWN, token_ids[SPACE_CODE_POINT], START, token_ids[SPACE_CODE_POINT], END], np.int32
    )
    return WordTokenization(
        [*SPECIAL_TOKENS, *map(chr, alphabet)],
        np.concatenate([special_ids, token_ids[code_points]]),
        np.concatenate([[0, 2, 4], len(special_ids) + offsets]),
    )


def make_word_list_stream(vocabulary_size: int) -> TokenStream:
    """Return a stream with a one-word sentence for each word id."""
    word_ids = np.arange(len(SPECIAL_TOKENS), vocabulary_size)
    return np.column_stack(np.broadcast_arrays(START, word_ids, END)).ravel().astype(np.int32)


def tokenize_subwords(words: Sequence[str], subword_count: int) -> WordTokenization:
    """Tokenize `words` with about `subword_count` subwords: the substrings that occur in the most words."""
    tokens = [*SPECIAL_TOKENS, *_find_frequent_substrings(words, subword_count)]
    token_ids = {token: index for index, token in enumerate(tokens)}
    encodings = [[UNKNOWN], [START], [END]]
    encodings += (encode_word(word, token_ids) for word in words[len(SPECIAL_TOKENS) :])
    flat_ids = np.array([token_id for encoding in encodings for token_id in encoding], np.int32)
    return WordTokenization(tokens, flat_ids, np.cumsum([0, *map(len, encodings)]))


def encode_word(word: str, token_ids: dict[str, int]) -> list[int]:
    """Encode `word` by greedy longest match. The vocabulary is prefix-closed, so one pass suffices."""
    encoding, subword = [], ""
    for character in decompose_hangul(word) + " ":
        if subword and subword + character not in token_ids:
            encoding.append(token_ids.get(subword, UNKNOWN))
            subword = ""
        subword += character
    return [*encoding, token_ids.get(subword, UNKNOWN)]


def _find_frequent_substrings(words: Sequence[str], max_count: int) -> list[str]:
    tokenization = tokenize_characters(words)
    characters = tokenization.tokens
    stream = tokenization.encode_stream(make_word_list_stream(len(words)))
    levels, counts = count_ngrams([stream], len(characters), MAX_SUBWORD_LENGTH)
    # Candidates contain no special token and do not start with the space.
    masks = [levels[0].token > END + 1]
    for level in levels[1:]:
        masks.append(masks[-1][level.parent] & (level.token > END))
    # No substring is more frequent than its prefix, so any threshold gives a prefix-closed set.
    candidate_counts = np.concatenate([count[0][mask] for count, mask in zip(counts, masks, strict=True)][1:])
    capacity = max(max_count - len(characters), 0)
    threshold = np.sort(candidate_counts)[-capacity - 1] if capacity < len(candidate_counts) else 1
    substrings, prefixes = characters[len(SPECIAL_TOKENS) :], dict(enumerate(characters))
    for level, count, mask in list(zip(levels, counts, masks, strict=True))[1:]:
        rows = np.flatnonzero(mask & (count[0] > threshold)).tolist()
        prefixes = {row: prefixes[level.parent[row]] + characters[level.token[row]] for row in rows}
        substrings += prefixes.values()
    return substrings


@compile_entry_point
def _expand_words(
    word_stream: TokenStream, token_ids: NDArray[np.int32], offsets: NDArray[np.int64], output: TokenStream
) -> None:
    position = 0
    for word_id in word_stream:
        for index in range(offsets[word_id], offsets[word_id + 1]):
            output[position] = token_ids[index]
            position += 1
