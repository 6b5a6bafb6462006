import torch
from torch import nn

from fewhours.models.int8_training import use_int8_products
from fewhours.models.lora import use_lora_adapters


def make_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 128), nn.SiLU(), nn.Linear(128, 32)), torch.randn(3, 20, 64)


def compute_adapter_gradients(network, batch):
    torch.manual_seed(0)
    with use_lora_adapters(network, 4, network.modules(), []):
        network(batch).square().sum().backward()
        return [weight.grad.flatten() for name, weight in network.named_parameters() if "lora_B" in name]


def test_int8_adapter_gradients_approximate_float_gradients():
    expected = compute_adapter_gradients(*make_network())
    network, batch = make_network()
    with use_int8_products(network):
        actual = compute_adapter_gradients(network, batch)
    assert len(actual) == 2
    for actual_gradient, expected_gradient in zip(actual, expected, strict=True):
        assert 0 < (actual_gradient - expected_gradient).norm() / expected_gradient.norm() < 0.05


def test_float_products_are_restored_on_exit():
    network, batch = make_network()
    expected = network(batch)
    with use_int8_products(network):
        assert not torch.equal(network(batch), expected)
    assert torch.equal(network(batch), expected)
