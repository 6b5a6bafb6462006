"""Acoustic evidence for sentence boundaries, on synthetic vowels."""

from dataclasses import replace

import numpy as np
import pytest

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Clip, Utterance
from fewhours.postprocessing.acoustics import extract_speech_frames, locate_word_gaps
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.postprocessing.prosody import train_prosody_model
from fewhours.postprocessing.sentences import SentenceModel
from fewhours.postprocessing.training import train_postprocessor
from fewhours.text import Normalizer
from fewhours.transcript import Segment, Word
from fewhours.vad.chunking import AudioChunk

PHRASE_SECONDS, PAUSE_SECONDS = 1.2, 0.4


def synthesize_phrase(pitch=150.0, final_octaves=0.0, formant=600.0):
    """Return a vowel whose pitch moves by `final_octaves` in its last quarter, and then a pause."""
    progress = np.linspace(0, 1, round(PHRASE_SECONDS * SAMPLE_RATE))
    phases = 2 * np.pi * np.cumsum(pitch * 2 ** (final_octaves * np.clip(4 * progress - 3, 0, 1)))
    harmonics = np.arange(1, 13)
    amplitudes = 0.05 / (1 + np.abs(harmonics * pitch - formant) / 300)
    vowel = amplitudes @ np.sin(np.outer(harmonics, phases / SAMPLE_RATE))
    samples = np.pad(vowel, (0, round(PAUSE_SECONDS * SAMPLE_RATE)))
    return (samples + np.random.default_rng(round(pitch)).normal(0, 1e-3, len(samples))).astype(np.float32)


def make_segment(phrase_count, start=0.0):
    starts = start + np.arange(phrase_count) * (PHRASE_SECONDS + PAUSE_SECONDS)
    words = tuple(Word("a", time, time + PHRASE_SECONDS, 1.0) for time in starts.tolist())
    return Segment(text=" ".join("a" * phrase_count), start=start, end=words[-1].end, words=words)


def score_phrases(model, phrases):
    chunk = AudioChunk(SAMPLE_RATE, np.concatenate(phrases))
    return model.score_boundaries(make_segment(len(phrases), chunk.start), chunk).words


@pytest.mark.parametrize("pitch", [80, 150, 320])
def test_pitch_is_tracked_without_octave_errors(pitch):
    assert 2 ** np.median(extract_speech_frames(synthesize_phrase(pitch)).pitches) == pytest.approx(
        pitch, 0.03
    )


def test_silence_is_measured_from_the_audio_and_not_the_word_times():
    frames = extract_speech_frames(np.concatenate([synthesize_phrase()] * 2))
    words = [Word("a", 0, 0.2, 1.0), Word("a", 0.6, 0.8, 1.0), Word("a", 1.6, 2.8, 1.0)]
    _, silences = locate_word_gaps(frames, words, 0)
    assert silences == pytest.approx([0, PAUSE_SECONDS], abs=0.05)


def test_change_of_voice_ends_a_sentence_without_training():
    phrases = [synthesize_phrase(110)] * 2 + [synthesize_phrase(230, formant=1200)] * 2
    words = score_phrases(SentenceModel(), phrases)
    assert words[2].boundary_logit > max(words[1].boundary_logit, words[3].boundary_logit)
    assert list(map(len, SentenceModel().split_words(words))) == [2, 2]


@pytest.mark.parametrize("final_octaves", [-0.5, 0.5])
def test_final_intonation_is_learned_from_clips(final_octaves, tmp_path):
    clips = []
    for index in range(55):
        phrases = [synthesize_phrase(130 + index, octaves) for octaves in (-final_octaves, final_octaves)]
        (path := tmp_path / f"{index:02}.wav").write_bytes(encode_audio(samples := np.concatenate(phrases)))
        clips.append(Clip(Utterance(text="a b c", id=path.stem, audio=path), "a b c", len(samples), ""))
    trained = train_postprocessor(Normalizer.for_language("und"), ["a b c"], clips)
    trained.save(path := tmp_path / "postprocessor.json")
    model, signs = Postprocessor.load(path).sentences, (-1, 1, -1, -1, 1, -1, 1)
    words = score_phrases(model, [synthesize_phrase(160, sign * final_octaves) for sign in signs])
    assert list(map(len, model.split_words(words))) == [2, 3, 2]


def test_clips_without_inner_pauses_give_no_prosody_model():
    assert train_prosody_model([synthesize_phrase()] * 55) is None


@pytest.mark.parametrize("sample_count", [0, 1, 400, 5000])
@pytest.mark.parametrize("level", [0, 0.1])
def test_short_or_silent_audio_gives_finite_logits(sample_count, level):
    samples = np.random.default_rng(0).normal(0, level, sample_count).astype(np.float32)
    segment = SentenceModel().score_boundaries(make_segment(3), AudioChunk(0, samples))
    assert np.isfinite([word.boundary_logit for word in segment.words]).all()
    assert replace(segment, words=make_segment(3).words) == segment
