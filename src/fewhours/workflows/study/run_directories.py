"""Locating a run's directory, including one that release 0.1.0 named."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.output_manifest import hash_file
from fewhours.fileio.reading import read_json, read_text
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME, ModelDirectory
from fewhours.training.recipe import flatten_settings
from fewhours.workflows.study.plan import StudyRun
from fewhours.workflows.train.data import LmText

RUNS_DIRECTORY = "runs"
MODEL_DIRECTORY = "model"
# Release 0.1.0 recorded no model revision, so its run is bound to the name under which it is first reused.
ALIAS_FILE, ALIAS_FORMAT_VERSION = "alias.json", 1
_LEGACY_VERSION = "0.1.0"
# The behavior of release 0.1.0, in the settings that it lacked.
_LEGACY_SETTINGS = {"adapting.max_hours": 0, "decoding.neural": False, "training.min_batch_fraction": 1}
_LEGACY_PARSED_SUFFIXES = {
    ".tsv",
    ".csv",
    ".trn",
    ".json",
    ".jsonl",
    ".xlsx",
    ".eaf",
    ".textgrid",
    ".srt",
    ".vtt",
}


def select_default_settings(output_directory: Path) -> dict[str, Any]:
    """Beside runs of release 0.1.0, new runs keep its behavior: newer defaults would be a confound."""
    for path in output_directory.glob(f"{RUNS_DIRECTORY}/*/{MODEL_DIRECTORY}"):
        with suppress(UserError):
            if (model := ModelDirectory.find(path)) and model.config.version == 1:
                return dict(_LEGACY_SETTINGS)
    return {}


def locate_run_directory(run: StudyRun, output_directory: Path) -> Path:
    """Return the directory that holds `run`, or that will."""
    runs_directory = output_directory / RUNS_DIRECTORY
    if not (runs_directory / run.name / MODEL_DIRECTORY).exists():
        # Arm names contain no glob characters.
        for directory in sorted(runs_directory.glob(f"{run.arm_name}-seed{run.seed}-*")):
            with suppress(UserError, KeyError, TypeError):  # An incomplete, corrupt or newer run is no match.
                if _is_legacy_directory_of(run, directory, output_directory):
                    return directory
    return runs_directory / run.name


def is_run_finished(run: StudyRun, output_directory: Path) -> bool:
    return bool(ModelDirectory.find(locate_run_directory(run, output_directory) / MODEL_DIRECTORY))


def bind_run_directory(run: StudyRun, directory: Path) -> None:
    """Record the current name of a run that has a release 0.1.0 name."""
    if directory.name != run.name and not (directory / ALIAS_FILE).exists():
        write_json(directory / ALIAS_FILE, {"version": ALIAS_FORMAT_VERSION, "name": run.name})


def _is_legacy_directory_of(run: StudyRun, directory: Path, output_directory: Path) -> bool:
    if (directory / ALIAS_FILE).exists():
        alias = read_json(directory / ALIAS_FILE)
        check_format_version(alias["version"], ALIAS_FORMAT_VERSION)
        return alias["name"] == run.name
    model = ModelDirectory.find(directory / MODEL_DIRECTORY)
    if not model or model.config.version != 1:
        return False
    # The record has "none" if the corpus left no LM text, but the name has the requested value.
    stored_settings = read_json(model.path / TRAINING_RECORD_FILENAME)["recipe"] | {
        "model": run.job.recipe.model
    }
    stored_settings["decoding"]["lm"] = run.job.recipe.decoding.lm
    expected_settings = _LEGACY_SETTINGS | flatten_settings(stored_settings)
    if not expected_settings.items() <= flatten_settings(run.job.recipe.model_dump()).items():
        return False
    data = []
    for language_code, language in run.job.data.items():
        clips = [clip for split_clips in language.split.clips_by_split.values() for clip in split_clips]
        # A model that was trained on other labels is not comparable with new runs.
        if model.load_normalizer(language_code).many([clip.utterance.text for clip in clips]) != [
            clip.text for clip in clips
        ]:
            return False
        lm_texts = [(name, _read_legacy_sentences(text)) for name, text in language.lm_texts.items()]
        data.append([model.config.languages[language_code].normalizer, language.list_transcripts(), lm_texts])
    parent_name = locate_run_directory(run.parent, output_directory).name if run.parent else None
    model_id = _get_legacy_model_id(run.job.recipe.model)
    return directory.name == run.make_name(data, model_id, stored_settings, parent_name, _LEGACY_VERSION)


def _read_legacy_sentences(text: LmText) -> list[str]:
    is_plain_text = text.path.is_file() and _LEGACY_PARSED_SUFFIXES.isdisjoint(
        map(str.lower, text.path.suffixes)
    )
    return read_text(text.path).splitlines() if is_plain_text else text.sentences


def _get_legacy_model_id(model_name: str) -> str:
    if not Path(model_name).is_dir():
        return model_name
    file_hashes = map(hash_file, sorted(filter(Path.is_file, Path(model_name).iterdir())))
    return hashlib.sha256(bytes.fromhex("".join(file_hashes))).hexdigest()
