"""Sentence splitting, word indexing, and removal of duplicate and held-out sentences."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, count

import numpy as np
from numpy.typing import NDArray

from fewhours.execution.progress import check_cancelled
from fewhours.lm.vocabulary import END, SPECIAL_TOKENS, START
from fewhours.text import Normalizer

TokenStream = NDArray[np.int32]
"""Concatenated sentences of token ids, each between START and END."""

LINES_PER_BATCH = 5000
# A held-out sentence of at least this length also matches inside longer sentences. A shorter one, such as
# "thank you", occurs by chance, and removing every occurrence would remove frequent words from the model.
MIN_SUBSEQUENCE_WORDS = 3

_SPECIAL_TOKEN = re.compile("</?s>|<unk>", re.IGNORECASE)
# ASCII, danda, Arabic, Armenian, Ethiopic, Myanmar, Khmer, Ol Chiki, CJK and Canadian syllabics.
_TERMINATORS = ".!?।॥۔؟։።፧။។᱾。！？᙮"
# An ASCII terminator must be followed by whitespace, and the period of an initial is not a terminator.
_TERMINATOR_CONTEXT = r"(?:(?<![.!?])|(?<![\s.].\.)(?<!^.\.)[\"'”’»)\]]*\s)"


def iter_sentence_batches(lines: Iterable[str], normalizer: Normalizer | None) -> Iterator[list[str]]:
    """Yield batches of normalized sentences. If `normalizer` is None, each line is already one."""
    for batch in batched(lines, LINES_PER_BATCH, strict=False):
        check_cancelled()
        text = "\n".join(batch)
        text = _SPECIAL_TOKEN.sub(" ", text) if "<" in text else text
        if normalizer is None:
            yield [sentence for sentence in text.split("\n") if sentence.strip()]
        else:
            yield list(filter(None, normalizer.many(_split_sentences(text, normalizer))))


def _split_sentences(text: str, normalizer: Normalizer) -> list[str]:
    if normalizer.annotations and any(bracket in text for bracket in "([{<"):
        # A split inside an annotator's note would turn both halves into words.
        text = normalizer.remove_annotations(normalizer.replace_substrings(text))
    terminators = "".join(mark for mark in _TERMINATORS if mark not in normalizer.letter_marks)
    if terminators:
        text = re.sub(f"[{terminators}]{_TERMINATOR_CONTEXT}", "\\g<0>\n", text, flags=re.MULTILINE)
    return text.split("\n")


class WordIndexer:
    """Assigns consecutive ids to words in order of first occurrence."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = defaultdict(count().__next__)
        self._encode_words(SPECIAL_TOKENS)

    @property
    def words(self) -> list[str]:
        return list(self._ids)

    def encode_sentences(self, batches: Iterable[list[str]]) -> TokenStream:
        texts = (f"<s> {' </s> <s> '.join(batch)} </s>" for batch in batches if batch)
        return np.concatenate([self._encode_words(()), *(self._encode_words(text.split()) for text in texts)])

    def _encode_words(self, words: Sequence[str]) -> TokenStream:
        return np.fromiter(map(self._ids.__getitem__, words), np.int32, len(words))


def split_stream(stream: TokenStream) -> list[NDArray[np.int32]]:
    """Return each sentence's token ids, without START and END."""
    starts, ends = np.flatnonzero(stream == START), np.flatnonzero(stream == END)
    return [stream[start + 1 : end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def count_sentences(stream: TokenStream) -> int:
    return int(np.count_nonzero(stream == END))


def select_sentences(stream: TokenStream, mask: NDArray[np.bool_]) -> TokenStream:
    """Return the sentences for which `mask` is true."""
    return stream[np.repeat(mask, np.diff(np.flatnonzero(stream == END), prepend=-1))]


def remove_duplicates(stream: TokenStream) -> TokenStream:
    first_indices: dict[bytes, int] = {}
    sentences = enumerate(split_stream(stream))
    mask = [first_indices.setdefault(word_ids.tobytes(), index) == index for index, word_ids in sentences]
    return select_sentences(stream, np.array(mask, bool))


def remove_held_out(stream: TokenStream, held_out_stream: TokenStream) -> TokenStream:
    """Remove the sentences that equal or contain a held-out one. A match may span sentence boundaries."""
    if not len(held_out_stream) or not len(stream):
        return stream
    is_word = stream > END
    word_ids, sentence_indices = stream[is_word], np.cumsum(stream == END, dtype=np.int32)[is_word]
    is_boundary = np.concatenate([[True], sentence_indices[1:] != sentence_indices[:-1], [True]])
    patterns_by_length: dict[int, set[bytes]] = defaultdict(set)
    for sentence in split_stream(held_out_stream):
        patterns_by_length[len(sentence)].add(sentence.tobytes())
    mask = np.ones(count_sentences(stream), bool)
    for length, patterns in patterns_by_length.items():
        # A vectorized prefilter keeps the starts at which every word has the same offset in some pattern.
        starts = np.arange(len(word_ids) - length + 1)
        for offset, column in enumerate(
            np.array([np.frombuffer(pattern, np.int32) for pattern in patterns]).T
        ):
            starts = starts[np.isin(word_ids[starts + offset], column)]
            if not len(starts):
                break
        if length < MIN_SUBSEQUENCE_WORDS:
            starts = starts[is_boundary[starts] & is_boundary[starts + length]]
        for start in starts.tolist():
            if word_ids[start : start + length].tobytes() in patterns:
                mask[sentence_indices[start : start + length]] = False
    return select_sentences(stream, mask)
