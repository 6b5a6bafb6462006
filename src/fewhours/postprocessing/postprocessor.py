"""The steps after recognition, applied to segments, and their file in a model directory."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import regex
from pydantic import BaseModel, Field

from fewhours.fileio.names import escape_device_name
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_text
from fewhours.postprocessing.restoration import CaseModel, PunctuationModel
from fewhours.postprocessing.sentences import SentenceModel
from fewhours.postprocessing.tokenization import SentenceParser
from fewhours.text import Normalizer
from fewhours.transcript import Segment, Word

FORMAT_VERSION = 1
# A sentence can continue in the next chunk if at most this much audio between them was not transcribed.
MAX_CHUNK_GAP_SECONDS = 0.5
# A segment starts at most this long before its first word.
LEADING_MARGIN_SECONDS = 0.4
# Each segment is probably one sentence already, so another boundary inside it needs strong evidence.
INNER_BOUNDARY_PENALTY = 6.0

_TRAILING_MARKS = regex.compile(r"(?r) ?\p{P}*")


class _RestoredWord(NamedTuple):
    prefix: str
    cased: str
    suffix: str

    @property
    def text(self) -> str:
        return "".join(self)


class Postprocessor(BaseModel):
    """The default splits sentences by pauses and durations, and leaves the text normalized."""

    version: int = FORMAT_VERSION
    sentences: SentenceModel = SentenceModel()
    case: CaseModel | None = None
    punctuation: PunctuationModel | None = None
    long_clip_seconds: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The duration that a tenth of the training clips exceed."""

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = read_json(path)
        if isinstance(fields, dict):
            check_format_version(fields.get("version"), FORMAT_VERSION, path)
        return cls.model_validate(fields)

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json())

    @property
    def restores_text(self) -> bool:
        return bool(self.case or self.punctuation)

    def split_sentences(self, segments: Iterable[Segment], normalizer: Normalizer) -> Iterator[Segment]:
        """Regroup normalized `segments`, which are in time order, into one segment per sentence.

        The sentences cover all of `segments`, so that a correction can add a word that the model missed. A
        change of speaker or channel always ends a sentence. A segment without word times is unchanged.
        """
        pending: Segment | None = None
        for segment in segments:
            has_times = _has_word_times(segment, normalizer)
            if pending and has_times and _is_continuation(pending, segment):
                segment = replace(segment, start=pending.start, words=pending.words + segment.words)
            elif pending:
                yield pending
            if has_times:
                *complete, pending = self._split_segment(segment, normalizer)
                yield from complete
            else:
                pending = None
                yield segment
        if pending:
            yield pending

    def restore_segment(self, segment: Segment, normalizer: Normalizer) -> Segment:
        """Add case and punctuation to a normalized segment and its words. Normalization is the inverse."""
        if not self.restores_text or not (texts := normalizer.split_words(segment.text)):
            return segment
        restored: list[_RestoredWord] = []
        if has_times := _has_word_times(segment, normalizer):
            for words in self.sentences.split_words(segment.words, INNER_BOUNDARY_PENALTY):
                pauses = [following.start - previous.end for previous, following in pairwise(words)]
                restored += self._restore_sentence([word.text for word in words], pauses)
        else:
            restored = self._restore_sentence(texts, None)
        expected = normalizer(segment.text)
        if normalizer(text := self.join_words([word.text for word in restored], normalizer)) != expected:
            restored = [_revert_changes(*pair, normalizer) for pair in zip(restored, texts, strict=True)]
            if normalizer(text := self.join_words([word.text for word in restored], normalizer)) != expected:
                return segment
        if not has_times:
            return replace(segment, text=text)
        return replace(
            segment, text=text, words=tuple(map(self._restore_word, segment.words, restored, strict=True))
        )

    def join_words(self, words: Sequence[str], normalizer: Normalizer) -> str:
        """Write the script's word separator between words, except after a mark, which replaces it."""
        parts, unspaced_marks = list(words[:1]), self.punctuation.unspaced_marks if self.punctuation else ()
        for previous, word in pairwise(words):
            match = _TRAILING_MARKS.match(previous)
            if marks := "".join(
                mark for mark in (match[0] if match else "") if mark not in normalizer.letter_marks
            ):
                separator = "" if marks in unspaced_marks else " "
            else:
                separator = normalizer.restore_separators(f"{previous[-1]} {word[0]}")[1:-1]
            parts += [separator, word]
        return "".join(parts)

    def with_spellings(
        self, phrases: Iterable[str], vocabulary: Container[str], normalizer: Normalizer
    ) -> Self:
        """Return a copy that gives each word of `phrases` its case there, unless it is in `vocabulary`.

        The case of a word in `vocabulary` was learned from text, in which a name can be a common noun too.
        """
        if self.case is None:
            return self
        forms = {
            word.normalized: word.cased
            for sentence in chain.from_iterable(map(SentenceParser(normalizer).parse_line, phrases))
            for word in sentence
            if word.cased != word.normalized and word.normalized not in vocabulary
        }
        return self.model_copy(
            update={"case": self.case.model_copy(update={"forms": forms | self.case.forms})}
        )

    def _split_segment(self, segment: Segment, normalizer: Normalizer) -> list[Segment]:
        sentences = self.sentences.split_words(segment.words)
        boundaries = [
            round(max((left[-1].end + right[0].start) / 2, right[0].start - LEADING_MARGIN_SECONDS), 3)
            for left, right in pairwise(sentences)
        ]
        return [
            replace(
                segment,
                text=normalizer.restore_separators(" ".join(word.text for word in words)),
                start=start,
                end=end,
                words=tuple(words),
            )
            for words, (start, end) in zip(
                sentences, pairwise([segment.start, *boundaries, segment.end]), strict=True
            )
        ]

    def _restore_sentence(self, words: Sequence[str], pauses: Sequence[float] | None) -> list[_RestoredWord]:
        forms = self.case.restore_case(words) if self.case else words
        marks = self.punctuation.predict_marks(words, pauses) if self.punctuation else [("", "")] * len(words)
        return [
            _RestoredWord(prefix, form, suffix) for form, (prefix, suffix) in zip(forms, marks, strict=True)
        ]

    def _restore_word(self, word: Word, restored: _RestoredWord) -> Word:
        """Copy the word's marks and case to its alternatives."""
        alternatives: Iterable[str] = word.alternatives
        if self.case and restored.cased != word.text:
            alternatives = map(self.case.capitalize_word, alternatives)
        alternatives = (restored._replace(cased=alternative).text for alternative in alternatives)
        return replace(word, text=restored.text, alternatives=tuple(alternatives))


def format_postprocessor_filename(language_code: str) -> str:
    return escape_device_name(f"{language_code}.postprocessor.json")


def _has_word_times(segment: Segment, normalizer: Normalizer) -> bool:
    texts = [word.text for word in segment.words]
    return bool(texts) and texts == normalizer.split_words(segment.text)


def _is_continuation(previous: Segment, segment: Segment) -> bool:
    has_same_source = (previous.speaker, previous.channel) == (segment.speaker, segment.channel)
    return has_same_source and 0 <= segment.start - previous.end <= MAX_CHUNK_GAP_SECONDS


def _revert_changes(restored: _RestoredWord, word: str, normalizer: Normalizer) -> _RestoredWord:
    """Drop a mark or a capital that the normalizer would read as a letter of this word."""
    unchanged = _RestoredWord("", word, "")
    candidates = (restored, unchanged._replace(cased=restored.cased), restored._replace(cased=word))
    return next((item for item in candidates if normalizer(item.text) == normalizer(word)), unchanged)
