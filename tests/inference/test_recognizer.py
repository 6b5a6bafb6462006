"""Recognizers loaded from pretrained checkpoints."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tiny import save_tiny_ctc_checkpoint, synthesize_tones
from tiny_whisper import save_tiny_whisper_checkpoint

import fewhours
from fewhours.decoding.decoder import get_default_weights
from fewhours.lm.neural import EMPTY_LSTM, NeuralModel


@pytest.fixture(scope="module")
def ctc_checkpoint(tmp_path_factory):
    return save_tiny_ctc_checkpoint(tmp_path_factory.mktemp("ctc"))


@pytest.fixture(scope="module")
def whisper_recognizer(tmp_path_factory):
    return fewhours.load(save_tiny_whisper_checkpoint(tmp_path_factory.mktemp("whisper")))


def test_ctc_checkpoint_matches_transformers(ctc_checkpoint):
    samples = synthesize_tones("amma kai muk")
    feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(ctc_checkpoint)
    inputs = feature_extractor(samples, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.AutoModelForCTC.from_pretrained(ctc_checkpoint)(**inputs).logits[0]
    characters = "".join(" AMIKU"[label] for label in logits.argmax(-1).unique_consecutive() if label < 6)
    recognizer = fewhours.load(ctc_checkpoint)
    assert recognizer.transcribe(samples).text == " ".join(characters.split()) != ""
    np.testing.assert_allclose(recognizer.compute_log_probs(samples), logits.log_softmax(-1), atol=0.05)


def test_checkpoint_language_model_is_loaded(tmp_path):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    assert not fewhours.load(checkpoint).has_lm
    (tmp_path / "language_model").mkdir()
    fewhours.LanguageModel.build(["amma kai", "muk"]).save_arpa(tmp_path / "language_model/5gram.arpa")
    (tmp_path / "language_model/unigrams.txt").write_text("amma\nkai\nmuk\n")
    attributes = '{"alpha": 0.7, "beta": 1.5, "unk_score_offset": -10.0, "score_boundary": true}'
    (tmp_path / "language_model/attrs.json").write_text(attributes)
    recognizer = fewhours.load(checkpoint)
    assert recognizer.has_lm and recognizer.search.decoder.weights.lm == 0.7


def test_transcribe_all_keeps_order_with_empty_and_silent_audio(ctc_checkpoint):
    recordings = [
        np.zeros(0, np.float32),
        synthesize_tones("kai"),
        np.zeros(160_000, np.float32),
        synthesize_tones("a")[:399],
    ]
    texts = [transcript.text for transcript in fewhours.load(ctc_checkpoint).transcribe_all(recordings)]
    assert len(texts) == 4 and texts[0] == texts[2] == "" != texts[1]


def test_select_language_sets_whisper_prefix_on_a_copy(whisper_recognizer):
    tamil_prefix = whisper_recognizer.search.tokenizer.build_prefix("ta")
    assert whisper_recognizer.select_language("ta-IN").prefix == tamil_prefix != whisper_recognizer.prefix
    with pytest.raises(fewhours.UserError) as error:
        whisper_recognizer.select_language("dv")
    assert (error.value.code, error.value.parameter) == ("unsupported_language", "lang")


def test_log_probs_require_a_ctc_head(whisper_recognizer):
    with pytest.raises(fewhours.UserError) as error:
        whisper_recognizer.compute_log_probs(synthesize_tones("kai"))
    assert error.value.code == "no_ctc_head"


def test_whisper_gets_the_default_weights_of_the_ngrams_alone(tmp_path):
    lm = fewhours.LanguageModel.build(["amma kai"])
    neural_lm = replace(lm, neural_model=NeuralModel(EMPTY_LSTM, lm.character_model))
    recognizer = fewhours.load(save_tiny_whisper_checkpoint(tmp_path), lm=neural_lm, runtime="torch")
    assert recognizer.search.lm_decoder.weights == get_default_weights(lm)
