"""Drafts and study runs that a release wrote are recognized, and a newer format is never misread.

`stored/drafts` has one directory per release: its transcript of `RECORDING`, and its hidden files.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from tiny import raises_user_error

import fewhours
from fewhours.fileio.output_manifest import MANIFEST_NAME, is_unmodified_output
from fewhours.formats import read_segments
from fewhours.projects.journal import Journal
from fewhours.workflows.study.run_directories import locate_run_directory

STORED = Path(__file__).parent / "stored"
MODEL = STORED / "v1/ctc"
RECORDING, OTHER_RECORDING = STORED / "v1/study/corpus/0.flac", STORED / "v1/study/corpus/1.flac"
parametrize_releases = pytest.mark.parametrize(
    "release", sorted(path.name for path in (STORED / "drafts").iterdir() if path.is_dir())
)


def copy_drafts(release, directory):
    return shutil.copytree(STORED / "drafts" / release, directory / "drafts")


def replace_text(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@parametrize_releases
def test_stored_subtitles_load_as_draft(release):
    [segment] = read_segments(STORED / "drafts" / release / "talk.srt")
    assert (segment.text, segment.is_draft) == ("amma", True)


@parametrize_releases
def test_stored_draft_completes_only_its_own_recording(release, tmp_path):
    options = {"out": copy_drafts(release, tmp_path), "formats": ["srt"]}
    recording = shutil.copyfile(RECORDING, tmp_path / "talk.flac")
    assert fewhours.transcribe(MODEL, recording, **options).skipped == [recording]
    shutil.copyfile(OTHER_RECORDING, recording)
    with raises_user_error("output_has_other_source", path=recording):
        fewhours.transcribe(MODEL, recording, **options)


def test_file_in_newer_output_manifest_counts_as_edited(tmp_path):
    assert is_unmodified_output(STORED / "drafts/0.2.0/talk.srt", "transcript")
    directory = copy_drafts("0.2.0", tmp_path)
    replace_text(directory / MANIFEST_NAME, '{"version": 1, "name"', '{"version": 2, "name"')
    assert not is_unmodified_output(directory / "talk.srt")


def test_newer_draft_record_is_rejected(tmp_path):
    directory = copy_drafts("0.2.0", tmp_path)
    replace_text(directory / MANIFEST_NAME, '{"version": 1, "segments"', '{"version": 2, "rows"')
    with raises_user_error("newer_format_version"):
        read_segments(directory / "talk.srt")


def test_stored_study_run_has_references_and_hypotheses():
    path = STORED / "v2/study-run/texts.json"
    [score] = fewhours.score_files(path, path).scores.values()
    assert (score.words, score.wer) == (2, 0)


def test_stored_alias_binds_a_run_unless_it_is_newer(tmp_path):
    directory = shutil.copytree(STORED / "v2/study-run", tmp_path / "runs/first-seed0-d683172f")
    run = SimpleNamespace(name="first-seed0-33ff4e78", arm_name="first", seed=0)
    assert locate_run_directory(run, tmp_path) == directory
    replace_text(directory / "alias.json", '"version": 1', '"version": 2')
    assert locate_run_directory(run, tmp_path) == tmp_path / "runs" / run.name


def test_newer_study_run_is_rejected_and_kept(tmp_path):
    shutil.copytree(MODEL, tmp_path / "ctc")
    directory = shutil.copytree(STORED / "v1/study", tmp_path / "study")
    path, content = directory / "results/runs/second-seed0-f885fcda/texts.json", {"version": 3, "rows": []}
    path.write_text(json.dumps(content))
    results = fewhours.study(directory / "study.toml", out=directory / "results")
    assert list(results.failures) == ["second, seed 0"]
    assert json.loads(path.read_text("utf-8")) == content


def test_newer_project_journal_is_rejected(tmp_path):
    (path := tmp_path / "journal.jsonl").write_text('{"version": 2}')
    with raises_user_error("newer_format_version", path=path):
        Journal(tmp_path, tmp_path / "talk.wav").list_missing_changes(None)
