"""The graph of an encoder with a CTC head, from samples to log-probabilities."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fewhours.models.families import get_family
from fewhours.models.graphs.graph import Graph, Value, WeightScope
from fewhours.models.graphs.layers import apply_grouped_convolution, apply_layer_norm, apply_linear
from fewhours.models.lengths import MIN_SAMPLES


def build_ctc_graph(network_config: dict[str, Any], weights: WeightScope, is_portable: bool) -> Graph:
    """Build the graph of a `CtcNetwork`, or of a `PretrainedCtcNetwork`, whose head is `lm_head`."""
    graph = Graph(is_portable)
    log_probs = apply_ctc_network(graph.add_input("samples", ["samples"]), network_config, weights)
    label_count = len(weights["head.output.bias" if "head" in network_config else "lm_head.bias"])
    graph.add_output("log_probs", log_probs, ["frames", label_count])
    return graph


def apply_ctc_network(samples: Value, network_config: dict[str, Any], weights: WeightScope) -> Value:
    """Return log-probabilities shaped (frames, labels)."""
    padding = samples.graph.add_node("Sub", MIN_SAMPLES, samples.get_size()).apply("Max", 0)
    samples = samples.apply("Pad", padding * [0, 1])
    if "head" in network_config:
        return apply_head(apply_encoder(samples, network_config, weights), weights / "head")
    config = network_config["encoder"]
    hidden = _compute_layer_outputs(samples, config, weights / "encoder")[-1]
    if config["do_stable_layer_norm"]:
        hidden = apply_layer_norm(hidden, weights / "encoder.layer_norm", config["layer_norm_eps"])
    return apply_linear(hidden, weights / "lm_head").apply("LogSoftmax")


def apply_encoder(samples: Value, network_config: dict[str, Any], weights: WeightScope) -> Value:
    """Return the head's input: the last layer's output, or the mean of the normalized top outputs."""
    outputs = _compute_layer_outputs(samples, network_config["encoder"], weights / "encoder")
    frozen_count = network_config["frozen_layers"]
    first_index = frozen_count - 1 if 0 < frozen_count < len(outputs) else 0
    averaged = outputs[first_index:][-network_config["averaged"] :]
    if len(averaged) == 1:
        return averaged[0]
    scale = np.full(len(weights["head.mean"]), 1 / len(averaged))
    return reduce(add, (output.apply("LayerNormalization", scale) for output in averaged))


def apply_head(hidden: Value, scope: WeightScope) -> Value:
    hidden = hidden.apply("LayerNormalization", 1 / scope["spread"], -scope["mean"] / scope["spread"])
    if blocks := (scope / "blocks").list_children():
        hidden = apply_linear(hidden, scope / "narrow")
        for block in blocks:
            kernel, padding = block["conv.weight"], block["conv.weight"].shape[2] // 2
            convolved = apply_grouped_convolution(hidden, kernel, block["conv.bias"], padding, padding)
            intermediate = apply_linear(apply_layer_norm(convolved, block / "mix.0"), block / "mix.1")
            hidden += apply_linear(intermediate.apply("Gelu"), block / "mix.3")
        hidden = apply_layer_norm(hidden, scope / "norm")
    return apply_linear(hidden, scope / "output").apply("LogSoftmax")


def _compute_layer_outputs(samples: Value, config: dict[str, Any], encoder: WeightScope) -> list[Value]:
    family_graph = get_family(config).import_graph_module()
    hidden, outputs = family_graph.apply_frontend(samples, encoder, config), []
    frame_count = hidden.get_size()
    for index in range(len((encoder / "layers").list_children())):
        hidden = family_graph.apply_layer(hidden, encoder, index, config, frame_count)
        outputs.append(hidden)
    return outputs
