import pytest
from inference.tones import detect_speech_by_level, make_tone_recognizer

from fewhours.vad import silero


@pytest.fixture
def level_vad(monkeypatch):
    """Replace the VAD, which does not classify tones as speech."""
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)


@pytest.fixture
def load_calls(monkeypatch, tmp_path):
    """Patch `load` to return the tone recognizer, and return the list of its calls."""
    calls = []

    def load(*arguments, **options):
        calls.append((arguments, options))
        return make_tone_recognizer()

    monkeypatch.setattr("fewhours.inference.loading.load", load)
    monkeypatch.chdir(tmp_path)
    return calls
