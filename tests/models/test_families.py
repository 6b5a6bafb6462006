"""The registry of encoder families, and the capability check that precedes training."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from tiny import raises_user_error, save_tiny_checkpoint
from tiny_models import save_ctc_model

from fewhours.model_store import resolve_model
from fewhours.models import wav2vec2


def write_config(directory, **config):
    (directory / "config.json").write_text(json.dumps(config))
    return resolve_model(directory)


def test_every_family_graph_imports_without_torch():
    script = """
import sys
from fewhours.models.families import FAMILY_PACKAGES, get_family
for model_type in FAMILY_PACKAGES:
    get_family({"model_type": model_type}).import_graph_module().apply_layer
print({"torch", "transformers", "onnx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("config", "objective", "code"),
    [
        ({"model_type": "data2vec-audio"}, "ctc", "unsupported_encoder"),
        ({"model_type": "wav2vec2"}, "whisper", "objective_mismatch"),
        ({"model_type": "wav2vec2", "hidden_act": "gelu_new"}, "ctc", "unsupported_encoder_setting"),
        ({"model_type": "whisper", "activation_function": "mish"}, "whisper", "unsupported_encoder_setting"),
        (
            {"model_type": "wav2vec2-bert", "position_embeddings_type": "rotary"},
            "ctc",
            "unsupported_encoder_setting",
        ),
    ],
)
def test_unsupported_config_is_rejected_without_weights(tmp_path, config, objective, code):
    with raises_user_error(code, parameter="model"):
        write_config(tmp_path, **config).check_trainable(objective)


@pytest.mark.parametrize(
    ("capability", "code"), [("graph_module", "missing_graph"), ("pretraining_class", "missing_pretraining")]
)
def test_missing_capability_is_rejected(tmp_path, monkeypatch, capability, code):
    spec = write_config(tmp_path, model_type="wav2vec2")
    spec.check_trainable("ctc", pretraining=True)
    monkeypatch.setattr(wav2vec2, "FAMILY", replace(wav2vec2.FAMILY, **{capability: None}))
    with raises_user_error(code):
        spec.check_trainable("ctc", pretraining=True)


def test_trained_wav2vec2_model_cannot_be_pretrained(tmp_path):
    spec = resolve_model(
        save_ctc_model(tmp_path / "model", save_tiny_checkpoint("xls-r", tmp_path / "base")).path
    )
    spec.check_trainable("ctc")
    with raises_user_error("missing_quantizer"):
        spec.check_trainable("ctc", pretraining=True)
