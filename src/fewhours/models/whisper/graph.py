"""Whisper as two ONNX graphs: the encoder runs once per clip, and the decoder once per step."""

from typing import Any

import numpy as np

from fewhours.models.graphs.ctc import apply_encoder, apply_head
from fewhours.models.graphs.graph import Graph, Value, WeightScope
from fewhours.models.graphs.layers import apply_attention, apply_layer_norm, apply_linear, split_heads
from fewhours.models.whisper.encoder_graph import add_feed_forward


def build_encoder_graph(network_config: dict[str, Any], weights: WeightScope, is_portable: bool) -> Graph:
    """Map a padded window to the cross-attention cache and, with a CTC head, its log-probabilities."""
    graph, head_count = Graph(is_portable), network_config["encoder"]["decoder_attention_heads"]
    hidden = apply_encoder(graph.add_input("samples", ["samples"]), network_config, weights)
    normalized = apply_layer_norm(hidden, weights / "audio_norm")
    for index, layer in enumerate((weights / "decoder.layers").list_children()):
        keys, values = (
            split_heads(apply_linear(normalized, layer / f"encoder_attn.{name}_proj"), head_count)
            for name in "kv"
        )
        graph.add_output(f"audio_keys_{index}", keys.transpose(0, 2, 1), [head_count, "width", "frames"])
        graph.add_output(f"audio_values_{index}", values, [head_count, "frames", "width"])
    if (label_count := len(weights["head.output.bias"])) > 1:
        graph.add_output("log_probs", apply_head(hidden, weights / "head"), ["frames", label_count])
    return graph


def build_decoder_graph(network_config: dict[str, Any], weights: WeightScope, is_portable: bool) -> Graph:
    """Build one decoding step. Row `n` of `tokens` extends row `rows[n]` of the cache; all share one clip."""
    graph, config, decoder = Graph(is_portable), network_config["encoder"], weights / "decoder"
    head_count, embedding = config["decoder_attention_heads"], decoder["embed_tokens.weight"]
    layers, head_size = (decoder / "layers").list_children(), embedding.shape[1] // head_count
    tokens = graph.add_input("tokens", ["rows", "new"], np.int64)
    rows = graph.add_input("rows", ["rows"], np.int64)
    past_shape = ("past_rows", head_count, "past", head_size)
    past_caches = [
        [graph.add_input(f"past_{name}_{index}", past_shape) for name in ("keys", "values")]
        for index in range(len(layers))
    ]
    past_length = past_caches[0][0].get_size(2)
    total_length = past_length + tokens.get_size(1)
    positions = graph.add_node("Range", past_length, total_length, 1)
    is_future = graph.add_node("Range", 0, total_length, 1).apply("Greater", positions.reshape(-1, 1))
    causal_bias = is_future.apply("Where", -np.inf, 0.0)

    def unflatten(hidden: Value, *trailing_shape: int) -> Value:
        return hidden.apply("Reshape", tokens.apply("Shape").apply("Concat", trailing_shape, axis=0))

    def compute_logits(hidden: Value) -> Value:
        normalized = apply_layer_norm(hidden, decoder / "layer_norm")
        return apply_linear(normalized, decoder / "output" or decoder / "embed_tokens")

    position_embeddings = graph.add_node("Gather", decoder["embed_positions.weight"], positions)
    hidden = (graph.add_node("Gather", embedding, tokens) + position_embeddings).reshape(
        -1, embedding.shape[1]
    )
    for index, (layer, past_cache) in enumerate(zip(layers, past_caches, strict=True)):
        normalized, scope = apply_layer_norm(hidden, layer / "self_attn_layer_norm"), layer / "self_attn"
        projections = (apply_linear(normalized, scope / f"{name}_proj") for name in "qkv")
        queries, *new_cache = (
            unflatten(projection, head_count, head_size).transpose(0, 2, 1, 3) for projection in projections
        )
        keys, values = (
            past.apply("Gather", rows).apply("Concat", new, axis=2)
            for past, new in zip(past_cache, new_cache, strict=True)
        )
        graph.add_output(f"keys_{index}", keys, ["rows", head_count, "all", head_size])
        graph.add_output(f"values_{index}", values, ["rows", head_count, "all", head_size])
        scores = (queries * head_size**-0.5) @ keys.transpose(0, 1, 3, 2) + causal_bias
        context = (scores.apply("Softmax") @ values).transpose(0, 2, 1, 3).reshape(-1, embedding.shape[1])
        hidden = _add_gated_output(hidden, context, scope)

        normalized, scope = (
            apply_layer_norm(hidden, layer / "encoder_attn_layer_norm"),
            layer / "encoder_attn",
        )
        queries = split_heads(apply_linear(normalized, scope / "q_proj"), head_count) * head_size**-0.5
        keys = graph.add_input(f"audio_keys_{index}", [head_count, head_size, "frames"])
        values = graph.add_input(f"audio_values_{index}", [head_count, "frames", head_size])
        hidden = _add_gated_output(hidden, apply_attention(queries @ keys, values), scope)
        hidden = add_feed_forward(hidden, layer, config)
        if decoder / "feedback" and index == len(layers) + network_config["conditioning_layer"]:
            hidden += apply_linear(compute_logits(hidden).apply("Softmax") @ embedding, decoder / "feedback")
    log_probs = unflatten(compute_logits(hidden).apply("LogSoftmax"), -1)
    graph.add_output("log_probs", log_probs, ["rows", "new", len(embedding)])
    return graph


def _add_gated_output(residual: Value, context: Value, attention: WeightScope) -> Value:
    output = apply_linear(context, attention / "out_proj")
    if gate := attention / "gate":
        gate_hidden = apply_linear(residual.apply("Concat", output, axis=1), gate / "hidden").apply("Gelu")
        output *= apply_linear(gate_hidden, gate / "output").apply("Sigmoid")
    return residual + output
