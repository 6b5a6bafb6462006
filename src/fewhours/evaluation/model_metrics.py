"""The error rates, speed and size of a model directory, for comparing a student with its teacher."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.evaluation.clips import evaluate_clips
from fewhours.evaluation.result import Evaluation
from fewhours.inference.loading import load
from fewhours.model_store import ModelSpec, resolve_model

TIMED_AUDIO_SECONDS = 60


class ModelMetrics(NamedTuple):
    role: str
    """Either "teacher" or "student"."""
    language: str
    wer: float
    cer: float
    cer_without_lm: float
    speed: float
    """Seconds of audio transcribed per second on this machine's CPU, with the LM and without loading."""
    network_megabytes: float
    lm_megabytes: float


def compare_with_teacher(
    teacher: ModelSpec, student_path: Path, student_evaluations: Mapping[str, Evaluation]
) -> list[ModelMetrics]:
    """Measure both models on the clips of `student_evaluations`, which is keyed by language code."""
    metrics = []
    for language_code, evaluation in student_evaluations.items():
        teacher_evaluation = evaluate_clips(load(teacher, language_code), evaluation.clips, [], [])
        metrics += [
            _measure_model("teacher", teacher, language_code, teacher_evaluation),
            _measure_model("student", resolve_model(student_path), language_code, evaluation),
        ]
    return metrics


def _measure_model(role: str, spec: ModelSpec, language_code: str, evaluation: Evaluation) -> ModelMetrics:
    assert spec.directory
    paths = spec.path / spec.architecture.weights_filename, spec.directory.get_lm_path(language_code)
    return ModelMetrics(
        role,
        language_code,
        evaluation.wer,
        evaluation.cer,
        evaluation.without_lm.cer,
        _measure_speed(spec, language_code, evaluation.clips),
        *(path.stat().st_size / 1e6 if path.exists() else 0.0 for path in paths),
    )


def _measure_speed(spec: ModelSpec, language_code: str, clips: Sequence[Clip]) -> float:
    timed_clips = sample_by_duration((clip for clip in clips if clip.sample_count), TIMED_AUDIO_SECONDS)
    recognizer = load(spec, language_code, device="cpu")
    recordings = [clip.utterance.load() for clip in timed_clips]
    # The first call compiles the search and allocates memory.
    list(recognizer.transcribe_all(recordings[:1]))
    start_time = time.perf_counter()
    list(recognizer.transcribe_all(recordings))
    return sum_duration_seconds(timed_clips) / (time.perf_counter() - start_time)
