"""The Viterbi search and the parsing of queries."""

from itertools import groupby, product

import numpy as np
import pytest
from tiny import raises_user_error

from fewhours.decoding.labels import Labels
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.keyword_search.query import parse_query
from fewhours.keyword_search.spotting import SparseFrames, find_matches
from fewhours.text import Normalizer

NORMALIZER = Normalizer.for_language("und")


def enumerate_min_cost(costs, label_ids):
    """Return the minimum cost over all frame ranges and all paths that collapse to `label_ids`."""
    return min(
        costs[np.arange(start, start + length), path].sum()
        for length in range(1, len(costs) + 1)
        for path in product(range(costs.shape[1]), repeat=length)
        if [label for label, _ in groupby(path) if label] == label_ids
        for start in range(len(costs) - length + 1)
    )


@pytest.mark.parametrize("label_ids", [[2], [2, 2], [1, 2, 1], [2, 1]])
def test_best_match_has_the_cost_that_enumeration_finds(label_ids):
    rng = np.random.default_rng(0)
    for _ in range(10):
        costs = rng.integers(0, 30, (6, 3))
        frames = SparseFrames(costs.argsort(1).astype(np.uint16), np.sort(costs, 1).astype(np.uint8))
        matches = find_matches(frames, label_ids, blank=0, space=1, max_cost=30)
        assert matches["cost"].min() == enumerate_min_cost(costs, label_ids)
        assert (matches["start"][1:] > matches["end"][:-1]).all()


@pytest.mark.parametrize(
    ("labels", "text", "pattern", "label_ids"),
    [
        (["", " ", "a", "b"], " Ab,  a ", " ab a ", [1, 2, 3, 1, 2, 1]),
        (["", " ", "a", "b"], "ab*", " ab", [1, 2, 3]),
        (["", " ", "a", "b"], "*ab*", "ab", [2, 3]),
        (["<pad>", "|", "A", "B"], "*ab", "AB ", [2, 3, 1]),
        (["", "a", "c", "ch"], "cha", "cha", [3, 1]),
        (["", " ", "\u1112", "\u1161"], "하", " 하 ", [1, 2, 3, 1]),
    ],
)
def test_query_is_normalized_and_encoded(labels, text, pattern, label_ids):
    query = parse_query(text, Labels.from_vocabulary(labels), NORMALIZER, SurprisalModel())
    assert (query.pattern, query.label_ids) == (pattern, label_ids)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a*b", "query_not_in_alphabet"),
        ("a1", "query_not_in_alphabet"),
        ("", "invalid_query_length"),
        ("*", "invalid_query_length"),
        ("...", "invalid_query_length"),
        ("a" * 201, "invalid_query_length"),
    ],
)
def test_invalid_query_is_rejected(text, code):
    with raises_user_error(code, parameter="queries"):
        parse_query(text, Labels.from_vocabulary(["", " ", "a", "b"]), NORMALIZER, SurprisalModel())


def test_subword_labels_are_rejected():
    with raises_user_error("subword_labels"):
        parse_query("ab", Labels.from_vocabulary(["", "▁a", "b"]), NORMALIZER, SurprisalModel())
