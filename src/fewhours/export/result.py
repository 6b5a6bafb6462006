"""The result of an export."""

from dataclasses import dataclass
from typing import Literal

Target = Literal["onnx", "sherpa-onnx", "transformers", "ctranslate2"]


@dataclass(frozen=True)
class ExportResult:
    """The field names are the keys of `export.json` and of the command's JSON output."""

    target: Target
    checked_on: str
    """A description of the audio of the parity check."""
    seconds: float
    """The duration of that audio."""
    difference: float
    """The total variation distance from the original model's output, per emitted label."""
