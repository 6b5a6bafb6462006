"""The w2v-BERT 2.0 encoder as an ONNX graph."""

import math
from typing import Any

import numpy as np

from fewhours.models.graphs.graph import Value, WeightScope
from fewhours.models.graphs.layers import (
    apply_activation,
    apply_attention,
    apply_feed_forward,
    apply_grouped_convolution,
    apply_layer_norm,
    apply_linear,
    compute_distance_indices,
    split_heads,
    standardize_channels,
)
from fewhours.models.graphs.spectra import compute_mel_power, create_kaldi_filters
from fewhours.models.lengths import WINDOW_SAMPLES
from fewhours.models.w2v_bert import FFT_SIZE, PREEMPHASIS, STEPS_PER_FRAME

# Heads attend in groups, because each copy of a head's scores takes 9 MB for 30 s of audio.
HEADS_PER_GROUP = 4


def apply_frontend(samples: Value, encoder: WeightScope, config: dict[str, Any]) -> Value:
    # Scaling, DC removal, pre-emphasis and the Povey window are all linear, so they form one matrix.
    preprocessing = 2**15 * (np.eye(WINDOW_SAMPLES) - 1 / WINDOW_SAMPLES)
    preprocessing -= PREEMPHASIS * np.hstack([preprocessing[:, :1], preprocessing[:, :-1]])
    preprocessing *= np.hanning(WINDOW_SAMPLES) ** 0.85
    feature_size = config["feature_projection_input_dim"]
    band_count = feature_size // STEPS_PER_FRAME
    mel = compute_mel_power(samples, preprocessing, FFT_SIZE, band_count, create_kaldi_filters)
    mel = standardize_channels(mel.apply("Max", np.finfo(np.float32).eps).apply("Log"), 1e-7, correction=1)
    stacked = mel.slice(0, mel.get_size() / STEPS_PER_FRAME * STEPS_PER_FRAME).reshape(-1, feature_size)
    normalized = apply_layer_norm(stacked, encoder / "projection.layer_norm", config["layer_norm_eps"])
    return apply_linear(normalized, encoder / "projection.projection")


def apply_layer(
    hidden: Value, encoder: WeightScope, index: int, config: dict[str, Any], frame_count: Value
) -> Value:
    scope, activation = encoder / "layers" / index, config["hidden_act"]

    def normalize(value: Value, name: str) -> Value:
        return apply_layer_norm(value, scope / name, config["layer_norm_eps"])

    hidden += apply_feed_forward(normalize(hidden, "ffn1_layer_norm"), scope / "ffn1", activation) * 0.5
    attention_input = normalize(hidden, "self_attn_layer_norm")
    hidden += _apply_relative_key_attention(attention_input, scope / "self_attn", config, frame_count)

    kernel = scope["conv_module.depthwise_conv.weight"]
    expanded = apply_linear(normalize(hidden, "conv_module.layer_norm"), scope / "conv_module.expand")
    size = len(kernel)
    gated = expanded.slice(0, size, 1) * expanded.slice(size, 2 * size, 1).apply("Sigmoid")
    convolved = apply_grouped_convolution(gated, kernel, None, kernel.shape[2] - 1, 0)
    activated = apply_activation(normalize(convolved, "conv_module.depthwise_layer_norm"), activation)
    hidden += apply_linear(activated, scope / "conv_module.project")

    hidden += apply_feed_forward(normalize(hidden, "ffn2_layer_norm"), scope / "ffn2", activation) * 0.5
    return normalize(hidden, "final_layer_norm")


def _apply_relative_key_attention(
    hidden: Value, scope: WeightScope, config: dict[str, Any], frame_count: Value
) -> Value:
    head_count, distance_keys = config["num_attention_heads"], scope["distance_embedding.weight"].T
    queries, keys, values = (
        split_heads(apply_linear(hidden, scope / f"linear_{name}"), head_count) for name in "qkv"
    )
    queries *= len(distance_keys) ** -0.5
    limits = config["left_max_position_embeddings"], config["right_max_position_embeddings"]
    group_size = math.gcd(head_count, HEADS_PER_GROUP)
    indices = compute_distance_indices(frame_count, *limits).apply("Expand", [group_size, 1, 1])
    outputs = []
    for start in range(0, head_count, group_size):
        query, key, value = (heads.slice(start, start + group_size) for heads in (queries, keys, values))
        bias = (query @ distance_keys).apply("GatherElements", indices, axis=2)
        outputs.append(apply_attention(query @ key.transpose(0, 2, 1) + bias, value))
    return apply_linear(hidden.graph.add_node("Concat", *outputs, axis=1), scope / "linear_out")
