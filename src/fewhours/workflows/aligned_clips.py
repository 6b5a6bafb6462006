"""Selecting the segments of an alignment that are reliable enough to train on."""

from dataclasses import replace

import numpy as np

from fewhours.corpus import Utterance
from fewhours.corpus.layouts.conventions import make_segment_id
from fewhours.transcript import Segment, Transcript

MIN_MATCHED_FRACTION = 0.5


def make_utterances(
    aligned: Transcript, parent: Utterance, hypothesis: Transcript | None = None
) -> list[Utterance]:
    """Return an utterance for each reliable segment of `aligned`, an alignment of `parent`.

    Pass `hypothesis` if it may lack word times, so that no clip has an estimated boundary.
    """
    offset = parent.start or 0.0
    return [
        replace(
            parent,
            id=make_segment_id(parent.id, segment.start),
            text=segment.text,
            start=round(offset + segment.start, 3),
            end=round(offset + segment.end, 3),
        )
        for segment in (_remove_estimated_boundaries(aligned, hypothesis) if hypothesis else aligned.segments)
        if _compute_matched_fraction(segment) >= MIN_MATCHED_FRACTION
    ]


def _compute_matched_fraction(segment: Segment) -> float:
    lengths = [len(word.text) for word in segment.words]
    return float(np.average([word.confidence for word in segment.words], weights=lengths))


def _remove_estimated_boundaries(aligned: Transcript, hypothesis: Transcript) -> list[Segment]:
    """Merge segments that meet inside speech without word times, and drop those that a flag splits there."""
    untimed_segments = [segment for segment in hypothesis.segments if not segment.words]

    def is_estimated(time: float) -> bool:
        return any(segment.start < time < segment.end for segment in untimed_segments)

    def can_merge(previous: Segment, current: Segment) -> bool:
        start, end = previous.words[-1].end, current.words[0].start
        return is_estimated(start) and not any(
            flag.start <= end and start <= flag.end for flag in aligned.flags
        )

    merged: list[Segment] = []
    for segment in aligned.segments:
        if merged and can_merge(previous := merged[-1], segment):
            text, words = f"{previous.text} {segment.text}", previous.words + segment.words
            merged[-1] = replace(previous, text=text, end=segment.end, words=words)
        else:
            merged.append(segment)
    return [
        segment
        for segment in merged
        if not is_estimated(segment.words[0].start) and not is_estimated(segment.words[-1].end)
    ]
