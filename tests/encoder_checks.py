"""The checks that a new encoder family must pass, given a tiny transformers CTC model of that family."""

import numpy as np
import torch
from tiny import (
    FAST_CTC_SETTINGS,
    raises_user_error,
    save_tiny_ctc_checkpoint,
    synthesize_tones,
    write_corpus,
)
from tiny_models import assert_graph_matches_network, create_ctc_network, save_ctc_model

import fewhours
from fewhours.export.exporting import export
from fewhours.model_store import resolve_model

SAMPLES = synthesize_tones("amma kai muk")


def save_checkpoint(model, directory):
    save_tiny_ctc_checkpoint(directory)
    model.eval().save_pretrained(directory)
    return directory


@torch.no_grad()
def assert_encoder_matches_transformers(model, directory):
    """Check the torch network, the ONNX graph, checkpoint conversion and export to transformers."""
    checkpoint = save_checkpoint(model, directory / "checkpoint")
    network = create_ctc_network(checkpoint, frozen_count=1)
    inputs = network.encoder.create_feature_extractor()(SAMPLES, sampling_rate=16_000, return_tensors="pt")
    converted = resolve_model(checkpoint).load(runtime="onnx")
    assert converted.runtime == "onnx-int8"
    expected_log_probs = model(**inputs).logits[0].log_softmax(-1)
    np.testing.assert_allclose(converted.runner.compute_log_probs(SAMPLES), expected_log_probs, atol=1e-3)

    if model.config.do_stable_layer_norm:
        model.base_model.encoder.layer_norm = torch.nn.Identity()
    expected = model.base_model(**inputs).last_hidden_state[0]
    batch, lengths = network.encode(
        [network.run_frozen_stage(SAMPLES), network.run_frozen_stage(np.tile(SAMPLES, 2))]
    )
    torch.testing.assert_close(batch[0, : lengths[0]], expected, atol=0.01, rtol=0.01)

    saved = save_ctc_model(directory / "model", checkpoint, frozen_count=1, block_count=0)
    assert_graph_matches_network(saved)
    assert export(saved.path, "transformers", directory / "export").difference < 0.005


def assert_trains_and_transcribes(model, directory):
    """Train with frozen int8 layers and LoRA, and transcribe on ONNX Runtime."""
    checkpoint, corpus = save_checkpoint(model, directory / "checkpoint"), write_corpus(directory / "corpus")
    settings = FAST_CTC_SETTINGS | {"adapting.epochs": 1, "encoder.layers": "100%", "decoding.lm": "none"}
    result = fewhours.train(
        corpus, "sw", out=directory / "model", model=str(checkpoint), recipe="laptop", settings=settings
    )
    assert fewhours.load(result.path, runtime="onnx").runtime == "onnx-int8"
    assert result.cer < 30


def assert_pretraining_is_rejected(model, directory):
    with raises_user_error("missing_pretraining"):
        resolve_model(save_checkpoint(model, directory)).check_trainable("ctc", pretraining=True)
