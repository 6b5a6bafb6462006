"""What a training run measured and decided on dev. Its fields are serialized in the training record."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from fewhours.corpus import Clip
from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME, ModelDirectory

RECORD_KEY = "summary"


@dataclass(frozen=True)
class CurvePoint:
    """The dev WER of a head and an LM that were trained on `speech_seconds` of the corpus."""

    speech_seconds: float
    wer: float
    word_count: int


@dataclass(frozen=True)
class SelfTrainingRound:
    speech_seconds: float
    """The duration of the pseudo-labeled clips that the round used."""
    initial_dev_wer: float
    dev_wer: float
    is_kept: bool
    component: Literal["language model", "network"]


@dataclass(frozen=True)
class RetrainingSummary:
    schedule: Literal["short", "full"]
    new_seconds: float
    parent_dev_wer: float | None = None
    """None if the starting model was trained on dev clips, which prevents a comparison."""
    kept_from_parent: Literal["nothing", "network", "network and language model"] = "nothing"


@dataclass(frozen=True)
class FitSummary:
    dev_wer: float | None = None
    """With the tuned search; None for the Whisper objective, as is `dev_cer`."""
    dev_cer: float | None = None
    full_schedule_seconds: float | None = None
    """The duration of train in the latest run of the full schedule, by this model or an ancestor."""
    learning_curves: dict[str, list[CurvePoint]] = field(default_factory=dict)
    """By language code, in ascending order of duration."""
    retraining: RetrainingSummary | None = None
    self_training: list[SelfTrainingRound] | None = None
    """None unless self-training was requested."""
    learned_examples: list[str] | None = None
    """`hash_example` of each training clip that the network has learned; None if that was not recorded."""

    def format_notes(self) -> list[str]:
        notes = []
        if retraining := self.retraining:
            minutes = retraining.new_seconds / 60
            new_speech = f"{minutes:.1f} min of speech were new" if minutes else "no speech was new"
            note = f"Retrained with the {retraining.schedule} schedule; {new_speech}."
            if retraining.parent_dev_wer is None:
                note += " The starting model was trained on dev clips, so it was not compared."
            else:
                note += f" Dev WER went from {retraining.parent_dev_wer:.1f} to {self.dev_wer:.1f}."
            if retraining.kept_from_parent != "nothing":
                note += f" Kept the starting model's {retraining.kept_from_parent}, which did better on dev."
            notes.append(note)
        if self.self_training == []:
            notes.append(
                "Self-training had no effect: no speech outside train, dev and test was decoded with "
                "self_training.min_confidence, or its first round diverged."
            )
        notes += [
            f"Self-training the {item.component}, on {item.speech_seconds / 60:.1f} min of pseudo-labeled "
            f"speech, took dev WER from {item.initial_dev_wer:.1f} to {item.dev_wer:.1f} "
            f"and was {'kept' if item.is_kept else 'discarded'}."
            for item in self.self_training or ()
        ]
        if any(item.is_kept for item in self.self_training or ()):
            notes.append("The untranscribed speech may include test speakers, but has no test clip.")
        if any(item.is_kept and item.component == "language model" for item in self.self_training or ()):
            notes.append("The language model has learned words of the untranscribed recordings.")
        return notes


def hash_example(clip: Clip) -> str:
    """Return a short hash of the audio and the text, so that a corrected clip counts as new."""
    return hashlib.sha256(f"{clip.digest} {clip.text}".encode()).hexdigest()[:12]


def read_fit_summary(directory: ModelDirectory) -> FitSummary:
    """Return an empty summary if the record has none. A model works without its record."""
    with suppress(UserError, ValidationError, KeyError, TypeError):
        record = read_json(directory.path / TRAINING_RECORD_FILENAME)
        return TypeAdapter(FitSummary).validate_python(record[RECORD_KEY])
    return FitSummary()
