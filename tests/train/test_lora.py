from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tiny import FAMILIES, FAST_CTC_SETTINGS, save_tiny_checkpoint, synthesize_tones, write_corpus

import fewhours
from fewhours.models.int8 import Int8Linear, dither_weights
from fewhours.training.ctc import compute_consistency_loss
from fewhours.training.recipe import read_recipe
from fewhours.training.trainer import Trainer
from fewhours.workflows.train.ctc import build_ctc_network
from fewhours.workflows.train.lora import find_first_lora_layer

THREE_LAYERS = {"encoder.layers": 3, "encoder.averaged": 2, "decoding.lm": "none"}


@pytest.fixture(scope="module")
def train_with_lora(tmp_path_factory):
    """Return a function whose runs share one cached head stage."""
    directory = tmp_path_factory.mktemp("lora")
    corpus, encoder = (
        write_corpus(directory / "corpus"),
        save_tiny_checkpoint("w2v-bert", directory / "encoder"),
    )

    def train_model(**lora_settings):
        settings = FAST_CTC_SETTINGS | THREE_LAYERS | {"training.epochs": 10, "adapting": lora_settings}
        output_directory = tmp_path_factory.mktemp("model")
        result = fewhours.train(
            corpus, "xx", out=output_directory, model=encoder, recipe="laptop", settings=settings
        )
        return result, load_file(output_directory / "model.safetensors")

    return train_model


@pytest.fixture(scope="module")
def head_only_weights(train_with_lora):
    return train_with_lora(epochs=0)[1]


def test_lora_updates_only_top_layer_and_is_cached(train_with_lora, head_only_weights, monkeypatch):
    result, weights = train_with_lora(epochs=2)
    changed_names = {name for name in weights if not torch.equal(head_only_weights[name], weights[name])}
    assert {name.split(".")[2] for name in changed_names if name.startswith("encoder")} == {"2"}
    assert weights.keys() == head_only_weights.keys()
    assert all(weight.dtype == head_only_weights[name].dtype for name, weight in weights.items())
    assert result.cer < 10 and result.history.best.number in (11, 12)

    monkeypatch.delattr(Trainer, "run_steps")
    torch.testing.assert_close(train_with_lora(epochs=2)[1], weights, rtol=0, atol=0)


def test_layers_setting_extends_lora_to_all_but_first_layer(train_with_lora, head_only_weights):
    weights = train_with_lora(epochs=1, layers="100%")[1]
    changed_names = {name for name in weights if not torch.equal(head_only_weights[name], weights[name])}
    assert {name.split(".")[2] for name in changed_names if name.startswith("encoder")} == {"1", "2"}


@pytest.mark.parametrize("learning_rate", [1.0, 1e30])
def test_lora_is_reverted_after_regression_or_divergence(train_with_lora, head_only_weights, learning_rate):
    result, weights = train_with_lora(epochs=1, learning_rate=learning_rate, head_learning_rate=learning_rate)
    assert len(result.history.epochs) == 10
    torch.testing.assert_close(weights, head_only_weights, rtol=0, atol=0)


def test_lora_is_skipped_if_any_language_has_mostly_long_clips(tmp_path):
    recipe = read_recipe("laptop", THREE_LAYERS | {"model": save_tiny_checkpoint("whisper", tmp_path)})
    network, _ = build_ctc_network(recipe)

    def make_language(*durations):
        clips = [SimpleNamespace(duration_seconds=duration) for duration in durations]
        return SimpleNamespace(split=SimpleNamespace(train=clips))

    assert find_first_lora_layer(network, {"a": make_language(25, 25, 40)}, recipe) == 2
    assert (
        find_first_lora_layer(network, {"a": make_language(25, 25, 40), "b": make_language(5, 40)}, recipe)
        == 0
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("averaged_count", [1, 2, 3])
@torch.no_grad()
def test_network_split_at_first_lora_layer_gives_same_features(tmp_path, family, averaged_count):
    overrides = {
        "model": save_tiny_checkpoint(family, tmp_path),
        "encoder.averaged": averaged_count,
        "encoder.int8": False,
    }
    network, _ = build_ctc_network(read_recipe("laptop", THREE_LAYERS | overrides))
    lower_network, samples = network.split_at_layer(3 - max(averaged_count - 1, 1)), synthesize_tones("kai")
    expected, lower_features = network.run_frozen_stage(samples), lower_network.run_frozen_stage(samples)
    torch.testing.assert_close(
        lower_network.run_remaining_layers([lower_features])[0], expected, atol=0.02, rtol=0.01
    )
    encoded = lower_network.encode([lower_features])[0][0, : len(expected)].half()
    torch.testing.assert_close(encoded, expected, atol=0.02, rtol=0.01)


@torch.no_grad()
def test_dithering_preserves_subquantum_update_in_expectation():
    torch.manual_seed(0)
    quantized = Int8Linear(torch.nn.Linear(256, 256))
    updated, signs = quantized.dequantize(), torch.randn(256, 256).sign()
    updated.weight += 0.2 * signs * quantized.scale[:, None]
    dither_weights(updated, 1)
    delta = (Int8Linear(updated).dequantize().weight - quantized.dequantize().weight) / quantized.scale[
        :, None
    ]
    assert float((delta * signs).mean()) == pytest.approx(0.2, abs=0.02)


def test_consistency_loss_is_symmetric_kl_over_unpadded_frames():
    torch.manual_seed(0)
    log_probs, lengths = torch.randn(4, 5, 3).log_softmax(-1), torch.tensor([5, 5, 2, 2])
    view_pairs = log_probs[:2], log_probs[2:, :2]
    expected = sum(((first.exp() - second.exp()) * (first - second)).sum() for first, second in view_pairs)
    assert float(compute_consistency_loss(log_probs, lengths)) == pytest.approx(float(expected))
