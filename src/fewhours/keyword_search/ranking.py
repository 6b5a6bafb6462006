"""The probability that an acoustic match is an occurrence of the query, by two logistic regressions.

The acoustic cost ignores the language model. Its evidence is in the transcript's words that the match
overlaps, and in the query's surprisal: an improbable spelling rarely matches by chance.
"""

import math
from typing import NamedTuple

from fewhours.keyword_search import DEFAULT_MIN_SCORE
from fewhours.keyword_search.index import RecordingIndex
from fewhours.keyword_search.query import Query


class HitCandidate(NamedTuple):
    cost: float
    """In nats, relative to the best path."""
    start: int
    end: int
    """Milliseconds from the start of the recording."""
    word_slice: slice
    """The transcript's words that overlap the match."""


class ConfirmedFeatures(NamedTuple):
    """The features of a match that the transcript contains, or one coefficient per feature."""

    intercept: float
    confidence_log_odds: float
    surprisal: float


class UnconfirmedFeatures(NamedTuple):
    """The features of a match that the transcript lacks, or one coefficient per feature."""

    intercept: float
    confidence_log_odds: float
    surprisal: float
    surprisal_difference: float
    cost: float
    cost_per_character: float
    alternative_log_probability: float
    starts_inside_word: float
    ends_inside_word: float
    spans_extra_words: float


# Fitted on the dev sets of Kichwa and Malayalam together, with queries that occur and queries that do not.
CONFIRMED_COEFFICIENTS = ConfirmedFeatures(-1.451, 0.903, 0.338)
UNCONFIRMED_COEFFICIENTS = UnconfirmedFeatures(
    -3.406, -0.569, 0.307, -0.093, -0.215, -0.71, 0.368, -0.913, -1.629, 0.594
)
# In nats. The clipping prevents extrapolation to long phrases.
_MAX_SURPRISAL, _MAX_SURPRISAL_DIFFERENCE = 30.0, 30.0
_MIN_CONFIDENCE, _MIN_ALTERNATIVE_PROBABILITY = 0.01, 0.003
_BOUNDARY_TOLERANCE_MILLISECONDS = 30


def compute_score(index: RecordingIndex, query: Query, candidate: HitCandidate) -> float:
    features = _extract_features(index, query, candidate)
    if isinstance(features, UnconfirmedFeatures):
        return _compute_probability(features, UNCONFIRMED_COEFFICIENTS)
    # The default results include every match that a text search of the transcript would find.
    return max(_compute_probability(features, CONFIRMED_COEFFICIENTS), DEFAULT_MIN_SCORE)


def _extract_features(
    index: RecordingIndex, query: Query, candidate: HitCandidate
) -> ConfirmedFeatures | UnconfirmedFeatures:
    pattern, word_slice = query.pattern, candidate.word_slice
    words, confidences = index.words[word_slice], index.word_confidences[word_slice].tolist()
    surprisal = min(query.surprisal, _MAX_SURPRISAL)
    if pattern in f" {' '.join(words)} ":
        return ConfirmedFeatures(1.0, _convert_to_log_odds(max(confidences)), surprisal)

    # A wildcard stands for the rest of a word, so that end may be anywhere and the spelling is incomplete.
    has_start, has_end = (bool(words) and character == " " for character in (pattern[0], pattern[-1]))
    difference = (
        query.surprisal - sum(index.word_surprisals[word_slice].tolist()) if has_start and has_end else 0
    )
    return UnconfirmedFeatures(
        intercept=1.0,
        confidence_log_odds=_convert_to_log_odds(min(confidences, default=0.5)),
        surprisal=surprisal,
        surprisal_difference=min(max(difference, -_MAX_SURPRISAL_DIFFERENCE), _MAX_SURPRISAL_DIFFERENCE),
        cost=candidate.cost,
        cost_per_character=candidate.cost / len(pattern.strip()),
        alternative_log_probability=math.log1p(
            _estimate_alternative_probability(pattern, index.alternatives[word_slice], confidences)
            / _MIN_ALTERNATIVE_PROBABILITY
        ),
        starts_inside_word=has_start
        and candidate.start - index.word_starts.item(word_slice.start) > _BOUNDARY_TOLERANCE_MILLISECONDS,
        ends_inside_word=has_end
        and index.word_ends.item(word_slice.stop - 1) - candidate.end > _BOUNDARY_TOLERANCE_MILLISECONDS,
        spans_extra_words=len(words) > len(pattern.split()),
    )


def _estimate_alternative_probability(pattern: str, lines: list[str], confidences: list[float]) -> float:
    """Return the probability that a word is incorrect, discounted by the rank of its matching alternative."""
    return max(
        (
            (1 - confidence) / rank
            for line, confidence in zip(lines, confidences, strict=True)
            if pattern.strip() in line
            for rank, alternative in enumerate(line.split("\t"), 2)
            if pattern in f" {alternative} "
        ),
        default=0.0,
    )


def _compute_probability(features: tuple[float, ...], coefficients: tuple[float, ...]) -> float:
    return 1 / (1 + math.exp(-math.sumprod(features, coefficients)))


def _convert_to_log_odds(confidence: float) -> float:
    confidence = min(max(confidence, _MIN_CONFIDENCE), 1 - _MIN_CONFIDENCE)
    return math.log(confidence / (1 - confidence))
