"""The parity check, which compares a converted network with its torch reference on real audio."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.execution.progress import logger
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json
from fewhours.model_store.architectures import LoadedModel, ProbeOutput
from fewhours.model_store.directory import ModelDirectory, StoredRecord

PARITY_FILENAME = "runtime.json"
FORMAT_VERSION = 1
# int8 rounding gives 0.01 to 0.03; a wrong or missing layer gives far more.
MAX_DIFFERENCE = 0.08

# A checkpoint has no dev clips, so it is checked on this text, synthesized with espeak-ng.
PROBE_AUDIO_PATH = Path(__file__).with_name("probe.opus")
PROBE_TEXT = (
    "My grandmother told this story by the river every evening. The children listened, and then they "
    "asked for another one. We wrote down each word, so that nothing would be lost."
)


class ParityRecord(StoredRecord):
    """The result of a passed parity check, which allows a model to run on ONNX Runtime."""

    version: int = FORMAT_VERSION
    quantize: Annotated[bool, Field(alias="quantise")]
    """Whether the layers that were trained in floating point are also converted to int8."""
    duration_seconds: Annotated[float, Field(alias="seconds")]
    difference: float
    weights_bytes: int = 0
    """The size of the checked weights file, which identifies it in version 1 directories."""


class ParityProbe:
    """The reference model's outputs on some clips, with which other runners are compared."""

    def __init__(self, reference: LoadedModel, clips: Sequence[Samples], texts: Sequence[str]) -> None:
        self.reference, self.clips, self.texts = reference, clips, texts
        self.duration_seconds = round(sum(map(len, clips)) / SAMPLE_RATE, 1)
        self._expected = reference.compute_probe_outputs(clips, texts)

    def measure_difference(self, runner: Any) -> float:
        """Return the total variation distance per emitted label, for the output that differs most."""
        actual = replace(self.reference, runner=runner).compute_probe_outputs(self.clips, self.texts)
        differences = list(map(_compute_difference, self._expected, actual, strict=True))
        return float(np.nan_to_num(np.max(differences), nan=1.0, posinf=1.0))

    def select_quantization(self, create_runner: Callable[[bool], Any]) -> tuple[bool, float]:
        """Try `create_runner(quantize)` with int8, then without; return the last value and difference."""
        for quantize in (True, False):
            if (difference := self.measure_difference(create_runner(quantize))) <= MAX_DIFFERENCE:
                break
        return quantize, difference

    def check_onnx_backend(self, create_runner: Callable[[bool], Any]) -> ParityRecord | None:
        """Return the record of the first variant that passes, or None if the model must run on torch."""
        quantize, difference = self.select_quantization(create_runner)
        if difference <= MAX_DIFFERENCE:
            return ParityRecord(
                quantize=quantize, duration_seconds=self.duration_seconds, difference=round(difference, 4)
            )
        logger.warning(
            "The model's output on ONNX Runtime differs by %.0f%%, so it will run on torch.", 100 * difference
        )
        return None


def read_parity_record(directory: ModelDirectory) -> ParityRecord | None:
    path = directory.path / PARITY_FILENAME
    if not path.exists():
        return None
    fields = read_json(path)
    if isinstance(fields, dict):
        check_format_version(fields.get("version"), FORMAT_VERSION, path)
    with directory.translate_errors(PARITY_FILENAME):
        return ParityRecord.model_validate(fields)


def write_parity_record(directory: ModelDirectory, record: ParityRecord, weights_path: Path) -> None:
    record = record.model_copy(update={"weights_bytes": weights_path.stat().st_size})
    write_json(directory.path / PARITY_FILENAME, record.model_dump())


def _compute_difference(expected: ProbeOutput, actual: ProbeOutput) -> float:
    if expected.log_probs.shape != actual.log_probs.shape:
        return np.inf
    probabilities = np.exp(expected.log_probs)
    blank_count = 0 if expected.blank_index is None else probabilities[:, expected.blank_index].sum()
    distance = np.abs(probabilities - np.exp(actual.log_probs)).sum() / 2
    return distance / max(len(probabilities) - blank_count, 1)
