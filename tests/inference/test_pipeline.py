"""The steps from audio to transcript, with the tone recognizer."""

import io
from dataclasses import replace

import numpy as np
import pytest
from inference.tones import generate_noise, make_tone_recognizer, write_wav
from tiny import TONE_FREQUENCIES, synthesize_tones

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Utterance
from fewhours.decoding import Decoder
from fewhours.errors import UserError
from fewhours.formats import render
from fewhours.inference.segmentation import detect_speech
from fewhours.text import infer_normalizer
from fewhours.transcript import Segment, Word

SAMPLES = synthesize_tones("kai muk")
SAMPLES_48_KHZ = np.fft.irfft(np.fft.rfft(SAMPLES), 3 * len(SAMPLES)) * 3
WAV_BYTES = encode_audio(SAMPLES)


@pytest.mark.parametrize(
    ("audio", "options"),
    [
        pytest.param(SAMPLES_48_KHZ, {"sampling_rate": 48_000}, id="48-khz"),
        pytest.param({"array": SAMPLES_48_KHZ, "sampling_rate": 48_000}, {}, id="audio-value"),
        pytest.param({"audio": {"array": SAMPLES, "sampling_rate": 16_000}, "text": ""}, {}, id="row"),
        pytest.param({"bytes": WAV_BYTES, "path": "absent.wav"}, {}, id="undecoded-value"),
        pytest.param(WAV_BYTES, {}, id="bytes"),
        pytest.param(io.BytesIO(WAV_BYTES), {}, id="file-object"),
        pytest.param((SAMPLES * 32_767).astype(np.int16), {}, id="int16"),
        pytest.param(SAMPLES[None], {}, id="one-row"),
        pytest.param(np.stack([0 * SAMPLES, SAMPLES]), {"channel": 2}, id="second-channel"),
    ],
)
def test_transcribe_accepts_every_audio_form(audio, options):
    transcript = make_tone_recognizer().transcribe(audio, **options)
    assert (transcript.text, transcript.seconds) == ("kai muk", 1.02)
    assert [segment.is_draft for segment in transcript.segments] == [True]


@pytest.mark.parametrize(
    ("audio", "options", "code"),
    [
        (SAMPLES * 32_767, {}, "samples_out_of_range"),
        (np.full(100, np.nan), {}, "invalid_samples"),
        (SAMPLES, {"sampling_rate": 0}, "invalid_sample_rate"),
        (SAMPLES, {"track": 2}, "track_not_found"),
        ({"array": SAMPLES}, {}, "invalid_audio_row"),
        ({"array": SAMPLES, "sampling_rate": 16_000}, {"sampling_rate": 8000}, "invalid_audio_row"),
        ("talk.wav", {"sampling_rate": 8000}, "sampling_rate_with_file"),
        (SAMPLES, {"segments": [Segment(text="", start=2, end=1)]}, "invalid_segment_times"),
        (SAMPLES, {"segments": [Segment(text="", start=5, end=6)]}, "segment_after_end"),
    ],
)
def test_transcribe_rejects_invalid_input(audio, options, code):
    with pytest.raises(UserError) as error:
        make_tone_recognizer().transcribe(audio, **options)
    assert error.value.code == code


@pytest.mark.parametrize("is_file_object", [False, True])
def test_overlapping_segments_are_filled_from_their_channels(tmp_path, is_file_object):
    left = np.concatenate([synthesize_tones("amma"), np.zeros(22_400)])
    right = np.concatenate([np.zeros(4800), synthesize_tones("kai"), np.zeros(19_840)])
    path = write_wav(tmp_path / "stereo.wav", [left, right])
    segments = [
        Utterance(id="b1", audio=path, text="", start=0.3, end=0.9, speaker="Ben", channel=2, split="dev"),
        Segment(text="old", start=0, end=0.7, speaker="Ana", channel=1),
        Segment(text="", start=1.2, end=1.8, speaker="Ana", channel=1),
    ]
    audio = io.BytesIO(path.read_bytes()) if is_file_object else path
    transcript = make_tone_recognizer().transcribe(audio, segments=segments)
    assert [replace(segment, words=()) for segment in transcript.segments] == [
        replace(segment, text=text, is_draft=True)
        for segment, text in zip(segments, ["kai", "amma", ""], strict=True)
    ]
    assert [(word.text, word.start) for word in transcript.words] == [("kai", 0.34), ("amma", 0.04)]
    assert (transcript.text, transcript.seconds) == ("kai amma", 2)


@pytest.mark.usefixtures("level_vad")
def test_long_segment_is_chunked_and_returned_as_one():
    samples = np.concatenate(
        [generate_noise(5), synthesize_tones("kai"), generate_noise(40), synthesize_tones("muk")]
    )
    [segment] = (
        make_tone_recognizer().transcribe(samples, segments=[Segment(text="", start=2, end=46)]).segments
    )
    assert (segment.text, segment.start, segment.end) == ("kai muk", 2, 46)
    assert [word.start for word in segment.words] == pytest.approx([5.04, 45.5], abs=0.03)


@pytest.mark.usefixtures("level_vad")
def test_separate_steps_reproduce_transcribe():
    samples = np.concatenate(
        [synthesize_tones("kai"), generate_noise(40), synthesize_tones("muk amma"), generate_noise(2)]
    )
    recognizer = make_tone_recognizer()
    expected = recognizer.transcribe(samples).segments
    assert [segment.text for segment in expected] == ["kai", "muk amma"]
    assert detect_speech(samples) == [replace(item, text="", words=(), is_draft=False) for item in expected]
    pairs = recognizer.compute_segment_log_probs(samples)
    assert tuple(recognizer.decode_log_probs(segment, log_probs) for segment, log_probs in pairs) == expected
    assert tuple(recognizer.stream_segments(samples)) == expected


def test_log_probs_have_one_column_per_label():
    recognizer = make_tone_recognizer()
    log_probs = recognizer.compute_log_probs(SAMPLES_48_KHZ, sampling_rate=48_000)
    assert log_probs.shape == (51, len(recognizer.labels))
    assert Decoder(recognizer.labels, blank=recognizer.blank).decode(log_probs).text == "kai muk"


@pytest.mark.parametrize("duration_seconds", [10, 70])
@pytest.mark.parametrize("level", [0, 0.00003, 0.001, 0.05])
def test_silence_and_noise_give_no_text(duration_seconds, level):
    transcript = make_tone_recognizer().transcribe(generate_noise(duration_seconds, level))
    assert (transcript.text, transcript.seconds) == ("", duration_seconds)


def test_speech_at_minus_76_dbfs_is_amplified_and_recognized(tmp_path, monkeypatch):
    samples = np.concatenate([SAMPLES, generate_noise(0.5)])
    path = write_wav(tmp_path / "quiet.wav", [samples * 10 ** (-76 / 20) / np.abs(samples).max()])
    recognizer, peaks = make_tone_recognizer(), []
    encode = recognizer.encode
    monkeypatch.setattr(recognizer, "encode", lambda samples: peaks.append(samples.max()) or encode(samples))
    assert recognizer.transcribe(path).text == "kai muk"
    assert min(peaks) > 0.05


@pytest.mark.usefixtures("level_vad")
def test_repeated_word_after_long_pause_keeps_count_and_times():
    samples = np.concatenate([generate_noise(40), synthesize_tones("kai kai kai"), generate_noise(100)])
    transcript = make_tone_recognizer().transcribe(samples)
    assert transcript.text == "kai kai kai"
    assert [word.start for word in transcript.words] == pytest.approx([40.04, 40.6, 41.16], abs=0.05)


@pytest.mark.usefixtures("level_vad")
@pytest.mark.parametrize("frame_size", [320, 640])
def test_repeated_label_is_preserved_across_chunk_boundaries(frame_size):
    tone = 0.3 * np.sin(2 * np.pi * TONE_FREQUENCIES["m"] * np.arange(1920) / SAMPLE_RATE)
    samples = np.tile(np.concatenate([tone, np.zeros(1280)]), 400).astype(np.float32)
    transcript = make_tone_recognizer(frame_size).transcribe(samples)
    assert len(transcript.segments) > 2
    assert transcript.text.replace(" ", "") == "m" * 400
    times = [0, *(time for word in transcript.words for time in (word.start, word.end)), 80]
    assert times == sorted(times)


def test_transcribe_each_isolates_read_and_decode_errors(tmp_path, monkeypatch):
    recognizer, increments = make_tone_recognizer(), []
    encode = recognizer.encode
    monkeypatch.setattr(recognizer, "encode", lambda x: encode(x) * (np.nan if len(x) > 10_000 else 1))
    paths = [tmp_path / "absent.wav", write_wav(tmp_path / "nan.wav", [SAMPLES])]
    first, *errors, last = recognizer.transcribe_each(
        [synthesize_tones("muk"), *paths, synthesize_tones("kai")], increments.append
    )
    assert (first.text, [error.path for error in errors], last.text) == ("muk", paths, "kai")
    assert sum(increments) == pytest.approx(first.seconds + 1.02 + last.seconds)


def test_subtitles_keep_words_without_times(monkeypatch):
    recognizer = make_tone_recognizer()
    hypothesis = Segment(text="kai muk", start=0, end=1, words=(Word("kai", 0, 0.2, 1),))
    monkeypatch.setattr(recognizer, "decode", lambda *_: hypothesis)
    assert "kai muk" in render(recognizer.transcribe(SAMPLES), "srt")


def test_word_separator_is_restored_in_text_subtitles_and_alignment():
    normalizer = infer_normalizer(["ཀ་ཁ་ག་ང་ཅ།", "ག་ཀ་ཅ་ཁ།"] * 5, "bo")
    recognizer = make_tone_recognizer(normalizer=normalizer, labels="ཀཁགངཅ ")
    transcript = recognizer.transcribe(synthesize_tones("a m i"))
    assert (transcript.text, [word.text for word in transcript.words]) == ("ཀ་ཁ་ག", [*"ཀཁག"])
    assert "\nཀ་ཁ་ག\n" in render(transcript, "srt")
    aligned = recognizer.align(synthesize_tones("a m i"), "ཀ་ཁ་ག།")
    assert (aligned.text, [word.start for word in aligned.words]) == ("ཀ་ཁ་ག།", [0.04, 0.32, 0.6])
