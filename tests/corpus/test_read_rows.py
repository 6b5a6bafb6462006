import io

import numpy as np
import pytest
from corpus.builders import capture_error, generate_noise, write_file

from fewhours.audio import encode_audio
from fewhours.corpus import Choices, read_corpus, scan_corpus

SAMPLES = generate_noise(0.2)
WAV_BYTES = encode_audio(SAMPLES)


@pytest.mark.parametrize(
    "make_row",
    [
        lambda path: {"audio": path},
        lambda path: {"file_name": str(path)},
        lambda path: {"audio": WAV_BYTES},
        lambda path: {"audio": io.BytesIO(WAV_BYTES)},
        lambda path: {"audio": {"bytes": WAV_BYTES, "path": "../a.wav"}},
        lambda path: {"audio": {"bytes": None, "path": str(path)}},
        lambda path: {"path": "/absent/a.mp3", "audio": {"array": SAMPLES, "sampling_rate": 16000}},
        lambda path: {"audio": SAMPLES.tolist(), "sampling_rate": 16000},
        lambda path: {"array": (SAMPLES[None] * 32768).astype(np.int16), "sampling_rate": 16000},
    ],
)
def test_every_audio_representation_yields_the_same_samples(tmp_path, make_row):
    row = make_row(write_file(tmp_path / "a.wav", WAV_BYTES)) | {"sentence": "x", "speaker_id": np.int64(7)}
    [utterance] = read_corpus(iter([row]))
    assert (utterance.text, utterance.speaker) == ("x", "7")
    np.testing.assert_allclose(utterance.load(), SAMPLES, atol=1e-4)


def test_array_is_resampled_from_its_sampling_rate():
    [utterance] = read_corpus([{"text": "x", "audio": {"array": generate_noise(3), "sampling_rate": 48000}}])
    assert len(utterance.load()) == 16000


def test_channel_option_selects_array_channel_without_quantization():
    row = {"text": "x", "array": np.stack([generate_noise(0.2, seed=1), SAMPLES]), "sampling_rate": 16000}
    np.testing.assert_array_equal(read_corpus([row], Choices(channel=2))[0].load(), SAMPLES)


def test_mapping_of_splits_assigns_splits_and_unique_ids():
    rows = [{"text": "x", "audio": WAV_BYTES}]
    utterances = read_corpus({"train": rows, "validation": rows})
    assert [(item.id, item.split) for item in utterances] == [("row-1", "train"), ("row-2", "dev")]
    assert read_corpus(utterances) == utterances


def test_invalid_rows_are_reported_and_other_rows_load():
    scan = scan_corpus([{"text": "x", "audio": SAMPLES}, {"text": "y"}, {"text": "z", "audio": WAV_BYTES}])
    assert [utterance.text for utterance in scan.utterances] == ["z"]
    assert [(exclusion.line, exclusion.code) for exclusion in scan.exclusions] == [
        (1, "missing_sampling_rate"),
        (2, "missing_audio_column"),
    ]


@pytest.mark.parametrize("rows", [["a.wav"], {"audio": ["a.wav"], "text": ["x"]}, 7])
def test_non_mapping_rows_are_rejected(rows):
    assert capture_error(read_corpus, rows)[0] == "invalid_corpus_type"
