import copy

import pytest
import torch
from torch import nn

from fewhours.models import int8
from fewhours.models.graphs.layers import has_bounded_pairs
from fewhours.models.int8 import Int8Linear


def create_layer(input_size=256, seed=0):
    torch.manual_seed(seed)
    return nn.Linear(input_size, 64).requires_grad_(False)


@pytest.mark.parametrize("input_size", [256, 33])
@pytest.mark.parametrize("has_onednn", [True, False])
def test_product_is_accurate_and_frames_are_independent(monkeypatch, input_size, has_onednn):
    if not has_onednn:
        monkeypatch.setattr(torch.ops, "onednn", None, raising=False)
    linear, frames = create_layer(input_size), torch.randn(5, input_size)
    frames[3], frames[4] = 0, 1000 * frames[4]
    quantized = Int8Linear(linear)
    relative_error = (quantized(frames) - linear(frames)).norm(dim=1) / linear(frames).norm(dim=1)
    assert relative_error.max() < 0.02
    assert torch.equal(quantized(frames[:1]), quantized(frames)[:1])
    assert has_bounded_pairs(quantized.weight.numpy())
    assert ((quantized.dequantize().weight - linear.weight).abs() <= 0.501 * quantized.scale[:, None]).all()


def test_loaded_weights_with_unbounded_pairs_replace_packed_weights_and_do_not_overflow():
    layer, frames = Int8Linear(create_layer()), torch.ones(8, 256)
    layer(frames)
    layer.load_state_dict(layer.state_dict() | {"weight": torch.full((64, 256), 127, dtype=torch.int8)})
    torch.testing.assert_close(layer(frames), layer.dequantize()(frames), rtol=1e-4, atol=0)


@pytest.mark.parametrize(("thread_count", "block_rows"), [(3, 256), (1, 3), (3, 2)])
def test_result_does_not_depend_on_threads_or_blocks(monkeypatch, thread_count, block_rows):
    layer, frames = Int8Linear(create_layer()), torch.randn(2, 5, 256)
    expected = layer(frames)
    monkeypatch.setattr(int8, "MIN_MULTIPLICATIONS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    monkeypatch.setattr(int8, "MAX_BLOCK_ROWS", block_rows)
    assert torch.equal(copy.deepcopy(layer)(frames), expected)


def test_dense_path_propagates_gradients_and_follows_autocast():
    layer, frames = Int8Linear(create_layer()), torch.randn(5, 256, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(frames).dtype == torch.bfloat16
    layer(frames).sum().backward()
    torch.testing.assert_close(frames.grad[0], layer.dequantize().weight.sum(0))
