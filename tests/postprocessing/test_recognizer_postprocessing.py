import numpy as np
import pytest
from inference.tones import detect_speech_by_level, generate_noise, make_tone_recognizer, write_wav
from tiny import TONE_FREQUENCIES, synthesize_tones

from fewhours.evaluation.clips import compute_orthographic_wer
from fewhours.postprocessing.training import train_postprocessor
from fewhours.text import Normalizer
from fewhours.vad import silero
from fewhours.workflows.selection import select
from fewhours.workflows.transcribe import transcribe

WORD = "".join(letter for letter in TONE_FREQUENCIES if letter != " ")[:3]
NORMALIZED = " ".join([WORD] * 4)
WRITTEN = f"{NORMALIZED.capitalize()}."


@pytest.fixture
def recognizer(monkeypatch):
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    recognizer = make_tone_recognizer()
    recognizer.postprocessor = train_postprocessor(recognizer.normalizer, [WRITTEN])
    return recognizer


def synthesize_sentences(trailing_seconds):
    """Return two sentences, with a pause that is too short for the VAD to split at."""
    sentence = synthesize_tones(f" {NORMALIZED} ")
    return np.concatenate([sentence, generate_noise(0.6), sentence, generate_noise(trailing_seconds)])


def test_command_method_and_stream_give_the_same_sentences(recognizer, tmp_path):
    path = write_wav(tmp_path / "talk.wav", [synthesize_sentences(30)])
    transcript = recognizer.transcribe(path)
    assert [segment.text for segment in transcript.segments] == [WRITTEN, WRITTEN]
    assert transcribe(recognizer, path).transcripts[path] == transcript
    assert tuple(recognizer.stream_segments(path)) == transcript.segments
    normalized = transcribe(recognizer, path, normalized=True).transcripts[path]
    assert [segment.text for segment in normalized.segments] == [NORMALIZED, NORMALIZED]
    assert recognizer.transcribe(path, normalized=True) == normalized


def test_select_drafts_sentences(recognizer, tmp_path):
    path = write_wav(tmp_path / "talk.wav", [synthesize_sentences(30)])
    transcript = select(recognizer, path, out=tmp_path / "next").transcripts[path]
    assert [segment.text for segment in transcript.segments] == [WRITTEN, WRITTEN]


def test_clip_remains_one_segment(recognizer):
    samples = synthesize_sentences(1)
    [segment] = recognizer.transcribe(samples).segments
    assert list(recognizer.stream_segments(samples)) == [segment]


def test_orthographic_wer_counts_case_and_marks_but_not_notes():
    references, hypotheses = ["Ari, [laughs] wasi sara kanmi."], ["ari, wasi sara kanmi"]
    assert compute_orthographic_wer(references, hypotheses, Normalizer.for_language("und")) == 50
