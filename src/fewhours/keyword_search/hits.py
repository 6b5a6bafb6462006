"""Finding the hits of a query in one recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewhours.decoding.labels import Labels
from fewhours.keyword_search.index import RecordingIndex
from fewhours.keyword_search.query import Query
from fewhours.keyword_search.ranking import HitCandidate, compute_score
from fewhours.keyword_search.spotting import COST_UNITS_PER_NAT, find_matches

# In nats. On dev, at most about 5% of the occurrences cost more.
MAX_COST_PER_CHARACTER, MAX_COST = 3, 30
CONTEXT_WORD_COUNT = 3


@dataclass(frozen=True)
class Hit:
    query: str
    audio: Path
    start: float
    end: float
    """Seconds from the start of the recording."""
    score: float
    """From 0 to 1; higher if the query is more likely to be spoken here."""
    text: str
    """The automatic transcript around the hit, which may not contain the query."""


def find_hits(
    index: RecordingIndex, query: Query, labels: Labels, audio: Path, min_score: float
) -> Iterator[Hit]:
    """Yield the hits in time order."""
    for candidate in find_candidates(index, query, labels):
        if (score := round(compute_score(index, query, candidate), 4)) >= min_score:
            words = candidate.word_slice
            context = index.words[max(words.start - CONTEXT_WORD_COUNT, 0) : words.stop + CONTEXT_WORD_COUNT]
            start, end = candidate.start / 1000, candidate.end / 1000
            yield Hit(query.raw_text, audio, start, end, score, " ".join(context))


def find_candidates(index: RecordingIndex, query: Query, labels: Labels) -> Iterator[HitCandidate]:
    """Yield the acoustic matches of `query` in time order."""
    space = labels.spellings.index(" ") if " " in labels.spellings else labels.blank
    max_cost = min(MAX_COST_PER_CHARACTER * len(query.pattern.strip()), MAX_COST)
    matches = find_matches(index.frames, query.label_ids, labels.blank, space, max_cost)
    starts = index.frame_starts[matches["start"]]
    ends = index.frame_starts.take(matches["end"] + 1, mode="clip")
    first_words = np.searchsorted(index.word_ends, starts, "right").tolist()
    stop_words = np.searchsorted(index.word_starts, ends).tolist()
    return map(
        HitCandidate,
        (matches["cost"] / COST_UNITS_PER_NAT).tolist(),
        starts.tolist(),
        ends.tolist(),
        map(slice, first_words, stop_words, strict=True),
        strict=True,
    )
