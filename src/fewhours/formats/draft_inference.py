"""Detection of machine text in a file that has no draft record.

Release 0.1.0 wrote no record, and a TextGrid loses its record when it leaves its directory. The word times
that both contain still show what the machine wrote, because users correct only the segment text.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace
from pathlib import Path

from fewhours.formats.document import Annotation, Document
from fewhours.formats.elan import LINGUISTIC_TYPE
from fewhours.formats.output_tiers import TRANSCRIPTION_TIER, WORDS_TIER
from fewhours.formats.tiers import merge_tiers

# Recognizers with word times write no punctuation, but `align` keeps that of the user's text.
_FINAL_PUNCTUATION = re.compile(r"[.,;।॥。،۔።]$")
_WORD_SEPARATOR = re.compile("[ \u0f0b\u1361\u200b]+")


def get_legacy_marker_path(path: Path) -> Path:
    """Return the file in which release 0.1.0 stored the fingerprint of a transcript's recording."""
    return path.parent / ".sources-1" / f"{path.name}.sha256"


def mark_inferred_drafts(document: Document, annotations: list[Annotation]) -> list[Annotation]:
    """Set `is_draft` on those `annotations` of `document` that appear to be unedited machine output."""
    words = _find_machine_words(document)
    if words is None:
        return annotations
    if not words:
        # An edit is undetectable. Excluding a correction is reported and reversible; using a draft is not.
        return [replace(annotation, is_draft=True) for annotation in annotations]
    words_by_speaker: dict[str | None, list[Annotation]] = {}
    for word in sorted(words, key=_get_midpoint):
        words_by_speaker.setdefault(word.speaker, []).append(word)
    return [
        replace(
            item,
            is_draft=_is_unedited(item, words_by_speaker.get(item.speaker) or words_by_speaker.get(None, [])),
        )
        for item in annotations
    ]


def _find_machine_words(document: Document) -> list[Annotation] | None:
    """Return None if there is no evidence that a recognizer wrote `document`."""
    path = document.path
    has_marker = get_legacy_marker_path(path).exists()
    if document.has_named_tiers:
        words = merge_tiers([tier for tier in document.tiers if WORDS_TIER.fullmatch(tier.name)])
        has_alignment_flags = any(tier.name in ("notes-omitted", "notes-unspoken") for tier in document.tiers)
        if has_alignment_flags or not (has_marker or _has_native_layout(document, words)):
            return None
    elif has_marker or path.suffix.lower() == ".json":
        words = [
            Annotation(text=word.text, start=word.start, end=word.end, line=segment.line)
            for segment in document.tiers[0].annotations
            for word in segment.words
        ]
    else:
        return None
    return None if any(_FINAL_PUNCTUATION.search(word.text) for word in words) else words


def _has_native_layout(document: Document, words: list[Annotation]) -> bool:
    """Distinguish the tiers of fewhours from a user's tiers with the same names."""
    if len(document.tiers) < 2:
        return False
    first, second = document.tiers[:2]
    if not TRANSCRIPTION_TIER.fullmatch(first.name) or not WORDS_TIER.fullmatch(second.name):
        return False
    if second.parent or second.linguistic_type not in ("", LINGUISTIC_TYPE):
        return False
    # Annotators and forced aligners align a segment with its words; a recognizer adds a margin.
    word_boundaries = {time for word in words for time in (word.start, word.end)}
    return any(not {segment.start, segment.end} <= word_boundaries for segment in first.annotations)


def _is_unedited(annotation: Annotation, words: list[Annotation]) -> bool:
    """Return whether the text is a run of `words` that includes all those within the annotation's times."""
    first = bisect_left(words, annotation.start or 0, key=_get_midpoint)
    last = bisect_right(words, annotation.end or 0, key=_get_midpoint)
    tokens = _WORD_SEPARATOR.split(annotation.text.strip("\u0f0b\u1361\u200b"))
    # A moved boundary can leave some of the segment's words outside it.
    return any(
        [word.text for word in words[index : index + len(tokens)]] == tokens
        for index in range(max(last - len(tokens), 0), first + 1)
    )


def _get_midpoint(word: Annotation) -> float:
    return ((word.start or 0) + (word.end or 0)) / 2
