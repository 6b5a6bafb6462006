"""The per-epoch metrics of a training run."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Validation:
    """Metrics on dev, without a language model. `loss` is the mean per target."""

    loss: float
    wer: float = 0.0
    cer: float = 0.0
    codebook_perplexity: float | None = None
    """In pre-training, the effective number of codebook entries in use."""
    collapse_reason: str | None = None
    """Why the network's output is degenerate regardless of its loss; None if it is not."""

    @property
    def sort_key(self) -> tuple[bool, float, float]:
        """Lower is better. In pre-training `cer` is 0, so the loss decides."""
        return bool(self.collapse_reason), self.cer, self.loss

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their serialized names."""
        return {
            "loss": self.loss,
            "wer": self.wer,
            "cer": self.cer,
            "codes": self.codebook_perplexity,
            "trouble": self.collapse_reason,
        }

    def __str__(self) -> str:
        if self.codebook_perplexity is None:
            return f"dev CER {self.cer:.1f}"
        return f"held-out loss {self.loss:.3f}, codebook perplexity {self.codebook_perplexity:.0f}"


@dataclass(frozen=True)
class Epoch:
    number: int
    step: int
    elapsed_seconds: float
    """The training time up to the end of this epoch."""
    loss: float
    dev: Validation

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their serialized names."""
        return {
            "number": self.number,
            "step": self.step,
            "seconds": self.elapsed_seconds,
            "loss": self.loss,
            "dev": self.dev.to_dict(),
        }


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    stop_reason: str | None = None
    """When and why training stopped early; None if it completed."""
    last_stage_start_index: int = 0
    """The index in `epochs` of the first epoch of the last stage, such as LoRA fine-tuning."""

    @property
    def best(self) -> Epoch:
        """The epoch whose weights were kept."""
        return min(self.epochs[self.last_stage_start_index :], key=lambda epoch: epoch.dev.sort_key)

    def concatenate(self, next_stage: History) -> History:
        """Return this history followed by `next_stage`, with cumulative epoch numbers, steps and times."""
        last_epoch = self.epochs[-1]
        shifted_epochs = [
            replace(
                epoch,
                number=last_epoch.number + epoch.number,
                step=last_epoch.step + epoch.step,
                elapsed_seconds=last_epoch.elapsed_seconds + epoch.elapsed_seconds,
            )
            for epoch in next_stage.epochs
        ]
        stop_reason = self.stop_reason or next_stage.stop_reason
        return History([*self.epochs, *shifted_epochs], stop_reason, len(self.epochs))

    def list_warnings(self) -> list[str]:
        """Return a message for an early stop, and one for a collapsed model."""
        warnings = [f"Training stopped {self.stop_reason}."] if self.stop_reason else []
        if self.epochs and (collapse_reason := self.best.dev.collapse_reason):
            warnings.append(f"Training was too short: {collapse_reason}. Increase training.epochs.")
        return warnings

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their serialized names."""
        return {
            "epochs": [epoch.to_dict() for epoch in self.epochs],
            "stopped": self.stop_reason,
            "earlier_epochs": self.last_stage_start_index,
        }
