"""Parity of each ONNX graph with its torch network."""

import numpy as np
import pytest
import torch
from tiny import FAMILIES, synthesize_tones
from tiny_models import assert_graph_matches_network, load_both_runners

from fewhours.models import int8
from fewhours.models.graphs.graph import Graph, WeightScope
from fewhours.models.graphs.layers import apply_linear, has_bounded_pairs
from fewhours.models.graphs.quantization import quantize_weights
from fewhours.models.graphs.session import Session, needs_portable_graphs

NETWORK_OPTIONS = {
    "frozen": {"averaged_count": 2},
    "partly-trained": {"frozen_count": 2, "averaged_count": 3, "block_count": 0},
}


def run_linear(layer, rows, is_portable):
    graph = Graph(is_portable)
    output = apply_linear(graph.add_input("rows", ["frames", rows.shape[1]]), layer)
    graph.add_output("output", output, ["frames", "outputs"])
    return Session(graph)(rows=rows)["output"]


@pytest.mark.parametrize("options", NETWORK_OPTIONS)
@pytest.mark.parametrize("family", FAMILIES)
def test_ctc_graph_matches_network_at_any_length(make_ctc_model, family, options):
    assert_graph_matches_network(make_ctc_model(family, **NETWORK_OPTIONS[options]))


@pytest.mark.parametrize("extensions", [(), ("gates", "feedback", "clip", "fitted", "ctc")])
def test_whisper_graphs_match_network_under_beam_reordering(make_whisper_model, extensions):
    def run_steps(runner):
        cross_attention_cache, ctc_log_probs = runner.encode(synthesize_tones("amma kai muk"))
        cache, outputs = None, [] if ctc_log_probs is None else [ctc_log_probs]
        for tokens, rows in [([[1, 2, 3, 4]], [0]), ([[5], [6], [7]], [0, 0, 0]), ([[8], [9]], [2, 0])]:
            log_probs, cache = runner.step(np.array(tokens), cross_attention_cache, cache, rows)
            outputs.append(log_probs)
        return [*outputs, runner.step(np.array([[1, 2, 3], [4, 5, 6]]), cross_attention_cache, None, [])[0]]

    torch_runner, onnx_runner = load_both_runners(make_whisper_model(extensions=extensions))
    assert onnx_runner.max_positions == torch_runner.max_positions
    for actual, expected in zip(run_steps(onnx_runner), run_steps(torch_runner), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.005)


@pytest.mark.parametrize("is_portable", [True, False])
def test_int8_graph_matches_int8_linear(is_portable):
    torch.manual_seed(0)
    layer, rows = int8.Int8Linear(torch.nn.Linear(96, 40)), torch.randn(7, 96) * torch.arange(7)[:, None] ** 4
    scope = WeightScope({name: weight.numpy() for name, weight in layer.state_dict().items()})
    np.testing.assert_allclose(run_linear(scope, rows.numpy(), is_portable), layer(rows), rtol=1e-6)


@pytest.mark.parametrize("pair", [(127, 1), (-64, -64), (127, -127), (127, 2), (-65, -64), (127, 127)])
def test_portable_graph_is_exact_for_maximal_activations(pair):
    weight = np.zeros((70, 64), np.int8)
    weight[-1] = np.tile(pair, 32)
    scope = WeightScope({"weight": weight, "scale": np.ones(70, np.float32)})
    rows = np.array([[127, 127], [127, -127], [-127, 127], [-127, -127]] * 2, np.float32)[:, [0, 1] * 32]
    assert has_bounded_pairs(weight) == (abs(sum(pair)) <= 128)
    np.testing.assert_array_equal(run_linear(scope, rows, is_portable=True), rows @ weight.T)


def test_rotation_limits_int8_error_from_outlier_channel():
    generator = np.random.default_rng(0)
    weight, rows = (generator.normal(size=shape).astype(np.float32) for shape in ((64, 256), (20, 256)))
    weight[:, 3], rows[:, 3] = 0, 30
    layer = WeightScope(quantize_weights([("encoder.layers.0.fc1.weight", weight)])) / "encoder.layers.0.fc1"
    actual, expected = run_linear(layer, rows, needs_portable_graphs()), rows @ weight.T
    # Without the rotation, a quantization step of 30 / 127 would give an error of 7%.
    assert layer["weight"].dtype == np.int8 and np.std(actual - expected) < 0.03 * np.std(expected)
    np.testing.assert_allclose(run_linear(layer, rows[5:6], needs_portable_graphs()), actual[5:6], atol=1e-4)


def test_session_copies_external_arrays():
    graph, constant = Graph(is_portable=True), np.ones(10_000, np.float32)
    graph.add_output("sum", graph.add_input("x", [1]) + constant, [len(constant)])
    session = Session(graph)
    constant[:] = 0
    assert session(x=np.ones(1, np.float32))["sum"].min() == 2
