"""Splitting the text to align into tokens that keep their original spelling and punctuation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import regex

from fewhours.errors import UserError
from fewhours.text import Normalizer, decompose_hangul

# A period after one or two letters is treated as an abbreviation.
_SENTENCE_END = regex.compile(r"(?:\w{3}\W*\.|[\p{Sentence_Terminal}--.])\W*$", regex.V1)


@dataclass
class ReferenceToken:
    raw_text: str
    line_number: int
    sentence_index: int
    characters: str
    """The normalized characters that are matched with the hypothesis."""
    has_digits: bool
    """If so, its spoken form has other characters, and more of them."""
    hypothesis_indices: Sequence[int] = ()
    match_count: int = 0


def extract_characters(normalized_text: str) -> str:
    """Drop the spaces, because recognizers and transcribers disagree most on word boundaries."""
    return decompose_hangul(normalized_text).replace(" ", "")


def tokenize(text: str, normalizer: Normalizer) -> list[ReferenceToken]:
    """Return a token for each word. Punctuation and annotators' notes are attached to an adjacent word."""
    tokens: list[ReferenceToken] = []
    sentence_index = 0
    separator = regex.escape(normalizer.word_separator.strip())
    word_pattern = regex.compile(rf"\S+?(?:[。！？{separator}]+|(?!\S))")
    # A mark that is a letter of this orthography does not end a sentence.
    mask_letter_marks = str.maketrans(dict.fromkeys(normalizer.letter_marks, "a"))
    for line_number, line in enumerate(text.split("\n"), 1):
        words = word_pattern.findall(line)
        prefix: list[str] = []
        note_indices = _find_deleted_indices(words, word_pattern.findall(normalizer.remove_annotations(line)))
        for index, (word, normalized) in enumerate(zip(words, normalizer.many(words), strict=True)):
            if normalized and index not in note_indices:
                raw_text, characters = join_words([*prefix, word], normalizer), extract_characters(normalized)
                has_digits = not normalized.isalpha() and bool(normalizer.unspoken(word))
                tokens.append(ReferenceToken(raw_text, line_number, sentence_index, characters, has_digits))
                prefix = []
            elif tokens and tokens[-1].line_number == line_number:
                tokens[-1].raw_text = join_words([tokens[-1].raw_text, word], normalizer)
            else:
                prefix.append(word)
            sentence_index += bool(_SENTENCE_END.search(word.translate(mask_letter_marks)))
        sentence_index += 1
    if not tokens:
        raise UserError("The text has no words to align.", code="empty_text", parameter="text")
    return tokens


def join_words(raw_words: Iterable[str], normalizer: Normalizer) -> str:
    """Join with spaces, except after a word that ends in the script's own separator."""
    separator = normalizer.word_separator
    return "".join(word if word.endswith(separator) else f"{word} " for word in raw_words).rstrip(" ")


def _find_deleted_indices(words: list[str], remaining_words: list[str]) -> set[int]:
    if len(words) == len(remaining_words):
        return set()
    opcodes = SequenceMatcher(None, words, remaining_words).get_opcodes()
    return {index for tag, start, end, _, _ in opcodes if tag == "delete" for index in range(start, end)}
