"""Graph layers that the encoder families share. Tensors are shaped (frames, channels)."""

import numpy as np

from fewhours.models.graphs.graph import Array, Value, WeightScope

ZERO_POINT = np.uint8(128)
# A block of this many rows stays in the CPU cache.
PAIR_CHECK_ROWS = 64


def apply_linear(hidden: Value, scope: WeightScope, max_activation: int = 127) -> Value:
    """Apply a linear layer. With int8 weights, each frame is scaled to `max_activation` and rounded."""
    weight, scale, bias = scope["weight"], scope.get("scale"), scope.get("bias")
    graph = hidden.graph
    if scale is None:
        return hidden.apply("Gemm", weight, *([] if bias is None else [bias]), transB=1)
    if (rotation := scope.get("rotation")) is not None:
        hidden = (hidden.reshape(-1, len(rotation)) @ rotation).reshape(-1, weight.shape[1])
    input_scale = hidden.apply("Abs").apply("ReduceMax", [1]).apply("Max", 1e-12) / float(max_activation)
    flat_scale, zero_point = input_scale.reshape(-1), np.uint8(max_activation + 1)
    zero_points = graph.add_node("Expand", zero_point, flat_scale.apply("Shape"))
    quantized = hidden.apply("QuantizeLinear", flat_scale, zero_points, axis=0)
    if graph.is_portable:
        is_signed = has_bounded_pairs(weight)
        transposed = graph.add_node("Transpose", weight if is_signed else weight.view(np.uint8) ^ ZERO_POINT)
        weight_zero_point = np.int8(0) if is_signed else ZERO_POINT
        accumulator = quantized.apply("MatMulInteger", transposed, zero_point, weight_zero_point)
        product = accumulator.cast(np.float32) * scale
    else:
        operands = graph.add_node("Transpose", weight), 1.0, scale, zero_point
        product = quantized.apply("MatMulIntegerToFloat", *operands, domain="com.microsoft")
    return product * input_scale if bias is None else product * input_scale + bias


def has_bounded_pairs(weight: Array) -> bool:
    """Return whether every CPU multiplies the int8 `weight` exactly in its signed form, which is faster.

    Without VNNI, x86 adds the products of inputs 2n and 2n + 1 in 16 bits. They fit if the sum of the two
    weights is within 128.
    """
    for start in range(0, len(weight), PAIR_CHECK_ROWS):
        rows = weight[start : start + PAIR_CHECK_ROWS]
        pair_sums = np.add(rows[:, :-1:2], rows[:, 1::2], dtype=np.int16)
        if np.abs(pair_sums).max(initial=0) > 128:
            return False
    return True


def apply_layer_norm(hidden: Value, scope: WeightScope, epsilon: float = 1e-5) -> Value:
    return hidden.apply("LayerNormalization", scope["weight"], scope["bias"], epsilon=epsilon)


def apply_activation(hidden: Value, name: str) -> Value:
    """Apply one of `family.GRAPH_ACTIVATIONS`."""
    if name in ("swish", "silu"):
        return hidden * hidden.apply("Sigmoid")
    return hidden.apply({"gelu": "Gelu", "relu": "Relu"}[name])


def standardize_channels(hidden: Value, epsilon: float, correction: int = 0) -> Value:
    """Scale each channel to zero mean and unit variance over time. `correction` is as in `torch.var`."""
    centered = hidden - hidden.apply("ReduceMean", [0])
    divisor = (hidden.get_size() - correction).cast(np.float32)
    return centered / ((centered * centered).apply("ReduceSum", [0]) / divisor + epsilon).apply("Sqrt")


def extract_windows(hidden: Value, size: int, stride: int) -> Value:
    """Return each sliding window of `size` frames as one row."""
    starts = hidden.graph.add_node("Range", 0, hidden.get_size() - (size - 1), stride)
    return hidden.apply("Gather", starts.reshape(-1, 1) + np.arange(size)).reshape(0, -1)


def apply_dense_convolution(hidden: Value, scope: WeightScope, stride: int) -> Value:
    """Convolve as a linear layer over windows, which supports int8 and needs no transposed copy."""
    weight = scope["weight"]
    linear = {name: array for name in ("scale", "rotation", "bias") if (array := scope.get(name)) is not None}
    linear["weight"] = weight.transpose(0, 2, 1).reshape(len(weight), -1)
    return apply_linear(extract_windows(hidden, weight.shape[2], stride), WeightScope(linear))


def apply_grouped_convolution(
    hidden: Value, weight: Array, bias: Array | None, left_padding: int, right_padding: int
) -> Value:
    """Convolve in two dimensions, the only case for which ONNX Runtime has optimized kernels."""
    channel_count = len(weight)
    image = hidden.reshape(1, 1, -1, channel_count).transpose(0, 3, 1, 2)
    kernel = [weight[:, :, None], *([] if bias is None else [bias])]
    pads = [0, left_padding, 0, right_padding]
    convolved = image.apply("Conv", *kernel, group=channel_count // weight.shape[1], pads=pads)
    return convolved.transpose(0, 2, 3, 1).reshape(-1, channel_count)


def split_heads(hidden: Value, head_count: int) -> Value:
    """Reshape to (heads, frames, head size)."""
    return hidden.reshape(0, head_count, -1).transpose(1, 0, 2)


def apply_attention(scores: Value, values: Value) -> Value:
    """Map (heads, queries, keys) scores and (heads, keys, head size) values to (queries, channels)."""
    return (scores.apply("Softmax") @ values).transpose(1, 0, 2).reshape(0, -1)


def apply_self_attention(
    hidden: Value, scope: WeightScope, head_count: int, score_bias: Value | None = None
) -> Value:
    queries, keys, values = (
        split_heads(apply_linear(hidden, scope / f"{name}_proj"), head_count) for name in "qkv"
    )
    scores = (queries * (len(scope["q_proj.weight"]) / head_count) ** -0.5) @ keys.transpose(0, 2, 1)
    scores = scores if score_bias is None else scores + score_bias
    return apply_linear(apply_attention(scores, values), scope / "out_proj")


def apply_feed_forward(hidden: Value, scope: WeightScope, activation: str) -> Value:
    intermediate = apply_activation(apply_linear(hidden, scope / "intermediate_dense"), activation)
    return apply_linear(intermediate, scope / "output_dense")


def compute_distance_indices(frame_count: Value, max_left: int, max_right: int) -> Value:
    """Return `max_left` plus the clipped offset of each key from each query, shaped (queries, keys)."""
    positions = frame_count.graph.add_node("Range", 0, frame_count, 1).cast(np.int32)
    indices = positions - positions.reshape(-1, 1) + np.int32(max_left)
    return indices.apply("Clip", np.int32(0), np.int32(max_left + max_right))
