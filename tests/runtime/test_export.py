"""Exports, each run by the example code in its own model card."""

import json
import re
from pathlib import Path

import onnx
import pytest
import transformers
from huggingface_hub import metadata_load
from tiny import raises_user_error, save_tiny_checkpoint, save_tiny_ctc_checkpoint, synthesize_tones
from tiny_models import LABELS, save_ctc_model, save_whisper_model
from tiny_whisper import save_tiny_whisper_checkpoint, update_generation_config

import fewhours
from fewhours.audio import encode_audio
from fewhours.export.exporting import export
from fewhours.model_store import parity
from fewhours.text.tokenizer import DecoderTokenizer

SAMPLES = synthesize_tones("amma kai muk")
EXTENSIONS = ("gates", "feedback", "clip", "fitted", "morphs")
LINEAR_HEAD = {"block_count": 0, "frozen_count": 0}


def run_card_example(directory):
    [code] = re.findall(r"```python\n(.*?)```", (directory / "README.md").read_text("utf-8"), re.DOTALL)
    assert "fewhours" not in code
    exec(code, namespace := {})
    return namespace["transcribe"](str(directory), SAMPLES)


def transcribe_samples(model):
    text = fewhours.load(model).transcribe(SAMPLES).text
    assert text
    return text


@pytest.mark.parametrize("family", ["w2v-bert", "xls-r"])
def test_onnx_ctc_export_uses_standard_operators(make_ctc_model, tmp_path, family):
    directory = make_ctc_model(family, int8=family == "w2v-bert")
    assert export(directory.path, "onnx", tmp_path).difference < 0.02
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    # Random weights give near-ties between labels, which int8 rounding resolves differently in each runtime.
    cer = fewhours.score([transcribe_samples(directory.path)], [run_card_example(tmp_path)]).cer
    assert cer <= (15 if family == "w2v-bert" else 0)


def test_onnx_card_example_with_lm_needs_no_fewhours(make_ctc_model, tmp_path):
    export(make_ctc_model("xls-r", has_lm=True).path, "onnx", tmp_path)
    assert (tmp_path / "language.lm").is_file()
    assert run_card_example(tmp_path) == transcribe_samples(make_ctc_model("xls-r").path)


def test_onnx_whisper_export_includes_extensions(make_whisper_model, tmp_path):
    directory = make_whisper_model(extensions=EXTENSIONS)
    assert export(directory.path, "onnx", tmp_path).difference < 0.002
    for name in ("encoder", "decoder"):
        onnx.checker.check_model(tmp_path / f"{name}.onnx", full_check=True)
    assert run_card_example(tmp_path)[:6] == transcribe_samples(directory.path)[:6]


def test_checkpoint_exports_to_onnx_but_not_to_transformers(tmp_path):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path / "checkpoint")
    export(checkpoint, "onnx", tmp_path / "onnx")
    assert run_card_example(tmp_path / "onnx") == transcribe_samples(checkpoint)
    with raises_user_error("already_transformers", parameter="to"):
        export(checkpoint, "transformers", tmp_path / "transformers")


@pytest.mark.parametrize("family", ["w2v-bert", "wav2vec2", "xls-r"])
def test_transformers_pipeline_runs_model_with_linear_head(make_ctc_model, tmp_path, family):
    directory = make_ctc_model(family, **LINEAR_HEAD)
    assert export(directory.path, "transformers", tmp_path).difference < 0.005
    assert run_card_example(tmp_path).split() == transcribe_samples(directory.path).split()


def test_transformers_export_rejects_word_delimiter_as_label(make_ctc_model, tmp_path):
    directory = make_ctc_model("xls-r", labels=[label.replace("k", "|") for label in LABELS], **LINEAR_HEAD)
    with raises_user_error("unsupported_export_component", parameter="to"):
        export(directory.path, "transformers", tmp_path)


@pytest.mark.parametrize("family", ["w2v-bert", "xls-r"])
def test_auto_processor_loads_transformers_export_with_lm(make_ctc_model, tmp_path, family):
    directory = make_ctc_model(family, has_lm=True, block_count=0, frozen_count=2, int8=True)
    export(directory.path, "transformers", tmp_path)
    filenames = sorted(path.name for path in (tmp_path / "language_model").glob("[!.]*"))
    assert filenames == ["5gram.arpa", "attrs.json", "unigrams.txt"]
    assert json.loads((tmp_path / "alphabet.json").read_text(encoding="utf-8"))["labels"] == LABELS
    assert "Wav2Vec2ProcessorWithLM" in (tmp_path / "preprocessor_config.json").read_text("utf-8")
    processor = transformers.AutoProcessor.from_pretrained(tmp_path)
    inputs = processor(SAMPLES, sampling_rate=16_000, return_tensors="pt")
    logits = transformers.AutoModelForCTC.from_pretrained(tmp_path)(**inputs).logits
    assert processor.batch_decode(logits.argmax(-1))[0].strip() == run_card_example(tmp_path) != ""
    assert fewhours.load(tmp_path).has_lm


def test_plain_whisper_exports_to_transformers_and_ctranslate2(make_whisper_model, tmp_path, monkeypatch):
    directory, audio_path = make_whisper_model(has_lm=True), tmp_path / "clip.wav"
    audio_path.write_bytes(encode_audio(SAMPLES))
    monkeypatch.setattr(DecoderTokenizer, "decode", lambda *_: "")
    with raises_user_error("empty_parity_text", parameter="check"):
        export(directory.path, "ctranslate2", tmp_path / "unchecked", check=[audio_path], with_lm=False)
    # Random weights rarely emit text, which the check needs for teacher forcing.
    monkeypatch.setattr(DecoderTokenizer, "decode", lambda *_: "amma kai muk")
    for target in ("transformers", "ctranslate2"):
        with raises_user_error("unsupported_export_component", parameter="with_lm"):
            export(directory.path, target, tmp_path / target, check=[audio_path])
        result = export(directory.path, target, tmp_path / target, check=[audio_path], with_lm=False)
        assert result.difference < 0.01 and result.checked_on == "the recordings given"
    assert (tmp_path / "ctranslate2/model.bin").exists() and run_card_example(tmp_path / "transformers")


@pytest.mark.parametrize(
    ("heads", "expected"), [([[2, 1]], [[2, 1]]), (None, [[1, 0], [1, 1], [2, 0], [2, 1]])]
)
def test_whisper_export_has_alignment_heads(tmp_path, heads, expected):
    checkpoint = save_tiny_whisper_checkpoint(tmp_path / "base")
    update_generation_config(checkpoint, alignment_heads=heads)
    export(save_whisper_model(tmp_path / "model", checkpoint).path, "transformers", tmp_path / "export")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "export")
    assert model.generation_config.alignment_heads == expected
    features = transformers.WhisperFeatureExtractor()(SAMPLES, sampling_rate=16_000, return_tensors="pt")
    output = model.generate(features.input_features, return_token_timestamps=True, max_new_tokens=4)
    assert output["token_timestamps"].numel()


@pytest.mark.parametrize("target", ["transformers", "ctranslate2"])
def test_export_lists_each_unsupported_component(make_whisper_model, make_ctc_model, tmp_path, target):
    patterns = {
        make_whisper_model(
            extensions=(*EXTENSIONS, "ctc")
        ): "gates.*feedback.*morphs.*vocabulary.*windows.*CTC",
        make_whisper_model(language_code="dv"): "language token",
        make_ctc_model("whisper"): "ctc model" if target == "ctranslate2" else "Whisper encoder.*convolution",
    }
    for directory, pattern in patterns.items():
        with raises_user_error("unsupported_export_component", parameter="to") as raised:
            export(directory.path, target, tmp_path / "out")
        assert re.search(pattern, raised.value.message) and not any(tmp_path.iterdir())


def test_export_replaces_only_unmodified_export(make_ctc_model, tmp_path, monkeypatch):
    model_path, output_directory = make_ctc_model("xls-r").path, tmp_path / "out"
    with raises_user_error("output_is_input"):
        export(model_path, "onnx", model_path, overwrite=True)
    export(model_path, "onnx", output_directory)
    with raises_user_error("output_exists"):
        export(model_path, "onnx", output_directory)
    export(model_path, "onnx", output_directory, credit="second export", overwrite=True)
    monkeypatch.setattr(parity, "MAX_DIFFERENCE", -1)
    with raises_user_error("export_parity_failed"):
        export(model_path, "onnx", output_directory, overwrite=True)
    assert "second export" in (output_directory / "README.md").read_text(encoding="utf-8")
    (output_directory / "README.md").write_text("edited")
    with raises_user_error("output_has_user_file", path=output_directory / "README.md"):
        export(model_path, "onnx", output_directory, overwrite=True)


def test_multilingual_whisper_export_requires_language(whisper_checkpoint, tmp_path):
    with raises_user_error("language_required", parameter="lang"):
        export(whisper_checkpoint, "onnx", tmp_path)


@pytest.mark.parametrize(
    ("base_license", "license_id", "expected"),
    [
        ("cc-by-nc-4.0", "mit", ["cc-by-nc-4.0", "mit"]),
        ("cc-by-nc-4.0", None, "cc-by-nc-4.0"),
        ("apache-2.0", "mit", "mit"),
    ],
)
def test_card_inherits_restrictive_license_through_retraining(tmp_path, base_license, license_id, expected):
    checkpoint = save_tiny_checkpoint("xls-r", tmp_path / "base")
    Path(checkpoint, "README.md").write_text(f"---\nlicense: {base_license}\n---\n")
    first = save_ctc_model(tmp_path / "first", checkpoint)
    second = save_ctc_model(tmp_path / "second", checkpoint, parent=first.path)
    export(second.path, "onnx", tmp_path / "export", licence=license_id)
    card_path = tmp_path / "export/README.md"
    assert metadata_load(card_path)["license"] == expected
    card = card_path.read_text("utf-8")
    assert f"| derived from first | not recorded |\n| derived from base | {base_license} |" in card
    assert str(tmp_path) not in card + (second.path / "fewhours.json").read_text("utf-8")
