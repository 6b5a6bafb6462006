"""Files that a release wrote open in every later one. Never edit `stored/`: add a directory per version.

The models are tiny networks trained on the tones of `tiny`. The Whisper has gates, feedback and morphs.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tiny import FAST_CTC_SETTINGS, synthesize_tones, write_corpus

import fewhours
from fewhours.corpus import read_corpus
from fewhours.decoding import Weights
from fewhours.formats import read_segments
from fewhours.model_store.directory import FORMAT_VERSION
from fewhours.text.morphs import MorphModel

STORED = Path(__file__).parent / "stored"
EXPECTED_TEXTS = {"v1": "kum amma aki", "v2": "Kum amma aki."}
parametrize_versions = pytest.mark.parametrize(
    "stored", sorted(STORED.glob("v*")), ids=lambda directory: directory.name
)


def test_current_format_version_has_fixtures():
    assert (STORED / f"v{FORMAT_VERSION}").is_dir()


@parametrize_versions
@pytest.mark.parametrize("kind", ["ctc", "whisper"])
@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_stored_model_transcribes_with_word_times(stored, kind, runtime, monkeypatch):
    monkeypatch.setenv("FEWHOURS_RUNTIME", runtime)
    recognizer = fewhours.load(stored / kind)
    assert type(recognizer.model).__name__.startswith("Onnx") == (runtime == "onnx")
    transcript = recognizer.transcribe(synthesize_tones("kum amma aki"))
    assert recognizer.has_lm and transcript.text == EXPECTED_TEXTS[stored.name]
    assert [word.start for word in transcript.words] == pytest.approx([0.07, 0.63, 1.35], abs=0.06)


@parametrize_versions
def test_stored_model_can_be_retrained(stored, tmp_path):
    settings = FAST_CTC_SETTINGS | {
        "training.epochs": 1,
        "training.learning_rate": 1e-5,
        "adapting.epochs": 1,
        "decoding.lm": "none",
    }
    corpus = write_corpus(tmp_path / "corpus", 16, seed=1)
    trained = fewhours.train(
        corpus, out=tmp_path / "m", model=stored / "ctc", recipe="laptop", settings=settings
    )
    assert trained.cer < 10


@parametrize_versions
def test_stored_language_model_scores_are_unchanged(stored):
    lm = fewhours.LanguageModel.load(stored / "english.lm")
    scores = lm.score("The cat sat on the log."), lm.score("a zebra sat")
    assert scores == pytest.approx((-1.92387, -4.84824), abs=1e-4)


@parametrize_versions
def test_stored_morph_model_and_manifest_load(stored):
    assert MorphModel.load(stored / "whisper/morphs.json").split_into_tokens("ammakai") == "am ma ka i"
    [clip] = read_corpus(stored / "manifest.jsonl")
    assert (clip.id, clip.audio.name, clip.text, clip.speaker) == ("one", "talk.wav", "Amma kai.", "anu")
    assert (clip.language, clip.start, clip.end, clip.split) == ("sw", 0.5, 2.0, "dev")


@parametrize_versions
def test_stored_transcript_json_loads_as_draft(stored):
    [segment] = read_segments(stored / "transcript.json")
    assert (fewhours.normalize(segment.text), segment.is_draft) == ("kum amma aki", True)


def test_stored_manifest_keeps_its_channel():
    assert [clip.channel for clip in read_corpus(STORED / "v2" / "manifest.jsonl")] == [2]


def test_stored_language_model_keeps_its_orthography():
    lm = fewhours.LanguageModel.load(STORED / "v2" / "orthography.lm")
    assert lm.normalizer("Ka:lu, 'ema'!") == "ka:lu 'ema'"


def test_stored_neural_model_keeps_its_scores():
    lm, labels = fewhours.LanguageModel.load(STORED / "v2" / "neural.lm"), ["", " ", *"aikmu"]
    frames = np.log(np.eye(len(labels))[[labels.index(label) for label in "kau"]] + 1e-9)
    frames[2, labels.index("i")] = -0.1
    decoder = fewhours.Decoder(labels, lm, weights=replace(Weights.acoustic(), neural=1))
    scores = {hypothesis.text: hypothesis.score for hypothesis in decoder.nbest(frames)}
    assert scores == pytest.approx({"kau": 3.066, "kai": -4.282}, abs=0.01)
