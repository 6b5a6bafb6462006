"""Exports to sherpa-onnx, run in that package by the example code in the model card."""

import re

import numpy as np
import pytest
from tiny import raises_user_error, save_tiny_ctc_checkpoint, synthesize_tones
from tiny_models import LABELS

import fewhours
from fewhours.export.exporting import export

SAMPLES = synthesize_tones("amma kai muk")


def assert_export_reproduces_text(model, directory, gains=(1,)):
    export(model, "sherpa-onnx", directory)
    [code] = re.findall(r"```python\n(.*?)```", (directory / "README.md").read_text("utf-8"), re.DOTALL)
    exec(code, namespace := {})
    recognizer = fewhours.load(model)
    clips = [np.float32(gain) * (SAMPLES - SAMPLES.mean()) for gain in gains]
    expected = [transcript.text for [transcript] in recognizer.transcribe_variants(clips, [False])]
    assert all(expected)
    assert [namespace["transcribe"](directory, clip) for clip in clips] == expected
    return expected


@pytest.mark.parametrize("family", ["w2v-bert", "whisper"])
def test_export_reproduces_greedy_text_at_any_level(make_ctc_model, tmp_path, family):
    model = make_ctc_model(family, has_lm=True).path
    texts = assert_export_reproduces_text(model, tmp_path, gains=(1, 0.1, 0.01))
    assert family == "w2v-bert" or len(set(texts)) > 1
    assert {"model.onnx", "tokens.txt"} == {path.name for path in tmp_path.glob("[mtl]*")}
    assert "language model is built" not in (tmp_path / "README.md").read_text("utf-8")


def test_export_writes_non_ascii_labels(make_ctc_model, tmp_path):
    model = make_ctc_model("xls-r", labels=[*LABELS[:2], *"ñകി1ʼ"]).path
    assert_export_reproduces_text(model, tmp_path)


def test_export_moves_blank_to_first_column(tmp_path):
    export(save_tiny_ctc_checkpoint(tmp_path / "checkpoint"), "sherpa-onnx", tmp_path / "export")
    tokens = (tmp_path / "export" / "tokens.txt").read_text("utf-8").split()[::2]
    assert [token.lower() for token in tokens] == ["<blk>", "▁", "a", "m", "i", "k", "u", "▁"]


def test_whisper_decoder_is_rejected(make_whisper_model, tmp_path):
    with raises_user_error("unsupported_export_component", parameter="to"):
        export(make_whisper_model().path, "sherpa-onnx", tmp_path)
