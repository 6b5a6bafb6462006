"""Word boundaries at the pauses of a long recording."""

import numpy as np
import pytest
from inference.tones import generate_noise, make_tone_recognizer
from tiny import synthesize_tones

from fewhours.audio import SAMPLE_RATE
from fewhours.decoding import Decoder, greedy_text
from fewhours.decoding.pauses import MIN_PAUSE_FRAMES, insert_pause_spaces
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.transcript import Segment
from fewhours.vad.phrases import MIN_PHRASE_SECONDS, split_phrases

LABELS = ["", " ", "a", "b"]


def make_log_probs(path):
    """In `path`, an underscore is the blank."""
    return np.log(0.96 * np.eye(4)[["_ ab".index(label) for label in path]] + 0.01).astype(np.float32)


def make_speech(pause_seconds):
    return np.concatenate([synthesize_tones("ami"), generate_noise(pause_seconds), synthesize_tones("ku")])


def make_recognizer(long_clip_seconds):
    recognizer = make_tone_recognizer()
    recognizer.postprocessor = Postprocessor(long_clip_seconds=long_clip_seconds)
    return recognizer


@pytest.mark.parametrize(
    ("pause_seconds", "long_clip_seconds", "expected"),
    [(0.5, 0.7, "ami ku"), (0.05, 0.7, "amiku"), (0.5, 16, "amiku"), (0.5, None, "amiku")],
)
def test_pause_separates_words_in_chunk_longer_than_training_clips(
    level_vad, pause_seconds, long_clip_seconds, expected
):
    recognizer = make_recognizer(long_clip_seconds)
    samples = np.r_[make_speech(pause_seconds), generate_noise(31)]
    assert recognizer.transcribe(samples).text == expected
    [(_, log_probs)] = recognizer.compute_segment_log_probs(samples)
    assert greedy_text(log_probs, recognizer.labels) == expected


@pytest.mark.parametrize("segments", [None, [Segment(text="", start=0, end=1.2)]])
@pytest.mark.parametrize(("long_clip_seconds", "expected"), [(1, "ami ku"), (2, "amiku")])
def test_clips_and_given_segments_follow_same_rule(level_vad, segments, long_clip_seconds, expected):
    assert make_recognizer(long_clip_seconds).transcribe(make_speech(0.5), segments=segments).text == expected


@pytest.mark.parametrize(("long_clip_seconds", "expected"), [(2, [2, 2, 2]), (5, [2, 4]), (8, [6])])
def test_chunk_is_encoded_in_phrases_split_at_longest_pauses(level_vad, long_clip_seconds, expected):
    word, recognizer, durations = "amikuamikuami", make_recognizer(long_clip_seconds), []
    tones, encode = synthesize_tones(word), recognizer.encode
    recognizer.encode = lambda samples: durations.append(len(samples) // SAMPLE_RATE) or encode(samples)
    samples = np.r_[tones, generate_noise(0.6), tones, generate_noise(0.35), tones, generate_noise(31)]
    transcript = recognizer.transcribe(samples)
    assert durations == expected
    assert transcript.text.replace(" ", "") == 3 * word
    assert transcript.segments[-1].words[-1].end == pytest.approx(len(samples) / SAMPLE_RATE - 31, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_phrases_cover_chunk_and_have_minimum_duration(level_vad, seed):
    durations = np.random.default_rng(seed).choice([0.1, 0.3, 0.6, 2], 40)
    samples = np.concatenate(
        [generate_noise(value, 0.2 * (index % 2)) for index, value in enumerate(durations)]
    )
    phrases = split_phrases(samples, 2)
    np.testing.assert_array_equal(np.concatenate(phrases), samples)
    assert len(phrases) > 1 and all(phrase[0] == 0 for phrase in phrases[1:])
    assert min(map(len, phrases)) >= MIN_PHRASE_SECONDS * SAMPLE_RATE


@pytest.mark.parametrize("path", ["", "...", "...a...", "a ...b", "a... b"])
def test_edges_and_existing_spaces_are_unchanged(path):
    log_probs = make_log_probs(path.replace("...", "_" * MIN_PAUSE_FRAMES))
    np.testing.assert_array_equal(insert_pause_spaces(log_probs, LABELS), log_probs)


def test_alphabet_without_space_is_unchanged():
    log_probs = make_log_probs("a" + "_" * MIN_PAUSE_FRAMES + "b")
    np.testing.assert_array_equal(insert_pause_spaces(log_probs, ["", "c", "a", "b"]), log_probs)


@pytest.mark.parametrize("seed", range(20))
def test_only_spaces_are_added_and_frames_stay_normalized(seed):
    rng, decoder = np.random.default_rng(seed), Decoder(LABELS)
    log_probs = make_log_probs("".join(rng.choice([*" ab"]) + "_" * rng.integers(30) for _ in range(20)))
    original = log_probs.copy()
    actual = insert_pause_spaces(log_probs, LABELS)
    np.testing.assert_array_equal(log_probs, original)
    np.testing.assert_allclose(np.exp(actual).sum(1), 1, atol=1e-5)
    before, after = (decoder.decode(frames, 1).text.split() for frames in (original, actual))
    assert "".join(before) == "".join(after) and len(after) >= len(before)
