"""Optimizer steps, on one or several devices."""

import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from torch import nn

from fewhours.models.devices import has_fast_bfloat16
from fewhours.models.memory import limit_heap_growth
from fewhours.training.batching import Batch, Step
from fewhours.training.distributed import all_gather, get_rank_and_world_size, get_shard, is_distributed
from fewhours.training.objective import Objective
from fewhours.training.settings import TrainingSettings
from fewhours.training.sharding import create_sharded_copy, shard_tensor_like, unshard_tensor

MAX_GRADIENT_NORM = 1.0
_FSDP_VARIABLE = "ACCELERATE_USE_FSDP"


class DivergenceError(ArithmeticError):
    """A step's loss or gradient is not finite. The weights were not updated."""


class BatchShard(NamedTuple):
    """This process's examples of one batch."""

    examples: list[Any]
    has_loss_weight: bool
    """False for a placeholder example: a process with an empty shard must still join the collectives."""


class Trainer:
    """AdamW with linear warm-up and decay. Batches are sharded, so steps do not depend on the world size."""

    def __init__(
        self,
        objective: Objective,
        settings: TrainingSettings,
        total_steps: int,
        log_directory: Path | None = None,
    ) -> None:
        self.objective, self.settings, self.total_steps = objective, settings, total_steps
        is_fsdp_launch = os.environ.get(_FSDP_VARIABLE, "").lower() == "true"
        self.uses_fsdp = is_distributed() and (settings.shard or is_fsdp_launch)
        self.accelerator = _create_accelerator(settings.precision, log_directory)
        objective.to(self.accelerator.device)
        module = create_sharded_copy(objective, self.accelerator.device) if self.uses_fsdp else objective
        self.module = module
        self.weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self.optimizer = self.accelerator.prepare(torch.optim.AdamW(self._group_parameters(), fused=True))
        self.network = self.accelerator.prepare(module) if is_distributed() and not self.uses_fsdp else module

    def run_steps(self, steps: Iterable[Step], start_index: int) -> Iterator[float]:
        """Execute `steps`, numbered from `start_index`, and yield the mean loss of each."""
        self.network.train()
        for step_index, shards in enumerate(self._load_steps(steps, start_index), start_index):
            yield self._run_step(shards, step_index)
            limit_heap_growth()

    def sync_objective(self) -> None:
        """Under FSDP, copy the latest weights from the sharded module to the objective."""
        if self.uses_fsdp:
            for name, weight in self.weights.items():
                self.objective.get_parameter(name).data.copy_(unshard_tensor(weight.detach()))

    def get_state(self) -> dict[str, Any]:
        """Return the unsharded optimizer state, so that a run can resume with another world size."""
        optimizer_state = self.optimizer.state_dict()
        optimizer_state["state"] = {
            index: {key: unshard_tensor(tensor).cpu() for key, tensor in moments.items()}
            for index, moments in optimizer_state["state"].items()
        }
        scaler = self.accelerator.scaler
        return {"optimizer": optimizer_state, "scaler": scaler.state_dict() if scaler else None}

    def load_state(self, state: dict[str, Any]) -> None:
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        for index, moments in state["optimizer"]["state"].items():
            moments.update(
                {key: shard_tensor_like(weights[index], tensor) for key, tensor in moments.items()}
            )
        self.optimizer.load_state_dict(state["optimizer"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])

    def _group_parameters(self) -> list[dict[str, Any]]:
        settings, pretrained_weights = self.settings, set(self.objective.get_pretrained_parameters())
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, weight in self.weights.items():
            is_pretrained = self.objective.get_parameter(name) in pretrained_weights
            learning_rate = settings.pretrained_learning_rate if is_pretrained else settings.learning_rate
            groups.setdefault((learning_rate, settings.weight_decay * (weight.ndim > 1)), []).append(weight)
        return [
            {"params": weights, "peak_lr": learning_rate, "weight_decay": weight_decay}
            for (learning_rate, weight_decay), weights in groups.items()
        ]

    def _load_steps(self, steps: Iterable[Step], start_index: int) -> Iterator[list[BatchShard]]:
        def load_shard(batch: Batch, step_index: int) -> BatchShard:
            indices = get_shard(batch)
            examples = [
                self.objective.load_example(
                    index, np.random.default_rng([self.settings.seed, step_index, index, 1])
                )
                for index in indices or batch[:1]
            ]
            return BatchShard(examples, bool(indices))

        def load_step(step_index: int, step: Step) -> list[BatchShard]:
            return [load_shard(batch, step_index) for batch in step]

        if self.accelerator.device.type == "cpu":
            # A prefetching thread would only compete with the step for a core.
            yield from map(load_step, count(start_index), steps)
            return
        with ThreadPoolExecutor(2) as pool:
            yield from pool.map(load_step, count(start_index), steps, buffersize=2)

    def _run_step(self, shards: list[BatchShard], step_index: int) -> float:
        rank, world_size = get_rank_and_world_size()
        # Seeding per step makes dropout reproducible after a restart without saving the RNG state.
        torch.manual_seed(hash((self.settings.seed, step_index, rank)))
        self._update_learning_rates(step_index)
        self.module.completed_fraction = step_index / self.total_steps

        weighted_examples = [
            example for shard in shards if shard.has_loss_weight for example in shard.examples
        ]
        target_count = max(sum(all_gather(sum(map(self.objective.count_targets, weighted_examples)))), 1)
        local_loss = 0.0
        for index, shard in enumerate(shards, 1):
            with self.accelerator.no_sync(self.network) if index < len(shards) else nullcontext():
                with self.accelerator.autocast():
                    loss = self.network(shard.examples) * (shard.has_loss_weight / target_count)
                # Gradients are averaged over processes; scaling by the world size gives their sum.
                self.accelerator.backward(loss * world_size)
            local_loss += loss.item()
        mean_loss = sum(all_gather(local_loss))
        gradient_norm = unshard_tensor(
            self.accelerator.clip_grad_norm_(list(self.weights.values()), MAX_GRADIENT_NORM)
        )
        # In fp16, gradient overflow is expected: the scaler then skips the step.
        if not (math.isfinite(mean_loss) and (self.accelerator.scaler or gradient_norm.isfinite())):
            raise DivergenceError
        self.optimizer.step()
        self.optimizer.zero_grad()
        return mean_loss

    def _update_learning_rates(self, step_index: int) -> None:
        warmup_steps = self.settings.count_warmup_steps(self.total_steps)
        warmup_scale = (step_index + 1) / max(warmup_steps, 1)
        decay_scale = (self.total_steps - step_index) / max(self.total_steps - warmup_steps, 1)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * min(warmup_scale, decay_scale)


def resolve_mixed_precision(precision: str) -> str:
    """Return accelerate's name for `precision`. CPUs have no fast fp16, and only some have fast bf16."""
    has_gpu = torch.cuda.is_available()
    if precision == "auto":
        return "bf16" if has_fast_bfloat16() else "fp16" if has_gpu else "no"
    return "no" if precision == "fp32" or (precision == "fp16" and not has_gpu) else precision


def _create_accelerator(precision: str, log_directory: Path | None) -> Accelerator:
    # Unless it is reset, accelerate keeps the first run's precision for the lifetime of the process.
    AcceleratorState._reset_state()
    # With this variable set, accelerate would also shard the frozen layers and the validation.
    fsdp_value = os.environ.pop(_FSDP_VARIABLE, None)
    try:
        accelerator = Accelerator(
            mixed_precision=resolve_mixed_precision(precision),
            cpu=not torch.cuda.is_available(),
            log_with="tensorboard" if log_directory else None,
            project_dir=log_directory and log_directory.parent,
            # Buffers are constant here, and include the large frozen int8 weights.
            kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
        )
    finally:
        os.environ.update({_FSDP_VARIABLE: fsdp_value} if fsdp_value else {})
    if log_directory:
        accelerator.init_trackers(log_directory.name)
    return accelerator
