"""FSDP: gradients and optimizer state sharded across processes."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from fewhours.models.encoder import Encoder
from fewhours.training.distributed import get_rank_and_world_size


def create_sharded_copy[Network: nn.Module](network: Network, device: torch.device) -> Network:
    """Return a sharded copy that shares the frozen modules; `network` serves validation and checkpoints."""

    def is_trainable(module: nn.Module) -> bool:
        return any(weight.requires_grad for weight in module.parameters())

    frozen_weights = {weight for weight in network.parameters() if not weight.requires_grad}
    frozen_modules = [module for module in network.modules() if not is_trainable(module)]
    memo: dict[int, Any] = {id(shared): shared for shared in (*frozen_weights, *frozen_modules)}
    sharded_network = copy.deepcopy(network, memo)
    mesh = init_device_mesh(device.type, (get_rank_and_world_size()[1],))
    # Encoder layers are gathered one at a time, and all other parameters together.
    encoders = [module for module in sharded_network.modules() if isinstance(module, Encoder)]
    for layer in filter(is_trainable, [layer for encoder in encoders for layer in encoder.layers]):
        fully_shard(layer, mesh=mesh, ignored_params=frozen_weights)
    fully_shard(sharded_network, mesh=mesh, ignored_params=frozen_weights)
    return sharded_network


def unshard_tensor(tensor: Tensor) -> Tensor:
    """Return the full tensor. All processes must call this for the same tensors in the same order."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def shard_tensor_like(weight: Tensor, tensor: Tensor) -> Tensor:
    if isinstance(weight, DTensor) and tensor.shape == weight.shape:
        return distribute_tensor(tensor, weight.device_mesh, weight.placements)
    return tensor
