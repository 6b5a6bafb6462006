"""The checkpoint file of a training run."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from fewhours.execution.progress import logger
from fewhours.fileio.writing import write_atomically
from fewhours.training.distributed import run_on_main_process
from fewhours.training.history import History


@dataclass
class TrainingProgress:
    history: History = field(default_factory=History)
    step_losses: list[float] = field(default_factory=list)
    """The loss of each completed step of the current epoch."""
    elapsed_seconds: float = 0.0

    @property
    def step_count(self) -> int:
        """The number of completed steps in all epochs."""
        return (self.history.epochs[-1].step if self.history.epochs else 0) + len(self.step_losses)


_PROGRESS_ADAPTER = TypeAdapter(TrainingProgress)


class Checkpoint:
    """One atomically replaced file with the progress, the best and latest weights, and the optimizer state.

    Only trainable weights are saved; the frozen ones are reloaded from the starting model.
    """

    def __init__(self, directory: Path, network: nn.Module) -> None:
        self.path = directory / "checkpoint.pt"
        self.weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        run_on_main_process(self._delete_if_corrupt)

    def read_progress(self) -> TrainingProgress:
        return _PROGRESS_ADAPTER.validate_python(self._read_state().get("progress", {}))

    def save(self, progress: TrainingProgress, trainer_state: dict[str, Any] | None) -> None:
        """Write the checkpoint. `trainer_state` is None once training has finished."""

        def write_state() -> None:
            history = progress.history
            weights = {name: weight.detach() for name, weight in self.weights.items()}
            is_epoch_end = history.epochs and not progress.step_losses
            is_best = is_epoch_end and history.best is history.epochs[-1] and not history.stop_reason
            state = {
                "progress": _PROGRESS_ADAPTER.dump_python(progress),
                "best": weights if is_best else self._read_state(mmap=False).get("best"),
                **({"last": weights, "trainer": trainer_state} if trainer_state else {}),
            }
            with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as stream:
                torch.save(state, stream)

        run_on_main_process(write_state)

    def restore_last(self) -> dict[str, Any] | None:
        """Load the latest weights and return the trainer state; None if no run was in progress."""
        state = self._read_state(mmap=False)
        if "last" in state:
            self._load_weights(state["last"])
        return state.get("trainer")

    def restore_best(self) -> None:
        self._load_weights(self._read_state()["best"])

    def _load_weights(self, saved_weights: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.data.copy_(saved_weights[name])

    def _read_state(self, mmap: bool = True) -> dict[str, Any]:
        """Windows cannot replace a mapped file, so tensors that outlive the call need `mmap=False`."""
        if not self.path.exists():
            return {}
        return torch.load(self.path, map_location="cpu", weights_only=True, mmap=mmap)

    def _delete_if_corrupt(self) -> None:
        """The file is a ZIP archive with CRC-32 checksums, which `torch.load` does not verify."""
        if not self.path.exists():
            return
        # Corruption raises many exception types, depending on its offset.
        with suppress(Exception), zipfile.ZipFile(self.path) as archive:
            if archive.testzip() is None and self._read_state():
                return
        logger.warning("The checkpoint %s is corrupt, so this stage restarts.", self.path)
        self.path.unlink()
