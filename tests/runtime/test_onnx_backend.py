"""Runtime selection, parity records and checkpoint conversion."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers
from safetensors.torch import save_file
from tiny import (
    FAST_CTC_SETTINGS,
    raises_user_error,
    save_tiny_checkpoint,
    save_tiny_ctc_checkpoint,
    synthesize_tones,
    write_corpus,
)

import fewhours
from fewhours.model_store import conversion, parity, resolve_model
from fewhours.model_store.parity import PARITY_FILENAME
from fewhours.model_store.saving import record_parity

SAMPLES = synthesize_tones("amma kai muk")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    checkpoint, corpus = save_tiny_checkpoint("whisper", root / "private-base"), write_corpus(root / "tones")
    return fewhours.train(
        corpus, "sw", out=root / "model", model=checkpoint, recipe="laptop", settings=FAST_CTC_SETTINGS
    )


@pytest.fixture
def conversions(monkeypatch, tmp_path_factory):
    """A list that gains an item for each conversion, in an empty cache."""
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path_factory.mktemp("cache")))
    calls, convert = [], conversion._convert
    monkeypatch.setattr(conversion, "_convert", lambda *arguments: calls.append(convert(*arguments)))
    return calls


def test_trained_model_transcribes_without_heavy_imports_or_telemetry(trained):
    assert 0 < json.loads((trained.path / PARITY_FILENAME).read_text("utf-8"))["difference"] < 0.02
    script = """
import os, sys, fewhours
print(os.getenv("ORT_DISABLE_TELEMETRY"), os.getenv("HF_HUB_DISABLE_TELEMETRY"), "onnxruntime" in sys.modules)
print(fewhours.load(sys.argv[1]).transcribe(sys.argv[2]).text)
print({"torch", "transformers", "onnx", "ml_dtypes", "huggingface_hub"} & set(sys.modules))
"""
    audio_path, expected = trained.evaluation.clips[0].utterance.audio, trained.evaluation.texts[0]
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    command = [sys.executable, "-c", script, trained.path, audio_path]
    output = subprocess.check_output(command, text=True, env=environment)
    assert expected and output.splitlines() == ["1 1 False", expected, "set()"]


def test_transcript_is_independent_of_concurrent_clips(trained):
    recognizer = fewhours.load(trained.path)
    transcripts = list(
        recognizer.transcribe_all([2 * synthesize_tones("ika umi aki mau"), SAMPLES, synthesize_tones("kum")])
    )
    assert transcripts[1] == recognizer.transcribe(SAMPLES) and transcripts[1].words


def test_runtime_follows_argument_then_environment_then_device(trained, monkeypatch):
    assert fewhours.load(trained.path, device="cpu").runtime == "onnx-int8"
    assert fewhours.load(trained.path, runtime="torch").runtime == "torch"
    monkeypatch.setenv("FEWHOURS_RUNTIME", "torch")
    assert fewhours.load(trained.path, device="cpu").model.network.device.type == "cpu"
    assert fewhours.load(trained.path, runtime="onnx").runtime == "onnx-int8"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"device": "cuda:99"}, "device_unavailable"),
        ({"device": "gpu"}, "device_unavailable"),
        ({"runtime": "tensorrt"}, "unknown_runtime"),
        ({"runtime": "onnx", "device": "cuda"}, "runtime_device_conflict"),
    ],
)
def test_invalid_device_or_runtime_is_rejected(trained, options, code):
    with raises_user_error(code):
        fewhours.load(trained.path, **options)


def test_model_without_parity_record_runs_on_torch(trained, tmp_path):
    path = shutil.copytree(trained.path, tmp_path / "model")
    (path / PARITY_FILENAME).write_text('{"version": 2}')
    with raises_user_error("newer_format_version", path=path / PARITY_FILENAME):
        fewhours.load(path)
    (path / PARITY_FILENAME).unlink()
    assert fewhours.load(path).runtime == "torch"


def test_incorrect_graph_fails_parity_check(trained, make_ctc_model, monkeypatch):
    directory = make_ctc_model("w2v-bert")
    with monkeypatch.context() as patch:
        patch.setattr("fewhours.models.graphs.ctc.apply_layer_norm", lambda hidden, _: hidden * 3.0)
        record_parity(directory, trained.evaluation.clips)
    assert not (directory.path / PARITY_FILENAME).exists()
    record_parity(directory, trained.evaluation.clips)
    assert (directory.path / PARITY_FILENAME).exists()


def test_whisper_parity_check_accepts_characters_absent_from_vocabulary(trained, make_whisper_model):
    directory = make_whisper_model(extensions=("feedback", "clip", "fitted"))
    record_parity(directory, [clip.__replace__(text=f"{clip.text} zé") for clip in trained.evaluation.clips])
    assert fewhours.load(directory.path).runtime == "onnx-int8"


def test_export_uses_dev_clips_and_writes_card_without_local_paths(trained, cli, tmp_path):
    options = "--to", "onnx", "--out", tmp_path, "--licence", "cc0-1.0", "--credit", "Tone | makers", "--json"
    assert json.loads(cli("export", trained.path, *options).out)["checked_on"] == "the model's dev clips"
    card = (tmp_path / "README.md").read_text("utf-8")
    assert 'license: "cc0-1.0"' in card and "| the data | Tone \\| makers |" in card
    assert f"| with the language model | {trained.wer:.1f} (" in card
    assert f"| test | {len(trained.evaluation.clips)} |" in card and "from private-base" in card
    assert not any(str(trained.path.parent).encode() in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("has_adapters", [False, True])
def test_checkpoint_is_converted_once_per_content(tmp_path, conversions, has_adapters):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    config = transformers.AutoConfig.from_pretrained(checkpoint, hidden_size=128, conv_dim=[128] * 7)
    if has_adapters:
        config.update({"do_stable_layer_norm": True, "feat_extract_norm": "layer", "adapter_attn_dim": 8})
    for _ in range(2):
        transformers.Wav2Vec2ForCTC(config).save_pretrained(checkpoint)
        converted, reference = resolve_model(checkpoint).load(), resolve_model(checkpoint).load_reference()
        error = np.abs(
            converted.runner.compute_log_probs(SAMPLES) - reference.runner.compute_log_probs(SAMPLES).numpy()
        )
        assert converted.runtime == "onnx-int8" and 1e-4 < error.max() < 0.05
    assert fewhours.load(checkpoint).runtime == "onnx-int8" and len(conversions) == 2


@pytest.mark.parametrize("changed", ["hash_source", "version"])
def test_conversion_key_covers_code_and_runtime(tmp_path, conversions, monkeypatch, changed):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    fewhours.load(checkpoint)
    monkeypatch.setattr(conversion, changed, lambda *_: "changed")
    fewhours.load(checkpoint)
    assert len(conversions) == 2


@pytest.mark.parametrize("filename", ["model.safetensors", "fewhours.json", "runtime.json"])
def test_corrupt_conversion_is_recomputed(tmp_path, conversions, filename):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    expected = fewhours.load(checkpoint).transcribe(SAMPLES).text
    [path] = Path(os.environ["FEWHOURS_CACHE"]).glob(f"entries/converted-*/model/{filename}")
    assert fewhours.load(path.parent).transcribe(SAMPLES).text == expected != ""
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert fewhours.load(checkpoint).transcribe(SAMPLES).text == expected and len(conversions) == 2


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_mms_uses_adapter_and_vocabulary_of_language(tmp_path, runtime):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    config = transformers.AutoConfig.from_pretrained(
        checkpoint, do_stable_layer_norm=True, adapter_attn_dim=8
    )
    alphabets = {"eng": ["<pad>", "|", *"abcde", "<unk>"], "mal": ["<pad>", "|", *"കഖഗഘങചഛ", "<unk>"]}
    for name, labels in reversed(alphabets.items()):
        config.vocab_size = len(labels)
        model = transformers.Wav2Vec2ForCTC(config)
        model.lm_head.bias.data[-2] = 50
        save_file(model._get_adapters(), tmp_path / f"adapter.{name}.safetensors")
    model.save_pretrained(checkpoint)
    vocabularies = {
        name: {label: index for index, label in enumerate(labels)} for name, labels in alphabets.items()
    }
    (tmp_path / "vocab.json").write_text(json.dumps(vocabularies))
    transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"), target_lang="eng").save_pretrained(
        checkpoint
    )
    recognizers = [fewhours.load(checkpoint, lang, runtime=runtime) for lang in ("mal", "eng")]
    assert [recognizer.transcribe(SAMPLES).text for recognizer in recognizers] == ["ഛ", "e"]
    with raises_user_error("language_required", parameter="lang"):
        fewhours.load(checkpoint, runtime=runtime)


def test_whisper_checkpoint_gives_same_text_on_both_runtimes(whisper_checkpoint):
    on_onnx, on_torch = (fewhours.load(whisper_checkpoint, runtime=runtime) for runtime in ("onnx", "torch"))
    assert on_onnx.runtime == "onnx-int8"
    assert on_onnx.transcribe(SAMPLES).text == on_torch.transcribe(SAMPLES).text != ""


def test_checkpoint_runs_on_torch_after_failed_parity_or_without_cache(tmp_path, monkeypatch, conversions):
    checkpoint = save_tiny_ctc_checkpoint(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(parity, "MAX_DIFFERENCE", -1)
        assert [fewhours.load(checkpoint).runtime for _ in range(2)] == ["torch", "torch"]
    assert len(conversions) == 1
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "config.json"))
    assert fewhours.load(checkpoint).runtime == "torch"
