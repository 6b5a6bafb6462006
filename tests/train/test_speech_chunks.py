import shutil
from dataclasses import replace

import numpy as np
import pytest
from tiny import raises_user_error

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import read_corpus
from fewhours.vad import silero
from fewhours.workflows.train import speech_chunks
from fewhours.workflows.train.data import load_training_data
from fewhours.workflows.train.demo import DEMO_CORPUS
from fewhours.workflows.train.fingerprints import FingerprintIndex, compute_fingerprint
from fewhours.workflows.train.speech_chunks import sample_speech_chunks

PAUSE = np.zeros(2 * SAMPLE_RATE + 37, np.float32)


@pytest.fixture(scope="module")
def utterances():
    return read_corpus(DEMO_CORPUS / "train.tsv")[:12]


@pytest.fixture(scope="module")
def recording(utterances, tmp_path_factory):
    """Return a recording of 12 sentences, and an utterance in it for each."""
    path, samples, spans = tmp_path_factory.mktemp("recording") / "story.wav", PAUSE, []
    for utterance in utterances:
        start, samples = len(samples) / SAMPLE_RATE, np.concatenate([samples, utterance.load()])
        spans.append(replace(utterance, audio=path, start=start, end=len(samples) / SAMPLE_RATE))
        samples = np.concatenate([samples, PAUSE])
    path.write_bytes(encode_audio(samples))
    return path, spans


def load_first_three(utterances):
    rows = [replace(row, split=name) for row, name in zip(utterances, ("train", "dev", "test"), strict=False)]
    return load_training_data([rows], ["ta"])


def list_covered_indices(chunks, spans):
    return [
        index
        for index, span in enumerate(spans)
        if any(chunk.utterance.start < span.end and span.start < chunk.utterance.end for chunk in chunks)
    ]


@pytest.mark.parametrize("source", ["same file", "copy", "lossy copy", "separate clips"])
def test_corpus_audio_is_excluded_from_chunks(utterances, recording, tmp_path, source):
    path, spans = recording
    if source == "copy":
        path = shutil.copyfile(path, tmp_path / "copy.wav")
    elif source == "lossy copy":
        path = tmp_path / "copy.mp3"
        path.write_bytes(encode_audio(0.5 * replace(spans[0], start=None, end=None).load(), "mp3"))
    data = load_first_three(utterances if source == "separate clips" else spans)
    chunks = sample_speech_chunks([path], data, 3600, 0)
    assert list_covered_indices(chunks, spans) == list(range(3, 12))


def test_limit_bounds_the_audio_that_is_read(utterances, recording, monkeypatch):
    data, calls, detect_speech = load_first_three(utterances[::-1]), [], speech_chunks.generate_speech_chunks
    monkeypatch.setattr(silero, "is_background_noise", lambda samples: False)
    monkeypatch.setattr(
        speech_chunks, "generate_speech_chunks", lambda blocks: calls.append(1) or detect_speech(blocks)
    )
    monkeypatch.setattr(speech_chunks, "WINDOW_SECONDS", 3)
    chunks = sample_speech_chunks([recording[0]] * 100, data, 5, 0)
    assert 5 <= sum(chunk.duration_seconds for chunk in chunks) < 9 and len(calls) < 100


def test_unreadable_recordings_are_reported(utterances, recording, tmp_path, caplog):
    (tmp_path / "corrupt.wav").write_text("not audio")
    data = load_first_three(utterances)
    with raises_user_error("no_usable_recordings", parameter="untranscribed"):
        sample_speech_chunks([tmp_path / "corrupt.wav"], data, 60, 0)
    assert sample_speech_chunks([tmp_path / "corrupt.wav", utterances[5].audio], data, 60, 0)
    assert "corrupt.wav" in caplog.text


def test_silence_and_short_audio_match_nothing():
    fingerprints = [compute_fingerprint(np.zeros(length, np.float32)) for length in (0, 100, 3 * SAMPLE_RATE)]
    assert not any(map(FingerprintIndex(fingerprints).has_match, fingerprints))
