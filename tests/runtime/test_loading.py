"""`load` and the model directory: arguments, corrupt files, lineage and LoRA adapters."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from tiny import raises_user_error, save_tiny_checkpoint, save_tiny_ctc_checkpoint, synthesize_tones
from tiny_whisper import save_tiny_whisper_checkpoint, update_generation_config

import fewhours
from fewhours.decoding import Weights
from fewhours.inference.whisper import DETECT_LANGUAGE
from fewhours.model_store import checksums, resolve_model
from fewhours.model_store.directory import ModelDirectory

SAMPLES = synthesize_tones("amma kai muk")
STORED_DIRECTORY = Path(__file__).parents[1] / "stored/v1"


def write_zeros(path, offset, count):
    """Corrupt a file as a failed copy does, keeping its size and modification time."""
    status = path.stat()
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(bytes(count))
    # On Windows, st_ctime is the creation time, so only the modification time can show a change.
    if sys.platform != "win32":
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def edit_json(path, edit):
    fields = json.loads(path.read_text("utf-8"))
    edit(fields)
    path.write_text(json.dumps(fields))


@pytest.mark.parametrize("filename", ["whisper.safetensors", "sw.lm", "tokens.json", "morphs.json"])
def test_corrupt_file_is_rejected_by_checksum(make_whisper_model, filename):
    path = make_whisper_model(has_lm=True, extensions=("morphs",)).path / filename
    write_zeros(path, path.stat().st_size // 2, min(4096, path.stat().st_size // 2))
    with raises_user_error("checksum_mismatch", path=path):
        fewhours.load(path.parent)


def test_checksum_is_computed_once_per_changed_file(make_ctc_model, monkeypatch):
    path, hashed_paths, hash_file = (
        make_ctc_model("xls-r").path / "model.safetensors",
        [],
        checksums.hash_file,
    )
    monkeypatch.setattr(checksums, "MIN_MEMOIZED_BYTES", 0)
    monkeypatch.setattr(checksums, "hash_file", lambda path: hashed_paths.append(path) or hash_file(path))
    for _ in range(2):
        fewhours.load(path.parent)
    assert hashed_paths == [path]
    write_zeros(path, 50_000, 4096)
    with raises_user_error("checksum_mismatch", path=path):
        fewhours.load(path.parent)


@pytest.mark.parametrize("content", ["[]", '{"train": 3}', '{"train": [[]]}', '{"other": []}', "null"])
def test_malformed_clip_splits_name_the_file(tmp_path, content):
    (tmp_path / "clips.json").write_text(content)
    with raises_user_error("corrupt_model_file", path=tmp_path / "clips.json"):
        ModelDirectory(tmp_path).read_clip_splits()


@pytest.mark.parametrize(
    ("model_type", "edit", "code"),
    [
        (
            "ctc",
            lambda config: config["languages"]["xx"]["decoder_weights"].update(x=1),
            "unknown_decoder_weight",
        ),
        ("ctc", lambda config: config.update(version=3), "newer_format_version"),
        ("ctc", lambda config: config.update(languages={}), "corrupt_model_file"),
        ("ctc", lambda config: config.update(network={}), "corrupt_model_file"),
        ("ctc", lambda config: config["languages"]["xx"].update(beam=0), "corrupt_model_file"),
        (
            "whisper",
            lambda config: config["languages"]["xx"]["whisper"]["blend"].update(x=1),
            "corrupt_model_file",
        ),
        ("whisper", lambda config: config["languages"]["xx"].update(whisper=None), "corrupt_model_file"),
    ],
)
def test_invalid_config_names_the_file(tmp_path, model_type, edit, code):
    path = shutil.copytree(STORED_DIRECTORY / model_type, tmp_path / "model")
    edit_json(path / "fewhours.json", edit)
    with raises_user_error(code, path=path / "fewhours.json"):
        fewhours.load(path)


def test_missing_or_empty_directory_is_rejected(tmp_path):
    with raises_user_error("model_not_found", parameter="model"):
        fewhours.load(tmp_path / "absent")
    with raises_user_error("not_a_model", path=tmp_path):
        fewhours.load(tmp_path)
    with raises_user_error("not_a_recognizer"):
        fewhours.load(save_tiny_checkpoint("w2v-bert", tmp_path))


def test_load_accepts_lm_with_weights(make_ctc_model):
    path, lm = make_ctc_model("xls-r").path, fewhours.LanguageModel.build(["amma kai", "muk"])
    for weights in (Weights(lm=1.5), {"lm": 1.5}):
        decoder = fewhours.load(path, lm=lm, weights=weights).search.decoder
        assert decoder.lm is lm and decoder.weights == Weights(lm=1.5)
    assert fewhours.load(STORED_DIRECTORY / "ctc", weights={"lm": 1.5}).search.decoder.weights.lm == 1.5
    with raises_user_error("weights_without_lm", parameter="weights"):
        fewhours.load(path, weights=Weights())
    with raises_user_error("unknown_decoder_weight", parameter="weights"):
        fewhours.load(path, lm=lm, weights={"alpha": 1})


@pytest.mark.parametrize(
    ("settings", "runtime"),
    [
        ({"language": "swahili"}, "onnx"),
        ({"language": "<|sw|>"}, "torch"),
        ({"language": "sw"}, "torch"),
        ({"forced_decoder_ids": [[1, 269]]}, "torch"),
    ],
)
def test_whisper_checkpoint_defaults_to_its_configured_language(tmp_path, settings, runtime):
    checkpoint = save_tiny_whisper_checkpoint(tmp_path)
    assert DETECT_LANGUAGE in fewhours.load(checkpoint, runtime="torch").prefix
    update_generation_config(checkpoint, **settings)
    get_id = transformers.AutoTokenizer.from_pretrained(checkpoint).convert_tokens_to_ids
    recognizer = fewhours.load(checkpoint, runtime=runtime)
    assert recognizer.prefix[1] == get_id("<|sw|>") and recognizer.normalizer.language == "sw"
    assert fewhours.load(checkpoint, "ta", runtime=runtime).prefix[1] == get_id("<|ta|>")


def test_version_1_lineage_comes_from_training_record_without_path(tmp_path):
    path = shutil.copytree(STORED_DIRECTORY / "ctc", tmp_path / "old")
    edit_json(path / "training.json", lambda record: record["recipe"].update(model=r"C:\Users\ana\base"))
    assert [ancestor.name for ancestor in resolve_model(path).lineage] == ["old", "base"]


def save_lora_adapter(model, path, **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=2, lora_alpha=16, target_modules=["v_proj"], init_lora_weights=False, **options
    )
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained(path, save_embedding_layers=False)
    return adapted


def test_whisper_lora_adapter_matches_peft(whisper_checkpoint, tmp_path):
    base = transformers.WhisperForConditionalGeneration.from_pretrained(whisper_checkpoint)
    adapted, tokens = save_lora_adapter(base, tmp_path), np.array([[1, 2, 3]])
    features = transformers.WhisperFeatureExtractor()(SAMPLES, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        expected = adapted(**features, decoder_input_ids=torch.tensor(tokens)).logits.log_softmax(-1).numpy()

    def measure_error(model):
        runner = fewhours.load(model, "sw").model
        return np.abs(runner.step(tokens, runner.encode(SAMPLES)[0], None, [])[0] - expected).max()

    assert measure_error(tmp_path) < 0.01 and measure_error(whisper_checkpoint) > 0.1
    names = [ancestor.name for ancestor in resolve_model(tmp_path).lineage]
    assert names == [tmp_path.name, Path(whisper_checkpoint).name]


@pytest.mark.parametrize("base_family", ["wav2vec2", "xls-r"])
def test_ctc_lora_adapter_with_new_head_matches_peft(tmp_path, base_family):
    checkpoint, adapter_path = save_tiny_checkpoint(base_family, tmp_path / "base"), tmp_path / "adapter"
    save_tiny_ctc_checkpoint(adapter_path)
    for filename in ("config.json", "model.safetensors"):
        (adapter_path / filename).unlink()
    base = transformers.Wav2Vec2ForCTC.from_pretrained(
        checkpoint, vocab_size=10, ignore_mismatched_sizes=True
    )
    adapted = save_lora_adapter(base, adapter_path, modules_to_save=["lm_head"])
    inputs = transformers.Wav2Vec2FeatureExtractor()(SAMPLES, sampling_rate=16_000, return_tensors="pt")
    expected = adapted(**inputs).logits[0].log_softmax(-1).detach()
    np.testing.assert_allclose(
        fewhours.load(adapter_path).model.compute_log_probs(SAMPLES), expected, atol=0.01
    )

    merged_path = resolve_model(adapter_path).download_weights() / "model.safetensors"
    write_zeros(merged_path, 20_000, 40_000)
    actual = fewhours.load(adapter_path, runtime="torch").model.compute_log_probs(SAMPLES)
    np.testing.assert_allclose(actual, expected, atol=0.01)

    shutil.rmtree(checkpoint)
    with raises_user_error("adapter_base_not_found", path=adapter_path / "adapter_config.json"):
        fewhours.load(adapter_path)


def test_beam_applies_without_lm(tmp_path):
    save_tiny_ctc_checkpoint(tmp_path)
    assert [fewhours.load(tmp_path, beam=beam).search.beam for beam in (None, 8)] == [1, 8]
