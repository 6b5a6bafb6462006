"""The `diarized_json` format, through OpenAI's client."""

import numpy as np
import openai
import pytest
from inference.tones import detect_speech_by_level, generate_noise, write_wav
from openai.types.audio import TranscriptionDiarized
from tiny import synthesize_tones

from fewhours.audio import encode_audio
from fewhours.postprocessing.training import train_postprocessor
from fewhours.vad import silero


@pytest.fixture
def post_audio(start_server):
    client = openai.OpenAI(base_url=f"{start_server()}/v1", api_key="none", max_retries=0)
    file = ("clip.wav", encode_audio(synthesize_tones("amma kai")))
    defaults = {"model": "any", "file": file, "response_format": "diarized_json", "chunking_strategy": "auto"}
    return lambda **options: client.audio.transcriptions.create(**defaults | options)


def test_response_has_openai_schema(post_audio):
    response = TranscriptionDiarized.model_validate(post_audio().to_dict())
    assert (response.text, response.duration) == ("amma kai", 1.16)
    assert [(segment.speaker, segment.text) for segment in response.segments] == [("A", "amma kai")]


def test_change_of_speaker_ends_a_sentence(post_audio, recognizer, monkeypatch, tmp_path):
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    recognizer.postprocessor = train_postprocessor(recognizer.normalizer, ["Amma kai amma kai."])
    speech = synthesize_tones(" amma kai amma kai ")
    noise = generate_noise(len(speech) / 16_000)
    path = write_wav(tmp_path / "pair.wav", [np.r_[speech, noise], np.r_[noise, speech]])
    assert [(segment.speaker, segment.text) for segment in post_audio(file=path).segments] == [
        (speaker, "Amma kai amma kai.") for speaker in "AB"
    ]


def test_stream_has_segment_events(post_audio):
    assert [(event.type, event.text) for event in post_audio(stream=True)] == [
        ("transcript.text.segment", "amma kai"),
        ("transcript.text.done", "amma kai"),
    ]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"extra_body": {"speakers": 5}}, "too_many_speakers"),
        ({"extra_body": {"speakers": "many"}}, "invalid_speaker_count"),
        ({"extra_body": {"speakers": 2}, "response_format": "srt"}, "speakers_without_diarization"),
        ({"known_speaker_names": ["Ana"]}, "unsupported_parameter"),
    ],
)
def test_invalid_request_is_rejected(post_audio, options, code):
    with pytest.raises(openai.BadRequestError) as error:
        post_audio(**options)
    assert error.value.code == code
