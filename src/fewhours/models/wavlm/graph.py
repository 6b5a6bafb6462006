"""The WavLM encoder as an ONNX graph."""

from typing import Any

from fewhours.models.graphs.graph import Value, WeightScope
from fewhours.models.graphs.layers import apply_linear, apply_self_attention, compute_distance_indices
from fewhours.models.wav2vec2 import graph as wav2vec2_graph
from fewhours.models.wav2vec2.graph import apply_frontend
from fewhours.models.wavlm.buckets import compute_buckets

__all__ = ["apply_frontend", "apply_layer"]


def apply_layer(
    hidden: Value, encoder: WeightScope, index: int, config: dict[str, Any], frame_count: Value
) -> Value:
    # The graph reuses identical nodes, so all layers share one position bias.
    max_distance = config["max_bucket_distance"]
    buckets = compute_buckets(config["num_buckets"], max_distance)
    bias_by_offset = hidden.graph.add_node("Gather", encoder["position_bias.weight"], buckets).transpose(1, 0)
    indices = compute_distance_indices(frame_count, max_distance, max_distance)
    position_bias = bias_by_offset.apply("Gather", indices, axis=1)

    def apply_gated_attention(inputs: Value, scope: WeightScope, head_count: int) -> Value:
        head_inputs = inputs.reshape(-1, config["hidden_size"] // head_count)
        gate_logits = apply_linear(head_inputs, scope / "gru_rel_pos_linear").reshape(-1, head_count, 2, 4)
        gates = gate_logits.apply("ReduceSum", [3], keepdims=0).apply("Sigmoid").transpose(1, 0, 2)
        update_gate, reset_gate = gates.slice(0, 1, 2), gates.slice(1, 2, 2)
        scale = update_gate * (reset_gate * scope["gru_rel_pos_const"][0] - 1.0) + 2.0
        return apply_self_attention(inputs, scope, head_count, scale * position_bias)

    return wav2vec2_graph.apply_layer(hidden, encoder, index, config, frame_count, apply_gated_attention)
