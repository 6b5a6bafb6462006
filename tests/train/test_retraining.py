"""Retraining, self-training and the learning curve, which share one trained model."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import FAST_CTC_SETTINGS, raises_user_error, save_tiny_checkpoint, write_corpus

import fewhours
from fewhours.corpus import Clip, inspect, read_corpus
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.model_store.directory import ModelDirectory
from fewhours.models.ctc_network import CtcNetwork
from fewhours.training.settings import SelfTrainingSettings
from fewhours.vad import silero
from fewhours.workflows.train import dev_search, learning_curve, lora
from fewhours.workflows.train.ctc_stages import CtcStages
from fewhours.workflows.train.self_training import PseudoLabel, select_confident_clips

LOOP_SETTINGS = {key: FAST_CTC_SETTINGS[f"training.{key}"] for key in ("batch_seconds", "precision")}
RETRAINING_SETTINGS = {"training": LOOP_SETTINGS}
PARENT_SETTINGS = FAST_CTC_SETTINGS | {
    "encoder.layers": 3,
    "encoder.averaged": 2,
    "training.epochs": 10,
    "adapting.epochs": 1,
}
SELF_TRAINING_SETTINGS = PARENT_SETTINGS | {"self_training": {"rounds": 2, "head_epochs": 1}}


@pytest.fixture(scope="module", autouse=True)
def tone_settings():
    """Accept tones as speech, measure the curve of a short run, and skip the slow tuning of weights."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(silero, "is_background_noise", lambda samples: False)
        patch.setattr(learning_curve, "MIN_STEP_COUNT", 0)
        patch.setattr(learning_curve, "COST_FRACTION_WITH_LORA", 0.5)
        patch.setattr(dev_search.Decoder, "tune", lambda decoder, *_: decoder)
        yield


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def new_corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("new_corpus"), 8, seed=3)


@pytest.fixture(scope="module")
def train_from_checkpoint(corpus, tmp_path_factory):
    checkpoint = save_tiny_checkpoint("w2v-bert", tmp_path_factory.mktemp("checkpoint"))
    return lambda **options: fewhours.train(
        corpus, "xx", out=tmp_path_factory.mktemp("model"), model=checkpoint, **options
    )


@pytest.fixture(scope="module")
def parent(train_from_checkpoint):
    return train_from_checkpoint(settings=PARENT_SETTINGS)


@pytest.fixture
def retrain(parent, corpus, new_corpus, tmp_path):
    def retrain_parent(overrides=(), corpora=(corpus, new_corpus), lang=(), model=parent.path, name="model"):
        settings = RETRAINING_SETTINGS | dict(overrides)
        return fewhours.train(corpora, lang, out=tmp_path / name, model=model, settings=settings)

    return retrain_parent


@pytest.fixture
def set_dev_wers(monkeypatch):
    """Return a function that sets the WERs of the next tunings on dev."""

    def set_wers(*wers):
        remaining, tune = iter(wers), CtcStages.tune_on_dev
        monkeypatch.setattr(
            CtcStages, "tune_on_dev", lambda stages: replace(tune(stages), wer=next(remaining), cer=0)
        )

    return set_wers


def have_equal_weights(first, second):
    first_weights, second_weights = (load_file(item.path / "model.safetensors") for item in (first, second))
    return all(torch.equal(weight, second_weights[name]) for name, weight in first_weights.items())


def test_forecast_and_curve_are_in_result_record_and_report(parent):
    subset_point, full_point = parent.summary.learning_curves["xx"]
    assert subset_point.speech_seconds == pytest.approx(full_point.speech_seconds / 4, abs=2)
    forecast, record = parent.forecasts["xx"], json.loads((parent.path / "training.json").read_text("utf-8"))
    assert forecast.speech_seconds == pytest.approx(2 * full_point.speech_seconds, abs=0.2)
    assert record["forecasts"]["xx"]["wer"] == parent.to_dict()["forecasts"]["xx"]["wer"] == forecast.wer
    assert str(forecast) in (parent.path / "report.html").read_text("utf-8")


def test_learning_curve_does_not_change_the_model(parent, train_from_checkpoint, monkeypatch):
    monkeypatch.setattr(learning_curve, "MIN_STEP_COUNT", 10**6)
    result = train_from_checkpoint(settings=PARENT_SETTINGS)
    assert not result.summary.learning_curves and have_equal_weights(result, parent)


def test_short_schedule_runs_frozen_layers_only_on_new_clips(parent, retrain, monkeypatch, set_dev_wers):
    calls = []

    def record_calls(name):
        method = getattr(CtcNetwork, name)
        monkeypatch.setattr(
            CtcNetwork,
            name,
            lambda network, clip: calls.append((name, network.has_trainable_layers)) or method(network, clip),
        )

    record_calls("run_frozen_batch")
    record_calls("run_remaining_layers")
    set_dev_wers(0)
    result = retrain()
    parent_splits, splits = (ModelDirectory(item.path).read_clip_splits() for item in (parent, result))
    new_digests = splits.keys() - parent_splits.keys()
    assert parent_splits.items() <= splits.items() and {splits[key] for key in new_digests} == {"train"}
    assert calls.count(("run_frozen_batch", True)) == len(new_digests)
    assert calls.count(("run_remaining_layers", True)) == list(splits.values()).count("dev")
    assert result.summary.retraining.schedule == "short" and len(result.history.epochs) == 1
    assert "The starting model's dev and test clips were kept." in result.evaluation.notes
    assert result.summary.learning_curves == parent.summary.learning_curves
    assert result.summary.full_schedule_seconds == parent.summary.full_schedule_seconds
    assert not have_equal_weights(result, parent) and result.cer < 10


def test_worse_network_is_reverted_and_its_clips_stay_new(parent, corpus, retrain, tmp_path):
    corpora = corpus, write_corpus(tmp_path / "new", 4, seed=3, transform_text=lambda text: text + "z")
    result = retrain({"adapting.learning_rate": 1.0, "adapting.head_learning_rate": 1.0}, corpora)
    retraining = result.summary.retraining
    assert retraining.kept_from_parent != "nothing" and have_equal_weights(result, parent)
    assert result.summary.dev_wer <= retraining.parent_dev_wer == parent.summary.dev_wer
    assert fewhours.evaluate(result.path, corpus, "dev").wer == result.summary.dev_wer
    successor = retrain(corpora=corpora, model=result.path, name="successor")
    assert successor.summary.retraining.new_seconds == retraining.new_seconds > 0


def test_parent_lm_is_kept_if_the_new_one_is_worse(parent, retrain, set_dev_wers):
    set_dev_wers(200, 200)
    result = retrain()
    assert (result.path / "xx.lm").read_bytes() == (parent.path / "xx.lm").read_bytes()
    assert sorted(result.evaluation.texts) == sorted(parent.evaluation.texts)


@pytest.mark.parametrize(
    ("overrides", "suffix"),
    [({"training.epochs": 1}, ""), ({"training.epochs": 1, "retraining.repeats": 1}, "zzz")],
)
def test_explicit_epochs_or_frequent_new_character_select_full_schedule(
    corpus, retrain, tmp_path, overrides, suffix
):
    new_corpus = write_corpus(tmp_path / "new", 6, seed=3, transform_text=lambda text: text + suffix)
    result = retrain(overrides | {"adapting.epochs": 0}, (corpus, new_corpus))
    assert result.summary.retraining.schedule == "full"


def test_growth_is_counted_from_last_full_schedule(parent, retrain, tmp_path):
    record_path = shutil.copytree(parent.path, tmp_path / "parent") / "training.json"
    record = json.loads(record_path.read_text("utf-8"))
    record["summary"]["full_schedule_seconds"] /= 2
    record_path.write_text(json.dumps(record))
    overrides = {"training.epochs": 1, "adapting.epochs": 0, "retraining.repeats": 1}
    assert retrain(overrides, name="short").summary.retraining.schedule == "short"
    assert retrain(overrides, model=record_path.parent).summary.retraining.schedule == "full"


def test_corrected_clip_is_new_and_overlong_clip_stays_new(
    parent, corpus, retrain, set_dev_wers, monkeypatch
):
    splits = ModelDirectory(parent.path).read_clip_splits()
    clips = inspect(read_corpus(corpus), parent.evaluation.normalizer)
    shortest, *others, longest = sorted(
        (clip for clip in clips if splits[clip.digest] == "train"), key=lambda clip: clip.sample_count
    )
    corrected = [shortest, others[0], longest]
    rows = [replace(clip.utterance, text=clip.text + "a" * (clip in corrected)) for clip in clips]
    monkeypatch.setattr(lora, "MAX_CHUNK_SECONDS", longest.duration_seconds - 0.01)
    set_dev_wers(0)
    summary = retrain(corpora=[rows]).summary
    assert summary.retraining.schedule == "short"
    assert summary.retraining.new_seconds == pytest.approx(sum_duration_seconds(corrected), abs=0.06)
    assert len(summary.learned_examples) == len(parent.summary.learned_examples) - 1


def test_other_language_is_transfer(retrain):
    assert retrain({"training.epochs": 1, "adapting.epochs": 0}, lang="tr").summary.retraining is None


def test_self_training_keeps_improving_rounds(
    parent, corpus, new_corpus, train_from_checkpoint, set_dev_wers, monkeypatch
):
    trained_clips, train_lora = [], CtcStages.train_lora
    monkeypatch.setattr(
        CtcStages,
        "train_lora",
        lambda stages, clips, settings: trained_clips.extend(clips) or train_lora(stages, clips, settings),
    )
    set_dev_wers(30, 22, 25, 20)
    result = train_from_checkpoint(untranscribed=[corpus, new_corpus], settings=SELF_TRAINING_SETTINGS)
    rounds = [(item.component, item.is_kept) for item in result.summary.self_training]
    assert rounds == [("network", True), ("network", False), ("language model", True)]
    assert result.summary.dev_wer == 20 and not have_equal_weights(result, parent)
    references = {utterance.audio.resolve(): utterance.text for utterance in read_corpus(new_corpus)}
    pseudo_labeled = [clip for clip in trained_clips if not clip.utterance.text]
    assert pseudo_labeled and all(clip.utterance.audio.resolve() in references for clip in pseudo_labeled)
    expected_texts = [references[clip.utterance.audio.resolve()] for clip in pseudo_labeled]
    assert fewhours.score(expected_texts, [clip.text for clip in pseudo_labeled]).cer < 10
    arrays, parent_arrays = (
        fewhours.LanguageModel.load(item.path / "xx.lm").to_arrays() for item in (result, parent)
    )
    changed_names = {name for name in arrays if not np.array_equal(arrays[name], parent_arrays.get(name))}
    assert "spelling.bits" in changed_names and not any(name.startswith("ngrams") for name in changed_names)
    assert "words of the untranscribed" in " ".join(result.summary.format_notes())
    for name in ("xx.postprocessor.json", "clips.json"):
        assert (result.path / name).read_bytes() == (parent.path / name).read_bytes()


def test_self_training_that_is_worse_on_dev_is_discarded(
    parent, new_corpus, train_from_checkpoint, set_dev_wers
):
    set_dev_wers(30, 31, 31)
    result = train_from_checkpoint(untranscribed=new_corpus, settings=SELF_TRAINING_SETTINGS)
    assert [item.is_kept for item in result.summary.self_training] == [False, False]
    assert (result.path / "xx.lm").read_bytes() == (parent.path / "xx.lm").read_bytes()
    assert have_equal_weights(result, parent) and result.history == parent.history


def test_fully_transcribed_audio_gives_no_round_and_a_note(corpus, train_from_checkpoint):
    result = train_from_checkpoint(untranscribed=corpus, settings=SELF_TRAINING_SETTINGS)
    assert result.summary.self_training == [] and len(result.summary.format_notes()) == 1


def test_pretraining_setting_conflicts_with_self_training(corpus, train_from_checkpoint):
    with raises_user_error("setting_has_no_effect", parameter="pretraining.epochs"):
        train_from_checkpoint(
            untranscribed=corpus, settings=SELF_TRAINING_SETTINGS | {"pretraining.epochs": 1}
        )


@pytest.mark.parametrize(("scale", "dev_wer"), [(1, 10), (0.05, 95)])
def test_confidence_filter_applies_relative_minimum_and_then_fraction(scale, dev_wer):
    values = (0.5, 0.1, 0.9, 0.3, 0.7)
    labels = [PseudoLabel(Clip(None, str(value), 16_000, ""), scale * value) for value in values]
    settings = SelfTrainingSettings(min_confidence=0.2, kept_fraction=0.5)
    assert [clip.text for clip in select_confident_clips(labels, settings, dev_wer)] == ["0.9", "0.7"]
