"""Resuming a study whose runs and results were written by release 0.1.0."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import fewhours
from fewhours.training.trainer import Trainer
from fewhours.workflows.study.plan import plan_study
from fewhours.workflows.study.run_directories import is_run_finished, select_default_settings

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/v1"


@pytest.fixture
def study_directory(tmp_path):
    shutil.copytree(STORED_DIRECTORY / "ctc", tmp_path / "ctc")
    return shutil.copytree(STORED_DIRECTORY / "study", tmp_path / "study")


def plan_resumed_study(study_directory):
    return plan_study(
        study_directory / "study.toml", {}, select_default_settings(study_directory / "results")
    )


def list_finished_arms(study_directory):
    plan = plan_resumed_study(study_directory)
    return [name for name, [run] in plan.runs.items() if is_run_finished(run, study_directory / "results")]


def test_version_1_runs_are_reused_with_same_results(study_directory, monkeypatch):
    monkeypatch.delattr(Trainer, "run_steps")
    output_directory = study_directory / "results"
    previous_json = (output_directory / "results.json").read_text("utf-8")
    results = fewhours.study(study_directory / "study.toml", out=output_directory)
    assert not results.failures and len(list(output_directory.glob("runs/*"))) == 2
    assert json.loads(json.dumps(asdict(results)))["rows"] == json.loads(previous_json)["rows"]
    assert (output_directory / "results-previous-1.json").read_text("utf-8") == previous_json
    assert fewhours.study(study_directory / "study.toml", out=output_directory) == results

    [run] = plan_resumed_study(study_directory).runs["first"]
    assert not is_run_finished(replace(run, model_id="another commit"), output_directory)


def test_new_arm_beside_version_1_runs_keeps_their_behavior(study_directory):
    with (study_directory / "study.toml").open("a") as file:
        file.write('third = { train = ["tones"], settings.training.warmup = 1 }\n')
    [run] = plan_resumed_study(study_directory).runs["third"]
    assert (run.job.recipe.decoding.neural, run.job.recipe.training.min_batch_fraction) == (False, 1)

    shutil.rmtree(study_directory / "results")
    [run] = plan_resumed_study(study_directory).runs["third"]
    assert run.job.recipe.decoding.neural


@pytest.mark.parametrize(
    ("file_name", "old", "new", "expected_arms"),
    [
        ("study.toml", "Two arms", "Another title", ["first", "second"]),
        ("study.toml", 'after = "first"', 'after = "first", settings.training.warmup = 1', ["first"]),
        ("study.toml", 'after = "first"', 'after = "first", settings.decoding.neural = true', ["first"]),
        ("study.toml", 'lang = "xx"', 'lang = "xx", keep_case = true', []),
        ("corpus/clips.tsv", "Kai", "Kaj", []),
        ("more.txt", "aki", "mau", []),
    ],
)
def test_edit_invalidates_only_affected_version_1_runs(study_directory, file_name, old, new, expected_arms):
    path = study_directory / file_name
    path.write_text(path.read_text("utf-8").replace(old, new))
    assert list_finished_arms(study_directory) == expected_arms
