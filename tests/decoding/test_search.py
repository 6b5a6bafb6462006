"""The search against brute force, on inputs small enough to enumerate."""

import math
from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from fewhours import Decoder, LanguageModel
from fewhours.decoding import Weights, greedy_text
from fewhours.decoding.pruning import select_kth_largest
from fewhours.lm.vocabulary import END, START, UNKNOWN

TEXT = ["a b ab", "ab ba a", "b b", "aab a b"]
CHARACTERS = ["", " ", "a", "b"]
PIECES = ["▁a", "b", "<blank>", "▁", "ab", "▁ba"]
UNPRUNED_BEAM = 10_000


def generate_log_probs(seed, frame_count, label_count):
    logits = 2 * np.random.default_rng(seed).normal(size=(frame_count, label_count))
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def enumerate_texts(frames, labels):
    spellings = ["" if label == "<blank>" else label.replace("▁", " ") for label in labels]
    totals = defaultdict(float)
    for path in product(range(len(labels)), repeat=len(frames)):
        text = "".join(spellings[label] for label, _ in groupby(path))
        totals[" ".join(text.split())] += math.exp(frames[range(len(frames)), path].sum())
    return {text: math.log(total) for text, total in totals.items()}


def compute_lm_score(lm, text, character_lm_weight):
    """Return the documented interpolation, from each model's scores of the complete sentence."""
    words = text.split()
    character_ids = lm.character_model.vocabulary.ids
    character_tokens = [[character_ids[character] for character in word + " "] for word in words] + [[END]]

    def sum_per_word(ngrams, context, parts):
        scores = ngrams.compute_log_probs(np.int32([*context, *(token for part in parts for token in part)]))
        return np.add.reduceat(scores, np.cumsum([len(context), *map(len, parts[:-1])]))

    character_log_probs = sum_per_word(lm.character_model, [START, character_ids[" "]], character_tokens)
    if lm.unit == "char":
        return character_log_probs.sum()
    tokens = [*map(lm._encode_word, words), [END]]
    token_log_probs = sum_per_word(lm.ngrams, [START], tokens)
    if character_lm_weight == 0:
        return token_log_probs.sum()
    is_in_vocabulary = np.array([UNKNOWN not in part for part in tokens])
    return np.log(
        (1 - character_lm_weight) * np.exp(token_log_probs) * is_in_vocabulary
        + character_lm_weight * np.exp(character_log_probs)
    ).sum()


def assert_scores_equal(decoder, frames, expected):
    hypotheses = decoder.nbest(frames, UNPRUNED_BEAM, UNPRUNED_BEAM)
    assert {hypothesis.text: hypothesis.score for hypothesis in hypotheses} == pytest.approx(
        expected, abs=1e-4
    )
    assert decoder.decode(frames, UNPRUNED_BEAM).text == hypotheses[0].text == max(expected, key=expected.get)
    return hypotheses


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES])
@pytest.mark.parametrize("seed", range(8))
def test_score_without_lm_sums_all_alignments(labels, seed):
    frames = generate_log_probs(seed, 1 + seed % 5, len(labels))
    assert_scores_equal(Decoder(labels, margin=math.inf), frames, enumerate_texts(frames, labels))


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES])
@pytest.mark.parametrize("unit", ["word", "subword", "char"])
@pytest.mark.parametrize("character_lm_weight", [0, 0.3, 1])
def test_score_with_lm_matches_documented_formula(labels, unit, character_lm_weight):
    lm = LanguageModel.build(TEXT, order=3, unit=unit)
    weights = Weights(lm=0.7, word=0.4, letter=-0.2, spelling=character_lm_weight, rarity=0, blank=0)
    frames = generate_log_probs(len(unit), 10 - len(labels), len(labels))
    expected = {
        text: acoustic
        + 0.7 * compute_lm_score(lm, text, character_lm_weight)
        + 0.4 * len(text.split())
        - 0.2 * len(text.replace(" ", ""))
        for text, acoustic in enumerate_texts(frames, labels).items()
    }
    best = assert_scores_equal(Decoder(labels, lm, weights=weights, margin=math.inf), frames, expected)[0]
    assert best.lm_score == pytest.approx(compute_lm_score(lm, best.text, character_lm_weight))


def test_plain_weights_give_standard_shallow_fusion():
    lm, frames = LanguageModel.build(TEXT), generate_log_probs(0, 6, 4)
    expected = {
        text: acoustic + 0.5 * math.log(10) * lm.score(text) + len(text.split())
        for text, acoustic in enumerate_texts(frames, CHARACTERS).items()
    }
    assert_scores_equal(
        Decoder(CHARACTERS, lm, weights=Weights.plain(0.5, 1), margin=math.inf), frames, expected
    )


def test_blank_weight_is_added_to_blank_column():
    frames = generate_log_probs(1, 5, 4)
    decoder = Decoder(CHARACTERS, weights=Weights(0, 0, 0, rarity=0, blank=-1), margin=math.inf)
    assert_scores_equal(decoder, frames, enumerate_texts(frames - [1, 0, 0, 0], CHARACTERS))


@pytest.mark.parametrize("seed", range(4))
def test_hotword_bonus_applies_to_each_complete_match(seed):
    frames, hotwords = generate_log_probs(seed, 6, 4), ["ab", "abab", "a b", "b a b"]

    def compute_bonus(text):
        padded = f" {text} "
        # Of the hotwords that end at one position, only the longest counts.
        ends = (padded[:end] for end in range(len(padded) + 1))
        return sum(
            max((len(word) for word in hotwords if end.endswith(f" {word} ")), default=0) for end in ends
        )

    expected = {
        text: score + 1.5 * compute_bonus(text) for text, score in enumerate_texts(frames, CHARACTERS).items()
    }
    assert_scores_equal(Decoder(CHARACTERS, hotwords=hotwords, margin=math.inf), frames, expected)


@pytest.mark.parametrize("seed", range(10))
def test_closed_lexicon_returns_best_in_lexicon_text(seed):
    frames, lexicon = generate_log_probs(seed, 6, 4), {"aba", "b"}
    allowed = {
        text: score
        for text, score in enumerate_texts(frames, CHARACTERS).items()
        if lexicon >= set(text.split())
    }
    assert Decoder(CHARACTERS, lexicon=lexicon).decode(frames).text == max(allowed, key=allowed.get)


@pytest.mark.parametrize("seed", range(20))
def test_default_pruning_is_exact_on_small_input(seed):
    frames = generate_log_probs(seed, 5, 4)
    expected = enumerate_texts(frames, CHARACTERS)
    assert Decoder(CHARACTERS).decode(frames).text == max(expected, key=expected.get)


def test_acoustic_scores_are_independent_of_weights():
    labels, frames = ["", "a", "b"], generate_log_probs(3, 7, 3)
    expected = enumerate_texts(frames, labels)
    hypotheses = Decoder(labels, LanguageModel.build(TEXT)).nbest(frames + 5, 6)
    assert len({hypothesis.text for hypothesis in hypotheses}) == 6
    assert [hypothesis.acoustic_score for hypothesis in hypotheses] == pytest.approx(
        [expected[hypothesis.text] for hypothesis in hypotheses], abs=1e-4
    )
    assert [hypothesis.score for hypothesis in hypotheses] == sorted(
        (hypothesis.score for hypothesis in hypotheses), reverse=True
    )


@pytest.mark.parametrize("seed", range(5))
def test_beam_of_one_without_lm_is_greedy(seed):
    frames = generate_log_probs(seed, 40, 4)
    expected = " ".join("".join(CHARACTERS[label] for label, _ in groupby(frames.argmax(1))).split())
    assert Decoder(CHARACTERS).decode(frames, 1).text == greedy_text(frames, CHARACTERS) == expected


def test_quickselect_matches_sorting():
    rng = np.random.default_rng(0)
    for count in rng.integers(1, 30, 200):
        values, k = rng.integers(0, 9, count).astype(float), rng.integers(1, count + 1)
        assert select_kth_largest.py_func(values.copy(), count, k) == np.sort(values)[-k]
