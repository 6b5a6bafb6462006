"""Conversion between the page's corrected transcripts and transcript files."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import BaseModel, Field

from fewhours.errors import UserError
from fewhours.formats import OUTPUT_SUFFIXES, OutputFormat, read_segments, render
from fewhours.formats.elan import build_elan_tree
from fewhours.formats.elan_tree import ElanTree
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.projects.changes import serialize_segment
from fewhours.projects.edited_drafts import mark_edited_drafts
from fewhours.text import Normalizer
from fewhours.transcript import Segment, Transcript, Word

Seconds = Annotated[float, Field(ge=0, le=1e7)]
BoundedText = Annotated[str, Field(max_length=10_000)]
PARSED_SUFFIXES = [suffix.lower() for name, suffix in OUTPUT_SUFFIXES.items() if name != "txt"]


class CorrectedWord(BaseModel):
    word: BoundedText
    """Empty if the word was deleted; several words if it was split."""
    start: Seconds
    end: Seconds
    probability: float = Field(ge=0, le=1)

    def to_words(self) -> list[Word]:
        """Divide the duration among the words in proportion to their lengths."""
        texts, words, start = self.word.split(), [], self.start
        seconds_per_character = (self.end - self.start) / max(sum(map(len, texts)), 1)
        for text in texts:
            end = start + len(text) * seconds_per_character
            words.append(Word(text, round(start, 3), round(end, 3), self.probability))
            start = end
        return words


class CorrectedSegment(BaseModel):
    start: Seconds
    end: Seconds
    words: list[CorrectedWord]
    text: BoundedText = ""
    """Used only if `words` is empty."""
    corrected_text: BoundedText | None = None
    """Takes precedence over `words` and `text`, so that the user's separators and punctuation stay."""
    speaker: BoundedText | None = None
    is_draft: bool = False
    is_edited: bool = False
    """Whether a draft contains corrections. An ELAN file records that, so that the app never redrafts it."""

    def to_segment(self, postprocessor: Postprocessor, normalizer: Normalizer) -> Segment:
        words = tuple(word for corrected_word in self.words for word in corrected_word.to_words())
        if self.corrected_text is not None:
            text = " ".join(self.corrected_text.split())
        elif self.words:
            text = postprocessor.join_words([word.text for word in words], normalizer)
        else:
            text = " ".join(self.text.split())
        return Segment(
            text=text,
            start=self.start,
            end=self.end,
            words=words,
            speaker=self.speaker,
            is_draft=self.is_draft,
        )


class RenderRequest(BaseModel):
    format: OutputFormat
    media: BoundedText
    duration: Seconds
    segments: list[CorrectedSegment]

    def render(self, postprocessor: Postprocessor, normalizer: Normalizer) -> str:
        segments = [segment.to_segment(postprocessor, normalizer) for segment in self.segments]
        transcript = Transcript(tuple(segment for segment in segments if segment.text), self.duration)
        edited = [item for item, fields in zip(segments, self.segments, strict=True) if fields.is_edited]
        if self.format != "eaf" or not edited:
            return render(transcript, self.format, Path(self.media))
        tree = ElanTree(build_elan_tree(transcript, Path(self.media), None))
        mark_edited_drafts(tree, edited)
        return tree.serialize()


def parse_transcript(content: bytes, name: str) -> list[dict[str, Any]]:
    """Return the segments of an uploaded file. Only the suffix of `name` is used."""
    if (suffix := Path(name).suffix.lower()) not in PARSED_SUFFIXES:
        message = f"The suffix of a transcript must be one of: {', '.join(PARSED_SUFFIXES)}."
        raise UserError(message, code="unsupported_format", parameter="file")
    with TemporaryDirectory() as directory:
        (path := Path(directory, f"transcript{suffix}")).write_bytes(content)
        try:
            segments = read_segments(path)
        except UserError as error:
            raise UserError(f"The transcript: {error.message}", code=error.code, parameter="file") from None
    if not segments or any(item.start is None or item.end is None for item in segments):
        raise UserError("The transcript has no timed segments.", code="no_timed_segments", parameter="file")
    return [(serialize_segment(item) or {}) | {"words": list(map(vars, item.words))} for item in segments]
