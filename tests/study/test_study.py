import csv
import json
import os
import shutil
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from tiny import FAST_CTC_SETTINGS, save_tiny_checkpoint, synthesize_tones, write_corpus
from tiny_whisper import save_tiny_whisper_checkpoint

import fewhours
from fewhours.corpus import Choices
from fewhours.fileio.overwrite import OutputGuard
from fewhours.model_store import resolve_model
from fewhours.training.trainer import Trainer
from fewhours.workflows.score import score_files
from fewhours.workflows.study import hypotheses
from fewhours.workflows.study.plan import plan_study

STUDIES_DIRECTORY = Path(__file__).parents[2] / "studies"
STUDY_TEXT = """
seeds = [0, 1]
beams = [4]
[settings]
model = "./encoder"
training = { epochs = 2, batch_seconds = 6, precision = "fp32" }
head.width = 16
adapting.epochs = 0
[corpora]
target = { path = "target", lang = "xx" }
source = { path = "source", lang = "yy" }
[arms]
direct = { train = ["target"] }
first = { train = ["source"], hours = { source = 0.005 } }
second = { train = ["target"], after = "first" }
joint = { train = ["target", "source"], hours = { source = 0.008 } }
"""


def transliterate_to_greek(text):
    return text.translate(str.maketrans("amiku", "αμικυ"))


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    save_tiny_checkpoint("whisper", directory / "encoder")
    write_corpus(directory / "target", 24)
    write_corpus(directory / "source", 32, seed=1, transform_text=transliterate_to_greek)
    return directory


def write_study(directory, text=STUDY_TEXT):
    (directory / "study.toml").write_text(text)
    return directory / "study.toml"


@pytest.fixture(scope="module")
def results(study_directory):
    return fewhours.study(write_study(study_directory), out=study_directory / "out")


@pytest.fixture
def finished_output(results, study_directory, tmp_path, monkeypatch):
    """A copy of the finished study's output, with an empty cache and with training disabled."""
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delattr(Trainer, "run_steps")
    return shutil.copytree(study_directory / "out", tmp_path / "out")


def test_each_arm_is_compared_with_baseline_on_each_corpus(results, study_directory, monkeypatch):
    tables = results.group_rows()
    target_pairs = [(row.arm, row.baseline) for row in tables["target, with the language model"]]
    assert target_pairs == [("direct", None), ("second", "direct"), ("joint", "direct")]
    assert [(row.arm, row.baseline) for row in tables["source, beam 4"]] == [
        ("first", None),
        ("joint", "first"),
    ]
    direct, second, _ = tables["target, without a language model"]
    assert second.cer.difference.points == pytest.approx(second.cer.mean - direct.cer.mean)
    [model] = study_directory.glob("out/runs/direct-seed1-*/model")
    monkeypatch.setenv("FEWHOURS_RUNTIME", "torch")
    assert fewhours.evaluate(model, study_directory / "target").without_lm.cer == direct.cer.by_seed[1]


def test_results_are_written_as_json_csv_and_html(results, study_directory):
    csv_rows = csv.DictReader((study_directory / "out/results.csv").read_text("utf-8-sig").splitlines())
    content = json.loads((study_directory / "out/results.json").read_text("utf-8"))
    expected_wers = [row["wer"]["mean"] for row in content["rows"]]
    assert [float(row["wer"]) for row in csv_rows] == pytest.approx(expected_wers, abs=1e-4)
    assert results.rows[1].wer.verdict in (study_directory / "out/results.html").read_text(encoding="utf-8")
    assert content["runtime"].startswith("torch") and list(content["revisions"].values()) == [None]


def test_runs_are_scored_on_torch_by_default(results, study_directory):
    records = [
        json.loads(path.read_text("utf-8")) for path in study_directory.glob("out/runs/*/model/training.json")
    ]
    assert {metrics["runtime"] for record in records for metrics in record["test"].values()} == {"torch"}


def test_sequential_arm_merges_alphabets(results, study_directory):
    [config_path] = study_directory.glob("out/runs/second-seed0-*/model/fewhours.json")
    assert set(json.loads(config_path.read_text(encoding="utf-8"))["labels"]) == {"", *" amikuαμικυ"}


def test_finished_runs_are_reused_without_cache(results, study_directory, finished_output, monkeypatch, cli):
    monkeypatch.delattr(hypotheses, "load")
    study_path = write_study(study_directory)
    assert fewhours.study(study_path, out=finished_output) == results
    plan = json.loads(cli("study", study_path, "--out", finished_output, "--dry-run", "--json").out)
    assert [arm["finished"] for arm in plan["arms"]] == [2] * 4
    assert results.rows[1].wer.verdict in cli("study", study_path, "--out", finished_output).out


def test_corrupt_or_other_runtime_hypotheses_are_recomputed(results, study_directory, finished_output):
    paths = sorted(finished_output.glob("runs/*/texts.json"))[:4]
    expected_contents = [json.loads(path.read_text("utf-8")) for path in paths]
    other_runtime = json.dumps(expected_contents[2] | {"runtime": "onnx"})
    missing_clips = json.dumps(expected_contents[3] | {"texts": {"yy": {"beam 4": []}}})
    for path, content in zip(paths, ["", "{}", other_runtime, missing_clips], strict=True):
        path.write_text(content)
    assert fewhours.study(write_study(study_directory), out=finished_output) == results
    assert [json.loads(path.read_text("utf-8")) for path in paths] == expected_contents


def test_score_reads_the_hypotheses_of_a_run(finished_output):
    paths = sorted(finished_output.glob("runs/*/texts.json"))
    path = next(path for path in paths if list(json.loads(path.read_text("utf-8"))["texts"]) == ["yy"])
    content = json.loads(path.read_text("utf-8"))
    references = [reference for _, reference, _ in content["clips"]["yy"]]
    for name, texts in content["texts"]["yy"].items():
        result = score_files(path, path, choices=Choices(text_column=name))
        assert result.scores[str(path)].wer == fewhours.score(references, texts).wer


def test_edited_results_file_is_not_replaced(study_directory, finished_output):
    (finished_output / "results.csv").write_text("edited")
    with pytest.raises(fewhours.UserError) as error:
        fewhours.study(write_study(study_directory), out=finished_output)
    assert (error.value.code, error.value.path) == ("output_has_user_file", finished_output / "results.csv")
    assert (finished_output / "results.csv").read_text("utf-8") == "edited"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_sigkill_loses_no_finished_stage_and_changes_no_result(study_directory, tmp_path):
    study_path = write_study(study_directory, STUDY_TEXT.replace("[0, 1]", "[0]").replace("beams = [4]", ""))
    command = [sys.executable, Path(__file__).with_name("kill_and_resume.py"), study_path, tmp_path]
    attempts = list(
        map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
    )
    assert [attempt["status"] for attempt in attempts] == [-9] * 20 + [0]
    assert all(earlier["mtimes"].items() <= later["mtimes"].items() for earlier, later in pairwise(attempts))
    assert any("second-seed" in path for path in attempts[-2]["mtimes"])
    expected, actual = (
        (tmp_path / name / "out/results.json").read_text("utf-8") for name in ("uninterrupted", "killed")
    )
    assert actual == expected and not list((tmp_path / "killed/out").rglob(".partial-*"))


def test_failed_arm_fails_only_dependent_arms(study_directory, tmp_path, cli):
    text = STUDY_TEXT.replace("0.005 }", "0.005 }, settings = { training.learning_rate = 1e30 }").replace(
        "0, 1", "0"
    )
    outcome = cli("study", write_study(study_directory, text), "--out", tmp_path, "--json")
    content = json.loads(outcome.out)
    assert outcome.status == 1 and {row["arm"] for row in content["rows"]} == {"direct", "joint"}
    assert list(content["failures"]) == ["first, seed 0", "second, seed 0"]


def test_cancellation_stops_study_without_results(study_directory, tmp_path):
    monitor, stages = fewhours.Monitor(), set()
    monitor.report_progress = lambda stage, completed, total: stages.add(stage)
    monitor.is_cancelled = lambda: "Training" in stages
    with fewhours.use_monitor(monitor), pytest.raises(fewhours.CancelledError):
        fewhours.study(write_study(study_directory), out=tmp_path, settings={"training.epochs": 3})
    assert "Study" in stages and not list(tmp_path.rglob("*.json"))


def test_run_name_depends_on_local_model_content(study_directory, tmp_path):
    def get_run_name():
        return plan_study(write_study(study_directory), {"model": str(tmp_path)}).runs["second"][0].name

    save_tiny_checkpoint("whisper", tmp_path)
    first_name, second_name = get_run_name(), get_run_name()
    save_tiny_checkpoint("w2v-bert", tmp_path)
    assert first_name == second_name != get_run_name()


def test_run_name_depends_on_hub_commit(study_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository, run_names = tmp_path / "models--owner--tiny", set()
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        shutil.copytree(study_directory / "encoder", repository / "snapshots" / commit)
        (repository / "refs/main").write_text(commit)
        plan = plan_study(write_study(study_directory), {"model": "owner/tiny"})
        assert plan.arms["second"].spec.revision == commit
        run_names.add(plan.runs["second"][0].name)
    assert len(run_names) == 2


def test_hour_subsets_are_nested_and_of_requested_duration(study_directory):
    runs = plan_study(write_study(study_directory)).runs
    smaller, larger = (set(runs[arm_name][0].job.data["yy"].split.train) for arm_name in ("first", "joint"))
    assert smaller < larger and 18 <= sum(clip.duration_seconds for clip in smaller) < 20.5


@pytest.mark.parametrize(
    ("old", "new", "code", "parameter"),
    [
        ('["source"],', '["sauce"],', "invalid_study_file", None),
        ('after = "first"', 'after = "joint"', "invalid_study_file", None),
        ("[0, 1]", f"[{2**64}]", "invalid_study_file", "seeds.0"),
        ("direct = { train", "direct = { trian", "invalid_study_file", "arms.direct.train"),
        ('path = "source"', 'path = "$UNDEFINED/x"', "undefined_environment_variable", "UNDEFINED"),
        ("head.width", "head.wdith", "unknown_setting", "head.wdith"),
        ("./encoder", "./absent", "model_not_found", "model"),
        ('"yy"', '"xx"', "duplicate_language", "train"),
        (
            'after = "first"',
            'after = "first", baseline = "first"',
            "baseline_not_found",
            "arms.second.baseline",
        ),
        ("head.width = 16", "encoder.layers = 9", "too_many_layers", "encoder.layers"),
        ("head.width = 16", "pretraining.epochs = 9", "setting_has_no_effect", "pretraining.epochs"),
        ("head.width = 16", "training_seed = 1", "unknown_setting", "training_seed"),
        ("epochs = 2", "seed = 2", "setting_has_no_effect", "training.seed"),
        (
            'after = "first"',
            'after = "first", settings.head.width = 8',
            "setting_has_no_effect",
            "head.width",
        ),
        ('after = "first"', 'after = "first", settings.model = "a/b"', "setting_has_no_effect", "model"),
        ("seeds", "version = 2\nseeds", "newer_format_version", None),
    ],
)
def test_invalid_study_reports_code_and_parameter(study_directory, old, new, code, parameter):
    study_path = write_study(study_directory, STUDY_TEXT.replace(old, new))
    with pytest.raises(fewhours.UserError) as error:
        plan_study(study_path)
    assert (error.value.code, error.value.parameter, error.value.path) == (code, parameter, study_path)


def test_dry_run_reports_all_missing_corpora_and_writes_nothing(study_directory, tmp_path, cli):
    study_path = write_study(study_directory, STUDY_TEXT.replace('path = "', 'path = "absent-'))
    outcome = cli("study", study_path, "--out", tmp_path / "out", "--dry-run")
    assert outcome.status == 2 and "absent-target" in outcome.err and "absent-source" in outcome.err
    assert not (tmp_path / "out").exists()


def test_language_tags_are_predicted_but_absent_from_text_and_lm(study_directory, tmp_path):
    corpora = [study_directory / "target", study_directory / "source"]
    options = {
        "model": study_directory / "encoder",
        "recipe": "laptop",
        "settings": FAST_CTC_SETTINGS | {"language_tags": True},
    }
    result = fewhours.train(corpora, ["xx", "yy"], out=tmp_path, **options)
    assert json.loads((tmp_path / "fewhours.json").read_text(encoding="utf-8"))["labels"][-2:] == [
        "<xx>",
        "<yy>",
    ]
    for language_code, evaluation in result.evaluations.items():
        characters = {
            character
            for decoded in evaluation.decoding_results.values()
            for character in "".join(decoded.texts)
        }
        assert characters and characters <= set(" amikuαμικυ")
        assert f"<{language_code}>".encode() not in (tmp_path / f"{language_code}.lm").read_bytes()
    with torch.no_grad():
        assert (
            resolve_model(tmp_path)
            .load_network()
            .compute_log_probs(synthesize_tones("kai"))[:, -2:]
            .exp()
            .sum()
            > 0.5
        )


def test_locked_output_directory_is_rejected(study_directory, tmp_path):
    with OutputGuard("study", [], overwrite=True) as guard, pytest.raises(fewhours.UserError) as error:
        guard.claim_shared_directory(tmp_path)
        fewhours.study(write_study(study_directory), out=tmp_path)
    assert error.value.code == "output_locked"


def test_paper_d_study_runs_on_tiny_inputs(tmp_path, monkeypatch):
    for seed, variable in enumerate(("COMMON_VOICE_DV", "OPENSLR_52", "COMMON_VOICE_TR")):
        monkeypatch.setenv(variable, str(write_corpus(tmp_path / variable, 14, seed)))
    text = (STUDIES_DIRECTORY / "paper-d.toml").read_text("utf-8").replace("[0, 1, 2]", "[0]")
    checkpoint = save_tiny_checkpoint("xls-r", tmp_path / "xls-r")
    text = text.replace('"facebook/wav2vec2-xls-r-300m"', f"'{checkpoint}'")
    text += f"[settings]\nmodel = '{save_tiny_checkpoint('w2v-bert', tmp_path / 'w2v-bert')}'"
    settings = {"training.epochs": 1, "pretraining.epochs": 1}
    results = fewhours.study(write_study(tmp_path, text), out=tmp_path / "out", settings=settings)
    baselines = {row.arm: row.baseline for row in results.group_rows()["dhivehi, beam 128"]}
    assert not results.failures and len(results.arms) == 12 and len(baselines) == 10
    assert (baselines["xls-r-pretrained"], baselines["pretrained"]) == ("xls-r-target-only", "target-only")


def test_paper_w_study_runs_on_tiny_inputs(tmp_path, monkeypatch):
    monkeypatch.setenv("KATHBATH", str(tmp_path))
    study_path = write_study(
        tmp_path, (STUDIES_DIRECTORY / "paper-w.toml").read_text("utf-8").replace("[0, 1, 2]", "[0]")
    )
    for language_index, language in enumerate(tomllib.loads(study_path.read_text("utf-8"))["corpora"]):
        for split_index, split_name in enumerate(("train", "valid", "test")):
            write_corpus(tmp_path / language / split_name, 1, 3 * language_index + split_index)
    model = save_tiny_whisper_checkpoint(tmp_path / "whisper", max_positions=24, decoder_layers=12)
    results = fewhours.study(
        study_path, out=tmp_path / "out", settings={"model": model, "training.epochs": 1}
    )
    assert not results.failures and len(results.group_rows()) == 8
    assert all(len(rows) == 13 for rows in results.group_rows().values())
