"""The surprisal of a spelling, and the hotword bonus that depends on it."""

import math

import numba
import numpy as np
import pytest
from decoding.test_decoder import LABELS, make_log_probs

from fewhours import Decoder, LanguageModel
from fewhours.decoding.surprisal import SurprisalModel


@pytest.fixture(scope="module")
def lm():
    return LanguageModel.build(["the cat sat", "the hat sat", "the cat ran", "cats ran"] * 5, "en")


@pytest.mark.parametrize("context", [" ca", "at"])
def test_continuations_of_a_pattern_sum_to_its_probability(lm, context):
    model = SurprisalModel(lm.character_model)
    characters = [token for token in lm.character_model.vocabulary.tokens if len(token) == 1]
    total = sum(math.exp(-model.compute_surprisal(context + character)) for character in characters)
    # The remainder belongs to unseen characters and the end of the sentence.
    assert 0.9 < total / math.exp(-model.compute_surprisal(context)) <= 1.001


def test_surprisal_ignores_the_case_of_the_labels(lm):
    model = SurprisalModel(lm.character_model)
    assert model.compute_surprisal(" CAT ") == model.compute_surprisal(" cat ")


def test_serialization_round_trips(lm):
    for model in (SurprisalModel(lm.character_model), SurprisalModel()):
        restored = SurprisalModel.from_bytes(model.to_bytes())
        assert restored.compute_surprisal(" tact ") == model.compute_surprisal(" tact ") > 0


def test_restored_model_needs_no_further_compilation(lm):
    restored = SurprisalModel.from_bytes(SurprisalModel(lm.character_model).to_bytes())
    assert numba.typeof(restored.character_model.tables) == numba.typeof(lm.character_model.tables)


def test_probable_hotword_gets_a_smaller_bonus_than_an_improbable_one(lm):
    def measure_bonus(word):
        log_probs = make_log_probs(word, confidence=1 - 1e-9)
        decoders = Decoder(LABELS, lm), Decoder(LABELS, lm, hotwords=[word])
        return np.diff([decoder.nbest(log_probs, 1)[0].score for decoder in decoders]).item()

    assert measure_bonus("the") == pytest.approx(1.5, abs=0.01)
    assert 4.5 < measure_bonus("hce") <= 9.01
