"""The wav2vec2 encoder as an ONNX graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fewhours.models.graphs.graph import Value, WeightScope
from fewhours.models.graphs.layers import (
    apply_activation,
    apply_dense_convolution,
    apply_feed_forward,
    apply_grouped_convolution,
    apply_layer_norm,
    apply_linear,
    apply_self_attention,
    extract_windows,
    standardize_channels,
)


def apply_frontend(samples: Value, encoder: WeightScope, config: dict[str, Any]) -> Value:
    activation, epsilon = config["feat_extract_activation"], config["layer_norm_eps"]
    hidden = samples.reshape(-1, 1)
    if config.get("do_normalize", True):
        hidden = standardize_channels(hidden, 1e-7)
    for scope, stride in zip((encoder / "convolutions").list_children(), config["conv_stride"], strict=True):
        if config["feat_extract_norm"] == "layer":
            hidden = apply_dense_convolution(hidden, scope / "conv", stride)
            hidden = apply_layer_norm(hidden, scope / "layer_norm")
        elif scope / "layer_norm":
            hidden = _apply_convolution_with_group_norm(hidden, scope, stride)
        else:
            hidden = apply_dense_convolution(hidden, scope / "conv", stride)
        hidden = apply_activation(hidden, activation)
    if projection_norm := encoder / "projection.layer_norm":
        hidden = apply_layer_norm(hidden, projection_norm, epsilon)
    hidden = apply_linear(hidden, encoder / "projection.projection")

    scope = encoder / "positions.conv"
    magnitude, direction = (scope[f"parametrizations.weight.original{index}"] for index in (0, 1))
    kernel = direction * (magnitude / np.linalg.norm(direction, axis=(0, 1)))
    padding = kernel.shape[2] // 2, (kernel.shape[2] - 1) // 2
    hidden += apply_activation(apply_grouped_convolution(hidden, kernel, scope["bias"], *padding), activation)
    if config["do_stable_layer_norm"]:
        return hidden
    return apply_layer_norm(hidden, encoder / "layer_norm", epsilon)


def _apply_convolution_with_group_norm(samples: Value, scope: WeightScope, stride: int) -> Value:
    """Fold the norm into the kernel: each channel's variance follows from the input windows' covariance.

    This saves six passes over the network's largest tensor.
    """
    kernel = scope["conv.weight"][:, 0].T
    windows = extract_windows(samples, len(kernel), stride)
    windows -= windows.apply("ReduceMean", [0])
    # A high-frequency channel has a fraction of the variance that is below float32 precision.
    windows64 = windows.cast(np.float64)
    kernel64 = samples.graph.add_node("Identity", kernel).cast(np.float64)
    sum_of_squares = ((windows64.transpose(1, 0) @ windows64 @ kernel64) * kernel64).apply("ReduceSum", [0])
    variance = sum_of_squares.cast(np.float32) / windows.get_size().cast(np.float32)
    scaled_kernel = (variance + 1e-5).apply("Pow", -0.5) * (kernel * scope["layer_norm.weight"])
    return windows.apply("Gemm", scaled_kernel, scope["layer_norm.bias"])


def apply_layer(
    hidden: Value,
    encoder: WeightScope,
    index: int,
    config: dict[str, Any],
    frame_count: Value,
    apply_attention: Callable[[Value, WeightScope, int], Value] = apply_self_attention,
) -> Value:
    """Apply encoder layer `index`. A derived family can replace `apply_attention`."""
    scope = encoder / "layers" / index

    def normalize(value: Value, name: str) -> Value:
        return apply_layer_norm(value, scope / name, config["layer_norm_eps"])

    head_count, activation = config["num_attention_heads"], config["hidden_act"]
    if not config["do_stable_layer_norm"]:
        hidden = normalize(hidden + apply_attention(hidden, scope / "attention", head_count), "layer_norm")
        hidden += apply_feed_forward(hidden, scope / "feed_forward", activation)
        return normalize(hidden, "final_layer_norm")
    hidden += apply_attention(normalize(hidden, "layer_norm"), scope / "attention", head_count)
    hidden += apply_feed_forward(normalize(hidden, "final_layer_norm"), scope / "feed_forward", activation)
    if adapter := scope / "adapter_layer":
        bottleneck = apply_linear(apply_layer_norm(hidden, adapter / "norm"), adapter / "linear_1")
        hidden += apply_linear(bottleneck.apply("Relu"), adapter / "linear_2")
    return hidden
