"""Whisper's encoder as an ONNX graph, for inputs of any length up to 30 s."""

from typing import Any

import numpy as np

from fewhours.models.graphs.graph import Value, WeightScope
from fewhours.models.graphs.layers import (
    apply_activation,
    apply_dense_convolution,
    apply_layer_norm,
    apply_linear,
    apply_self_attention,
)
from fewhours.models.graphs.spectra import compute_mel_power, create_slaney_filters
from fewhours.models.lengths import WINDOW_SAMPLES
from fewhours.models.whisper import MEL_DYNAMIC_RANGE


def apply_frontend(samples: Value, encoder: WeightScope, config: dict[str, Any]) -> Value:
    centered = samples.apply("Pad", [WINDOW_SAMPLES // 2] * 2, mode="reflect")
    window = np.diag(np.hanning(WINDOW_SAMPLES + 1)[:-1])
    mel = compute_mel_power(centered, window, WINDOW_SAMPLES, config["num_mel_bins"], create_slaney_filters)
    mel = mel.slice(0, -1).apply("Max", 1e-10).apply("Log") / np.log(10)
    hidden = (mel.apply("Max", mel.apply("ReduceMax") - MEL_DYNAMIC_RANGE) + 4.0) / 4.0
    for name, stride in (("conv1", 1), ("conv2", 2)):
        padded = hidden.apply("Pad", [1, 0, 1, 0])
        hidden = apply_dense_convolution(padded, encoder / name, stride).apply("Gelu")
    positions = hidden.graph.add_node("Range", 0, hidden.get_size(), 1)
    return hidden + hidden.graph.add_node("Gather", encoder["embed_positions.weight"], positions)


def apply_layer(
    hidden: Value, encoder: WeightScope, index: int, config: dict[str, Any], frame_count: Value
) -> Value:
    scope = encoder / "layers" / index
    normalized = apply_layer_norm(hidden, scope / "self_attn_layer_norm")
    hidden += apply_self_attention(normalized, scope / "self_attn", config["encoder_attention_heads"])
    return add_feed_forward(hidden, scope, config)


def add_feed_forward(hidden: Value, scope: WeightScope, config: dict[str, Any]) -> Value:
    """Return `hidden` plus the output of the layer's feed-forward network."""
    intermediate = apply_linear(apply_layer_norm(hidden, scope / "final_layer_norm"), scope / "fc1")
    return hidden + apply_linear(apply_activation(intermediate, config["activation_function"]), scope / "fc2")
