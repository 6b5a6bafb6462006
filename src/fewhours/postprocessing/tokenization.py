"""Parsing written text into sentences of normalized words, each with its case and punctuation."""

from functools import cache
from typing import NamedTuple

import regex

from fewhours.text import Normalizer

MAX_ABBREVIATION_LENGTH = 2

_PUNCTUATION = regex.compile(r"\p{P}")
# Paired marks are not restored, because the words do not show where a quotation closes.
_PAIRED_MARK = regex.compile(r"[\p{Quotation_Mark}\p{Ps}\p{Pe}]")
_SENTENCE_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}…\N{TIBETAN MARK SHAD}\N{GREEK QUESTION MARK}]")
_AFTER_MEDIAL_PUNCTUATION = regex.compile(r"(?<=\P{P}\p{P}+)(?=\P{P})")


class WrittenWord(NamedTuple):
    normalized: str
    cased: str
    """`normalized` in the case that it was written in."""
    prefix: str = ""
    suffix: str = ""
    """The punctuation after the word, including a space before it."""
    has_space: bool = True
    """Whether whitespace follows `suffix`."""


type Sentence = list[WrittenWord]


class SentenceParser:
    """The normalizer decides which marks are punctuation: those whose removal leaves the word unchanged."""

    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer = normalizer
        self._normalize = cache(normalizer.__call__)
        self._parse_cached_token = cache(self._parse_token)

    def parse_line(self, line: str) -> list[Sentence]:
        words: list[WrittenWord] = []
        for token in self._normalizer.split_words(self._normalizer.remove_annotations(line)):
            if token_words := self._parse_cached_token(token):
                words += token_words
            elif words and not words[-1].suffix and (marks := _extract_marks(token)):
                words[-1] = words[-1]._replace(suffix=f" {marks}")
        sentences: list[Sentence] = [[]]
        for word in words:
            sentences[-1].append(word)
            if _is_sentence_end(word):
                sentences.append([])
        return list(filter(None, sentences))

    def _parse_token(self, token: str) -> list[WrittenWord]:
        words = self._normalize(token).split()
        if len(words) == 1:
            return [self._strip_marks(token, words[0])]
        parts = _AFTER_MEDIAL_PUNCTUATION.split(token)
        if not words or list(map(self._normalize, parts)) != words:
            return [WrittenWord(word, word) for word in words]
        *medial_words, last_word = map(self._strip_marks, parts, words, strict=True)
        return [*(word._replace(has_space=False) for word in medial_words), last_word]

    def _strip_marks(self, token: str, word: str) -> WrittenWord:
        marks = set(_PUNCTUATION.findall(token))
        for candidates in ("".join(marks), "".join(marks.difference(self._normalizer.letter_marks, word))):
            core = token.strip(candidates)
            if core and self._normalize(core) == word:
                prefix, _, suffix = token.partition(core)
                return WrittenWord(
                    word, _copy_case(core, word), _extract_marks(prefix), _extract_marks(suffix)
                )
        return WrittenWord(word, word)


def _copy_case(written: str, word: str) -> str:
    """Return `word` with the capitals of `written`, whose spelling the normalizer may have changed."""
    if len(written) != len(word):
        return word[0].title() + word[1:] if written[0].istitle() else word
    return "".join(
        source if source.istitle() else target for source, target in zip(written, word, strict=True)
    )


def _extract_marks(text: str) -> str:
    return "".join(_PUNCTUATION.findall(_PAIRED_MARK.sub("", text)))


def _is_sentence_end(word: WrittenWord) -> bool:
    is_short_capitalized = len(word.normalized) <= MAX_ABBREVIATION_LENGTH and word.cased != word.normalized
    is_abbreviation = word.suffix == "." and (is_short_capitalized or not word.has_space)
    return bool(_SENTENCE_TERMINAL.search(word.suffix)) and not is_abbreviation
