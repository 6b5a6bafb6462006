"""The users of quick heads: mismatch ranking, and segmentation of long clips."""

import json
from dataclasses import replace

import numpy as np
import pytest
from inference.tones import detect_speech_by_level, generate_noise, make_tone_recognizer
from tiny import FAST_CTC_SETTINGS, WORDS, save_tiny_checkpoint, synthesize_tones, write_corpus

from fewhours.audio import encode_audio
from fewhours.corpus import Split, Utterance, inspect, make_sentence_key, read_corpus
from fewhours.errors import UserError
from fewhours.inference import loading
from fewhours.text import Normalizer
from fewhours.training.recipe import read_recipe
from fewhours.vad import silero
from fewhours.workflows import mismatch
from fewhours.workflows.corpus_check import check_corpus
from fewhours.workflows.train import head_trainer, segmentation

NORMALIZER = Normalizer.for_language("und")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), sentence_count=60)


@pytest.fixture(scope="module")
def clips(corpus):
    return inspect(read_corpus(corpus), NORMALIZER)


@pytest.fixture
def tiny_heads(monkeypatch, tmp_path):
    recipe = read_recipe(
        "laptop", FAST_CTC_SETTINGS | {"model": save_tiny_checkpoint("whisper", tmp_path / "encoder")}
    )
    monkeypatch.setattr(head_trainer, "RECIPE", recipe)
    monkeypatch.setattr(mismatch, "MIN_RANKING_MINUTES", 0)
    monkeypatch.setattr(segmentation, "MIN_TRAINING_SECONDS", 0)


@pytest.fixture
def long_clip(tmp_path, monkeypatch):
    """A clip of 12 sentences that starts 5 s into its recording, and those sentences."""
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    rng = np.random.default_rng(0)
    sentences = [" ".join(rng.choice(WORDS, 4)) for _ in range(12)]
    blocks = [generate_noise(5)]
    for seed, sentence in enumerate(sentences):
        blocks += [synthesize_tones(sentence, seed), generate_noise(1.2)]
    path = tmp_path / "long.wav"
    path.write_bytes(encode_audio(np.concatenate(blocks)))
    utterance = Utterance(id="long", audio=path, text=". ".join(sentences), speaker="anu", start=5)
    return inspect([utterance], NORMALIZER)[0], sentences


@pytest.mark.usefixtures("tiny_heads")
def test_wrong_transcripts_rank_first_under_cross_validation(clips, monkeypatch):
    corrupted = [replace(clips[0], text="kum kum"), replace(clips[1], text="amma " * 40 + "kai")]
    training_keys, train, compute_losses = [], head_trainer.HeadTrainer.train_head, mismatch._compute_losses

    def record_training(heads, training_clips, stage):
        training_keys.append({make_sentence_key(clip.text) for clip in training_clips})
        train(heads, training_clips, stage)

    def assert_held_out(heads, scored_clips):
        assert training_keys[-1].isdisjoint(make_sentence_key(clip.text) for clip in scored_clips)
        return compute_losses(heads, scored_clips)

    monkeypatch.setattr(head_trainer.HeadTrainer, "train_head", record_training)
    monkeypatch.setattr(mismatch, "_compute_losses", assert_held_out)
    ranking = mismatch.rank_mismatches([*corrupted, *clips[2:]], NORMALIZER)
    assert [clip for clip, _ in ranking[:2]] == corrupted[::-1]
    assert (len(ranking), len(training_keys)) == (len(clips), 3)


def test_check_ranks_with_the_given_model(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load", lambda *_: make_tone_recognizer())
    directory = write_corpus(tmp_path, sentence_count=5)
    (directory / "3.wav").write_bytes(encode_audio(synthesize_tones("i")))
    arguments = ["corpus", "check", directory, "--model", "m"]
    assert "clips.tsv:5" in cli(*arguments).out.splitlines()[-5]
    ranking = json.loads(cli(*arguments, "--json").out)["mismatches"]
    assert [entry["score"] > 0 for entry in ranking] == [True, False, False, False, False]
    assert ranking[0]["id"] == "3"


def test_corpus_too_small_to_rank_is_still_checked(corpus, clips):
    with pytest.raises(UserError) as raised:
        mismatch.rank_mismatches(clips, NORMALIZER)
    assert (raised.value.code, raised.value.parameter) == ("corpus_too_small", "model")
    result = check_corpus(corpus)
    assert (len(result.clips), result.mismatches) == (len(clips), [])


@pytest.mark.usefixtures("tiny_heads")
def test_long_clip_is_segmented_into_matching_sentences(clips, long_clip):
    clip, sentences = long_clip
    test_clip = replace(clips[0], text=sentences[3])
    split = segmentation.segment_long_clips(Split([*clips[1:], clip], [], [test_clip]), NORMALIZER, 30)
    segments, recognizer = split.train[len(clips) - 1 :], make_tone_recognizer()
    assert [segment.text for segment in segments] == sentences[:3] + sentences[4:]
    assert all(recognizer.transcribe(segment.utterance.load()).text == segment.text for segment in segments)
    assert [excluded.text for excluded, _ in split.left_out] == [sentences[3]]


def test_unalignable_long_clip_stays_in_train(long_clip):
    clip = replace(long_clip[0], utterance=replace(long_clip[0].utterance, text="other words"))
    split = Split([clip], [], [])
    assert segmentation.segment_long_clips(split, NORMALIZER, 30, make_tone_recognizer()).train == [clip]
    assert "`model`" in segmentation.segment_long_clips(split, NORMALIZER, 30).notes[0]
