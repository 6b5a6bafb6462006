"""A run's transcripts of the test split, cached in its `texts.json`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fewhours.corpus.layouts.study_run import FORMAT_VERSION, HYPOTHESES_FILE
from fewhours.errors import UserError
from fewhours.evaluation.clips import WITH_LM, WITHOUT_LM, evaluate_clips
from fewhours.evaluation.result import Evaluation
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json
from fewhours.inference.loading import load
from fewhours.model_store.directory import ModelDirectory
from fewhours.models.devices import get_default_device
from fewhours.workflows.study.run_directories import MODEL_DIRECTORY
from fewhours.workflows.train.runner import TrainingJob

type Hypotheses = dict[str, dict[str, list[str]]]
"""One text per test clip, by language code and decoding name."""


class _HypothesesFile(BaseModel):
    version: int
    runtime: str | None = None
    """Absent in version 1, whose texts came from whichever runtime was the default."""
    texts: Hypotheses
    clips: dict[str, list[tuple[str, str, str | None]]] = {}
    """Each test clip's id, reference and speaker, by language code, with which `score` reads the file."""


def describe_scoring_runtime() -> str:
    return f"torch {version('torch')} on {get_default_device().type}"


def format_beam_name(beam_width: int) -> str:
    return f"beam {beam_width}"


def transcribe_test_splits(
    job: TrainingJob, run_directory: Path, beam_widths: Sequence[int], evaluations: Mapping[str, Evaluation]
) -> Hypotheses:
    """Return the hypotheses, computing those that are in neither `evaluations` nor the run's file."""
    path, model_directory = run_directory / HYPOTHESES_FILE, run_directory / MODEL_DIRECTORY
    stored_hypotheses = {} if evaluations else _read_hypotheses(path)
    hypotheses = deepcopy(stored_hypotheses)
    for language_code, language in job.data.items():
        clips = language.split.test
        texts = {
            name: rows for name, rows in hypotheses.get(language_code, {}).items() if len(rows) == len(clips)
        }
        has_lm = ModelDirectory(model_directory).get_lm_path(language_code).exists()
        if WITHOUT_LM not in texts or (has_lm and WITH_LM not in texts):
            evaluation = evaluations.get(language_code) or evaluate_clips(
                load(model_directory, language_code, runtime=job.scoring_runtime), clips, (), ()
            )
            texts |= {name: result.texts for name, result in evaluation.decoding_results.items()}
        for beam_width in beam_widths:
            if format_beam_name(beam_width) not in texts:
                recognizer = load(
                    model_directory, language_code, beam=beam_width, runtime=job.scoring_runtime
                )
                texts[format_beam_name(beam_width)] = evaluate_clips(recognizer, clips, (), ()).texts
        hypotheses[language_code] = texts
    if hypotheses != stored_hypotheses:
        test_clips = {
            code: [
                (clip.utterance.id, clip.utterance.text, clip.utterance.speaker) for clip in data.split.test
            ]
            for code, data in job.data.items()
        }
        content = _HypothesesFile(
            version=FORMAT_VERSION, runtime=describe_scoring_runtime(), texts=hypotheses, clips=test_clips
        )
        write_json(path, content.model_dump())
    return hypotheses


def _read_hypotheses(path: Path) -> Hypotheses:
    """Return nothing if the file is absent, corrupt, or from another runtime."""
    try:
        fields = read_json(path)
    except UserError:
        return {}
    # A newer version can have other fields, and must not be replaced as if it were corrupt.
    if isinstance(fields, dict) and "version" in fields:
        check_format_version(fields["version"], FORMAT_VERSION, path)
    try:
        content = _HypothesesFile.model_validate(fields)
    except ValidationError:
        return {}
    return content.texts if content.runtime == describe_scoring_runtime() else {}
