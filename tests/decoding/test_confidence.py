"""Word confidence, its calibration, and alternatives."""

import numpy as np
import pytest
from decoding.test_decoder import LABELS, make_log_probs

from fewhours import Decoder, LanguageModel
from fewhours.decoding.alternatives import find_replaced_range
from fewhours.decoding.calibration import DEFAULT_WITH_LM, WordFeatures, compute_sigmoid, fit_coefficients
from fewhours.decoding.confidence import calibrate_confidence, estimate_confidence, mark_correct_words

CERTAIN = 1 - 1e-9


@pytest.fixture(scope="module")
def decoder():
    return Decoder(LABELS, LanguageModel.build(["the cat sat", "the hat sat", "the cat ran", "a hat"], "en"))


def decode_words(decoder, log_probs, beam=64):
    return estimate_confidence(decoder, log_probs, decoder.decode(log_probs, beam))


def test_ambiguous_word_gets_low_confidence_and_its_competitor(decoder):
    words = decode_words(decoder, make_log_probs("the c/hat sat", confidence=CERTAIN))
    assert [(word.text, word.alternatives) for word in words] == [("the", ()), ("cat", ("hat",)), ("sat", ())]
    assert words[1].confidence < 0.75 and min(words[0].confidence, words[2].confidence) > 0.95


def test_confidence_does_not_depend_on_the_number_of_other_uncertain_words(decoder):
    words = decode_words(decoder, make_log_probs("the c/hat sat " * 40, confidence=CERTAIN))
    assert {word.alternatives for word in words[1::3]} == {("hat",)}
    assert np.ptp([word.confidence for word in words[4::3]]) < 0.01


@pytest.mark.parametrize(
    ("space_probability", "expected"),
    [
        (0.55, [("a", ()), ("cat", ("catsat",)), ("sat", ("catsat",))]),
        (0.45, [("a", ()), ("catsat", ("cat sat",))]),
    ],
)
def test_alternatives_join_and_split_words(space_probability, expected):
    log_probs = make_log_probs("a cat sat", confidence=CERTAIN)
    log_probs[10, [LABELS.index(" "), 0]] = np.log([space_probability, 1 - space_probability])
    words = decode_words(Decoder(LABELS), log_probs, beam=1)
    assert [(word.text, word.alternatives) for word in words] == expected


@pytest.mark.parametrize(
    ("alternative", "expected"),
    [("shuna", range(1, 2)), ("shi na", range(1, 2)), ("allpashina", range(2)), ("shinakan", range(1, 3))],
)
def test_find_replaced_range(alternative, expected):
    assert find_replaced_range(["allpa", "shina", "kan"], 1, alternative) == expected


@pytest.mark.parametrize("labels", [["", " ", "a", "b"], ["", "▁a", "b", "▁ab", "<unk>", "▁", "a▁b"]])
@pytest.mark.parametrize("beam", [1, 8])
def test_estimation_keeps_texts_and_times_on_random_scores(labels, beam):
    rng, decoder = np.random.default_rng(0), Decoder(labels)
    for frame_count in range(40):
        logits = 3 * rng.standard_normal((frame_count, len(labels)), np.float32) - 10
        best = decoder.decode(logits, beam)
        words = estimate_confidence(decoder, logits, best)
        assert [(word.text, word.start, word.end) for word in words] == [
            (word.text, word.start, word.end) for word in best.words
        ]
        assert all(0 <= word.confidence <= 1 and word.text not in word.alternatives for word in words)


def test_fit_recovers_the_coefficients_from_many_words():
    rng, expected = np.random.default_rng(0), WordFeatures(1.0, 0.6, -0.3, 0.2, 0.0, 0.4, 0.1)
    features = np.column_stack([np.ones(20_000), rng.standard_normal((20_000, len(expected) - 1))])
    is_correct = rng.random(len(features)) < compute_sigmoid(features @ expected)
    assert fit_coefficients(features, is_correct, DEFAULT_WITH_LM) == pytest.approx(expected, abs=0.06)


def test_tiny_dev_set_stays_near_the_defaults(decoder):
    assert calibrate_confidence(decoder, [], []) == DEFAULT_WITH_LM
    log_probs = make_log_probs("the c/hat sat", confidence=CERTAIN)
    calibration = calibrate_confidence(decoder, [log_probs], ["the hat sat"])
    assert calibration.intercept < DEFAULT_WITH_LM.intercept
    assert calibration == pytest.approx(DEFAULT_WITH_LM, abs=0.3)


def test_mark_correct_words_ignores_deletions():
    assert mark_correct_words(["a", "x", "c", "e", "f"], "a b c d e f") == [True, False, True, True, True]
