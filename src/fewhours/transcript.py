"""Timed text. All times are seconds from the start of the recording."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, filterfalse, groupby
from math import inf
from typing import Any

# Added to every pause, so that among words with no pause the split nearest the middle wins.
_PAUSE_OFFSET_SECONDS = 0.2
# The VAD's chunks have shorter pauses and margins, so a part of this duration contains speech.
MIN_UNANNOTATED_SECONDS = 2


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    confidence: float
    alternatives: tuple[str, ...] = ()
    """Other hypotheses for a low-confidence word, the most probable first. One may be several words."""
    boundary_logit: float = field(default=0.0, repr=False, compare=False)
    """The acoustic evidence that this word starts a sentence, in nats; 0 if unknown. Files omit it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Segment[Time: float | None = float]:
    """A time span of a recording with its text. Segments of one recording may overlap.

    `Time` is `float | None` only in a corpus, where None stands for the recording's start or end.
    """

    text: str
    start: Time
    end: Time
    words: tuple[Word, ...] = ()
    speaker: str | None = None
    channel: int | None = None
    """The audio channel, counted from 1; None for the downmix of all channels."""
    is_draft: bool = False
    """Whether `text` is machine output that the user has neither edited nor accepted."""


@dataclass(frozen=True)
class Flag:
    """A note on a time span: a mismatch between an aligned text and its recording, or a search hit.

    `unspoken` is text with no matching speech; its times are those of the gap where it belongs. `omitted` is
    speech with no matching text; its `text` is the hypothesis. `search-QUERY` is a hit of that query.
    """

    kind: str
    text: str
    start: float
    end: float
    line: int
    """The line number in the aligned text; 0 for a search hit."""


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Segment, ...]
    seconds: float = 0.0
    """The duration of the recording."""
    flags: tuple[Flag, ...] = ()

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.segments if segment.text)

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]


def make_overlap_predicate(segments: Iterable[Segment[Any]]) -> Callable[[Segment[Any]], bool]:
    """Return a predicate for whether a segment overlaps any of `segments`. An absent time counts as 0."""
    spans = sorted((segment.start or 0, segment.end or 0) for segment in segments)
    starts, max_ends = [start for start, _ in spans], [-inf, *accumulate((end for _, end in spans), max)]
    return lambda segment: max_ends[bisect_left(starts, segment.end or 0)] > (segment.start or 0)


def exclude_overlaps[Item: Segment[Any]](
    segments: Iterable[Item], others: Iterable[Segment[Any]]
) -> list[Item]:
    return list(filterfalse(make_overlap_predicate(others), segments))


def exclude_annotated_speech(detected: Sequence[Segment], annotations: Iterable[Segment]) -> list[Segment]:
    """Return the VAD's segments that overlap no annotation, and the long unannotated parts of the others."""
    annotations = sorted(annotations, key=lambda item: item.start)
    # A short recording is one segment, including its silences.
    if len(detected) == 1:
        return exclude_overlaps(detected, annotations)
    gap_starts = [-inf, *accumulate((item.end for item in annotations), max)]
    gap_ends = [*(item.start for item in annotations), inf]
    parts = []
    for segment in detected:
        for index in range(bisect_left(gap_ends, segment.start), bisect_left(gap_starts, segment.end)):
            start, end = max(segment.start, gap_starts[index]), min(segment.end, gap_ends[index])
            part = replace(segment, start=start, end=end)
            if part == segment or end - start >= MIN_UNANNOTATED_SECONDS:
                parts.append(part)
    return parts


def split_at_pauses(words: Sequence[Word], fits: Callable[[Sequence[Word]], bool]) -> list[Sequence[Word]]:
    """Split `words` recursively at long, central pauses until `fits` accepts each group or it is one word."""
    groups, stack = [], [words]
    while stack:
        group = stack.pop()
        if len(group) < 2 or fits(group):
            groups.append(group)
            continue
        boundary = max(
            range(1, len(group)),
            key=lambda index: (
                (group[index].start - group[index - 1].end + _PAUSE_OFFSET_SECONDS)
                * min(index, len(group) - index) ** 0.5
            ),
        )
        stack += [group[boundary:], group[:boundary]]
    return groups


def split_by_word_labels[Label](segment: Segment, labels: Sequence[Label]) -> Iterator[tuple[Label, Segment]]:
    """Split `segment` midway between two words wherever their `labels` differ. One label splits nothing."""
    if len(set(labels)) == 1:
        yield labels[0], segment
        return
    words, offsets = segment.words, _find_word_offsets(segment)
    start, first = segment.start, 0
    for label, run in groupby(labels):
        stop = first + len(list(run))
        end = segment.end if stop == len(words) else round((words[stop - 1].end + words[stop].start) / 2, 3)
        if offsets:
            text = segment.text[offsets[first] : offsets[stop]].strip()
        else:
            text = " ".join(word.text for word in words[first:stop])
        yield label, replace(segment, text=text, start=start, end=end, words=words[first:stop])
        start, first = end, stop


def _find_word_offsets(segment: Segment) -> list[int] | None:
    """Return the offsets that partition the text by word, so that separators and punctuation are kept."""
    offsets, cursor = [], 0
    for word in segment.words:
        if (offset := segment.text.find(word.text, cursor)) < 0:
            return None
        # Opening punctuation follows the space, and belongs to this word.
        offsets.append(segment.text.rfind(" ", cursor, offset) + 1 or offset)
        cursor = offset + len(word.text)
    return [0, *offsets[1:], len(segment.text)]
