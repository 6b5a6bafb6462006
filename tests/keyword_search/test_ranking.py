"""The scores of acoustic matches."""

import numpy as np
import pytest

from fewhours.decoding.labels import Labels
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.keyword_search import DEFAULT_MIN_SCORE
from fewhours.keyword_search.index import IndexedChunk, RecordingIndex
from fewhours.keyword_search.query import Query
from fewhours.keyword_search.ranking import HitCandidate, compute_score
from fewhours.transcript import Segment, Word


def score_match(pattern, *, surprisal=12.0, end=1000, confidence=0.5, alternatives=(), word_count=1):
    """Score a match against the transcript `wasipi`, which lasts 1,000 ms."""
    words = (Word("wasipi", 0, 1, confidence, alternatives),)[:word_count]
    segment = Segment(text="wasipi", start=0, end=1, words=words)
    chunk = IndexedChunk.from_log_probs(segment, np.zeros((50, 2), np.float32), Labels(("", " "), 0))
    index = RecordingIndex.from_bytes(RecordingIndex.from_chunks([chunk], SurprisalModel()).to_bytes())
    query = Query(pattern, pattern, [], surprisal)
    return compute_score(index, query, HitCandidate(2.0, 0, end, slice(0, word_count)))


def test_score_decreases_with_the_rank_among_the_alternatives():
    scores = [score_match(" wasiki ", alternatives=texts) for texts in (["wasiki"], ["a", "wasiki"], ["a"])]
    assert scores[0] > scores[1] > scores[2] == score_match(" wasiki ", alternatives=["wasikita"])


def test_improbable_spelling_scores_higher_at_equal_cost():
    assert score_match(" wasiki ", surprisal=25) > score_match(" wasiki ", surprisal=8)


def test_only_a_stem_may_end_inside_a_word_without_penalty():
    assert score_match(" waki ", end=600) < score_match(" waki ")
    assert score_match(" waki", end=600) == score_match(" waki")


@pytest.mark.parametrize("pattern", [" wasipi ", " wa", "pi ", "si"])
def test_default_threshold_keeps_every_match_in_the_transcript(pattern):
    assert score_match(pattern, surprisal=1, confidence=0.0) >= DEFAULT_MIN_SCORE


def test_match_that_overlaps_no_word_has_a_score():
    assert 0 < score_match(" wasiki ", word_count=0) < 1
