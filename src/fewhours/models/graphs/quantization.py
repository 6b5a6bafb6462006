"""Post-training int8 quantization of floating-point layers.

Outlier channels would determine each frame's scale and leave few levels for the other channels. Groups of
channels are therefore rotated by a Hadamard matrix first, as in QuaRot (Ashkboos et al. 2024). The weights
get the same rotation, so the product is unchanged.
"""

import re
from collections.abc import Iterable
from functools import reduce

import numpy as np

from fewhours.models.graphs.graph import Array

# These layers dominate the run time. Heads and gates are small, and more sensitive to rounding.
_QUANTIZED_WEIGHT = re.compile(
    r"(encoder|decoder)\.(layers\.(?!.*(gate|embedding))|convolutions\.|conv2).*weight"
)
# With fewer input channels, quantizing the input costs as much time as int8 saves.
MIN_INPUT_CHANNELS = 128
ROTATION = reduce(np.kron, [np.array([[1, 1], [1, -1]]) / np.sqrt(2)] * 5).astype(np.float32)
GROUP_SIZE = len(ROTATION)


def quantize_weights(weights: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    """Quantize one tensor at a time, so that the complete floating-point network is never in memory."""
    result = {}
    for name, weight in weights:
        result[name] = weight
        if weight.dtype.kind != "f" or weight.ndim < 2:
            continue
        if weight.shape[1] % GROUP_SIZE or weight.shape[1] < MIN_INPUT_CHANNELS:
            continue
        if _QUANTIZED_WEIGHT.fullmatch(name):
            result |= _quantize_layer(name.removesuffix("weight"), weight)
        elif name == "decoder.embed_tokens.weight":
            result |= _quantize_layer("decoder.output.", weight)
    return result


def _quantize_layer(prefix: str, weight: Array) -> dict[str, Array]:
    """Quantize `weight`, shaped (outputs, inputs) or, for a convolution, (outputs, inputs, kernel size)."""
    inputs_last = np.moveaxis(weight, 1, -1)
    rows = (inputs_last.reshape(-1, GROUP_SIZE) @ ROTATION).reshape(len(weight), -1)
    scale = np.maximum(np.maximum(rows.max(1), -rows.min(1)), 1e-12) / 127
    rows /= scale[:, None]
    integers = np.moveaxis(np.rint(rows, out=rows).astype(np.int8).reshape(inputs_last.shape), -1, 1)
    layer = {"weight": np.ascontiguousarray(integers), "scale": scale, "rotation": ROTATION}
    return {prefix + name: array for name, array in layer.items()}
