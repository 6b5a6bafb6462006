"""The jobs, on the synthetic tone language."""

import json
import os
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from tiny import FAST_CTC_SETTINGS, raises_user_error, save_tiny_checkpoint, synthesize_tones, write_corpus

import fewhours
from fewhours.audio import encode_audio, load_audio
from fewhours.fileio.reading import read_json
from fewhours.fileio.writing import write_json
from fewhours.formats import render
from fewhours.formats.elan import build_elan_tree
from fewhours.formats.elan_tree import ElanTree
from fewhours.jobs import checking, diarizing, searching, selecting, training, worker
from fewhours.jobs.drafting import _list_changes, draft_recordings
from fewhours.jobs.manager import JobManager, RemainingTimeEstimator
from fewhours.jobs.request import JobParameters, JobRequest, get_request_path
from fewhours.jobs.training_data import TrainingData
from fewhours.projects.changes import Change
from fewhours.projects.findings import ProjectFindings, compute_check_signature, get_findings_path
from fewhours.projects.importing import open_text_upload
from fewhours.projects.next_step import select_next_step
from fewhours.projects.project import Project
from fewhours.projects.selection import count_selected_segments
from fewhours.transcript import Segment, Transcript

DEMO_AUDIO = Path(fewhours.__file__).parent / "workflows" / "train" / "demo_corpus" / "audio"
TIMEOUT_SECONDS = 300


def wait_until_finished(manager):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while manager.is_running:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return manager.status


def open_store(project, name):
    [recording] = [item for item in project.scan().recordings.values() if item.name == name]
    return project.open_transcript(recording.id)


def edit_segment(project, name, **fields):
    store = open_store(project, name)
    [(key, segment)] = store.read().segments.items()
    store.apply_changes([Change(key, segment, replace(segment, **fields))])


def add_text(project, name, text):
    with open_text_upload(project, name) as stream:
        stream.write(text.encode())
    return project.texts.directory / name


def list_clips(data, *splits):
    return {(item.audio.name, item.text) for item in data.utterances if item.split in splits}


@pytest.fixture
def project(tmp_path):
    project = Project(write_corpus(tmp_path / "project", 24))
    (project.directory / "new.wav").write_bytes(encode_audio(synthesize_tones("umi aki kum mau")))
    return project


def test_interrupted_job_resumes_and_finds_segments_without_a_model(project):
    manager = JobManager(project)
    job_id = manager.start_job(JobParameters(type="draft")).id
    with raises_user_error("job_running"):
        manager.start_job(JobParameters(type="check"))
    manager.close()
    assert wait_until_finished(manager).state == "cancelled"
    manager = JobManager(project)
    manager.resume_job()
    status = wait_until_finished(manager)
    assert (status.id, status.state, get_request_path(project).exists()) == (job_id, "done", False)
    assert [item.text for item in open_store(project, "new.wav").read().segments.values()] == [""]


def test_cancelled_job_changes_nothing_and_is_not_resumed(project):
    manager = JobManager(project)
    manager.start_job(JobParameters(type="draft"))
    manager.cancel_job()
    assert wait_until_finished(manager).state == "cancelled"
    manager.resume_job()
    assert (manager.is_running, list(project.directory.glob("*.eaf"))) == (False, [])


def test_keyboard_interrupt_in_training_is_a_cancellation(project, monkeypatch):
    monkeypatch.setattr(training, "run_job", Mock(side_effect=KeyboardInterrupt))
    JobRequest(id="first", type="train").write(get_request_path(project))
    assert worker.run_requested_job(project) == {"state": "cancelled"}


def test_error_in_the_subprocess_keeps_its_code(project):
    (project.directory / "new.wav").write_bytes(b"not audio")
    manager = JobManager(project)
    manager.start_job(
        JobParameters(type="draft", recording_ids=[open_store(project, "new.wav").recording.id])
    )
    status = wait_until_finished(manager)
    expected_code = open_store(project, "new.wav").recording.error["code"]
    assert (status.state, status.error["code"]) == ("failed", expected_code)


def test_remaining_time_ignores_the_progress_before_a_resume():
    estimator = RemainingTimeEstimator()
    reports = [(0, 0), (0.5, 30), (0.6, 40)]
    assert [estimator.estimate_seconds("Training", *report) for report in reports] == [None, None, 40]


def test_held_out_clips_stay_fixed_and_only_verified_text_is_trained_on(project):
    first = TrainingData(project, "first", "xx")
    held_out, [(draft_name, _), *_] = list_clips(first, "dev", "test"), sorted(list_clips(first, None))
    test_name = min(list_clips(first, "test"))[0]
    edit_segment(project, test_name, text="kum kum kum", start=0.1)
    edit_segment(project, draft_name, is_draft=True)
    assert TrainingData(project, "first", "xx").utterances == first.utterances
    second = TrainingData(project, "second", "xx")
    assert (list_clips(second, "dev", "test"), second.held_out_id) == (held_out, "first")
    assert {name for name, _ in list_clips(first, None) ^ list_clips(second, None)} == {draft_name}
    (project.directory / test_name).rename(project.directory / "renamed.wav")
    assert "renamed.wav" in dict(list_clips(TrainingData(project, "third", "xx"), "test"))
    (project.directory / "renamed.wav").unlink()
    with raises_user_error("held_out_recording_missing"):
        TrainingData(project, "fourth", "xx")


def test_each_speaker_is_trained_on_their_microphone_and_ignored_segments_are_not(project):
    speech = synthesize_tones("amma kai muk ika")[:32_000]
    for name, gains in (("left", (1, 0.01)), ("right", (0.01, 1))):
        samples = np.concatenate([gain * speech for gain in gains])
        (project.directory / f"{name}.wav").write_bytes(encode_audio(samples))
    segments = (
        Segment(text="amma amma amma amma", start=0.0, end=2.0, speaker="A"),
        Segment(text="kai kai kai kai", start=2.0, end=4.0, speaker="B"),
    )
    tree = ElanTree(build_elan_tree(Transcript(segments), project.directory / "right.wav", project.directory))
    tree.relink_media(project.directory / "left.wav", project.directory)
    (project.directory / "talk.eaf").write_text(tree.serialize())
    edit_segment(project, "0.wav", text="%ignore%")
    texts = dict(list_clips(TrainingData(project, "first", "xx"), None, "dev", "test"))
    assert [texts["left.wav"], texts["right.wav"]] == [segment.text for segment in segments]
    assert "0.wav" not in texts


def test_diarization_labels_only_segments_without_a_speaker(tmp_path):
    clips = [load_audio(path) for path in sorted(DEMO_AUDIO.glob("dev-*"))[:4]]
    ends = np.cumsum([len(clip) / 16_000 for clip in clips]).round(3).tolist()
    segments = [
        Segment(text="text", start=start, end=end, speaker=None if start else "Anu")
        for start, end in pairwise([0.0, *ends])
    ]
    (tmp_path / "talk.wav").write_bytes(encode_audio(np.concatenate(clips)))
    (tmp_path / "talk.eaf").write_text(render(Transcript(tuple(segments)), "eaf"))
    project = Project(tmp_path)
    result = diarizing.run_job(project, JobRequest(id="diarize", type="diarize", speaker_count=1))
    actual = list(open_store(project, "talk.wav").read().segments.values())
    assert (result, actual) == ({"labeled_count": 3}, [replace(item, speaker="Anu") for item in segments])


def test_sentences_replace_only_the_new_segments_that_they_overlap():
    batch = {key: Segment(text="", start=start, end=start + 4) for key, start in (("a", 0.0), ("b", 5.0))}
    sentences = [Segment(text="kai", start=start, end=start + 2, is_draft=True) for start in (0.0, 2.0)]
    changes = _list_changes(batch, sentences, is_new=True)
    expected = [(batch["a"], None), (None, sentences[0]), (None, sentences[1])]
    assert [(change.before, change.after) for change in changes] == expected


def test_check_locates_each_finding(project):
    (project.directory / "3.wav").write_bytes(encode_audio(0 * synthesize_tones("amma kai")))
    project.update_settings({"language": "xx"})
    checking.run_job(project, JobRequest(id="check", type="check"))
    record = ProjectFindings.read(get_findings_path(project))
    [finding] = [item for item in record.findings if item.type == "silent"]
    assert (finding.recording_id, finding.segment_id) == (open_store(project, "3.wav").recording.id, "a1")
    assert record.signature == compute_check_signature(project, project.scan())


def test_check_reports_the_alphabet_and_written_text_outside_it(project):
    def run_check(letters):
        project.update_settings({"letters": letters})
        checking.run_job(project, JobRequest(id="check", type="check"))
        record = ProjectFindings.read(get_findings_path(project))
        return record, [item.message for item in record.findings if item.type == "text-outside-alphabet"]

    write_corpus(project.directory, 24, transform_text=lambda text: f"{text}!")
    add_text(project, "same.txt", "Amma kai.\n")
    add_text(project, "other.txt", "amma qai\n")
    record, [message] = run_check("")
    assert record.alphabet.dropped_counts == [("!", 24)]
    assert "50%" in message and "other.txt" in message and "has q." in message
    record, _ = run_check("!")
    assert (record.alphabet.letter_marks, record.alphabet.dropped_counts) == (["!"], [])
    assert ("!", 24) in record.alphabet.character_counts


def test_changed_text_retrains_and_changed_letters_restart_from_the_base_model(project, monkeypatch):
    def write_model(*_, out, **__):
        write_json(out / "training.json", {"data": {"xx": {"train": {"seconds": 60}}}})
        # Each model is worse than the previous one.
        summary = Mock(dev_wer=10 * train.call_count, dev_cer=5, retraining=None)
        return Mock(summary=summary, wer=20, cer=5, forecasts={})

    def run_training(job_id):
        assert select_next_step(project, project.scan(), is_job_running=False).action == "train"
        is_adopted = training.run_job(project, JobRequest(id=job_id, type="train"))["is_adopted"]
        assert select_next_step(project, project.scan(), is_job_running=False).action != "train"
        return (*map(train.call_args.kwargs.get, ("model", "text", "letters")), is_adopted)

    monkeypatch.setattr(training, "train", train := Mock(side_effect=write_model))
    monkeypatch.setattr(training, "draft_recordings", Mock(return_value={}))
    project.update_settings({"language": "xx", "base_model": "base"})
    training.run_job(project, JobRequest(id="first", type="train"))
    text_path = add_text(project, "book.txt", "amma kai\n")
    assert run_training("second") == (project.get_model_directory("first"), [text_path], None, False)
    project.update_settings({"letters": "'"})
    assert run_training("third") == ("base", [text_path], "'", True)
    project.texts.remove_text("book.txt")
    assert run_training("fourth") == (project.get_model_directory("third"), [], "'", False)
    assert [model.id for model in project.read_model_history().comparable_models] == ["third", "fourth"]


def test_trained_model_redrafts_unverified_segments_searches_selects_and_is_retrained(project, tmp_path):
    settings = FAST_CTC_SETTINGS | {"decoding.lm": "none"}
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    base_model = save_tiny_checkpoint("whisper", tmp_path / "encoder")
    project.update_settings({"language": "xx", "base_model": base_model, "recipe": os.fspath(recipe_path)})
    store = open_store(project, "0.wav")
    [(key, segment)] = store.read().segments.items()
    store.apply_drafts([Change(key, segment, replace(segment, text="stale", is_draft=True))])
    expected = open_store(project, "1.wav").read()
    result = training.run_job(project, JobRequest(id="first", type="train"))
    assert result == {"is_adopted": True, "drafted_count": 2}
    assert open_store(project, "1.wav").read() == expected
    for name in ("0.wav", "new.wav"):
        store = open_store(project, name)
        [(key, segment)] = (segments := store.read().segments).items()
        words = project.open_words(store.recording.id).find_words(segments)[key]
        assert segment.is_draft and segment.text == " ".join(word.text for word in words) != "stale"
    assert draft_recordings(project) == {"drafted_count": 0}
    [model] = project.read_model_history().models
    assert 0 < model.training_minutes < model.verified_minutes
    hits = searching.run_job(project, JobRequest(id="search", type="search", queries=["umi aki"]))["hits"]
    assert "new.wav" in {hit["recording_name"] for hit in hits}

    for name in ("late.wav", "later.wav"):
        (project.directory / name).write_bytes(encode_audio(synthesize_tones(f"{'ika ' * len(name)}mau")))
    late_ids = [open_store(project, name).recording.id for name in ("late.wav", "later.wav")]
    selecting.run_job(project, JobRequest(id="select", type="select", minutes=0.01, recording_ids=late_ids))
    draft_counts = {key: project.scan().recordings[key].summary.draft_count for key in late_ids}
    assert count_selected_segments(project, project.scan()).items() < draft_counts.items()

    other_split_model = model.model_copy(update={"held_out_id": "other"})
    assert training.is_improvement(project, other_split_model, TrainingData(project, "x", "xx").utterances)

    project.update_settings({"self_training": True})
    training.run_job(project, JobRequest(id="second", type="train"))
    summary = read_json(project.get_model_directory("second") / "training.json")["summary"]
    assert summary["retraining"]["parent_dev_wer"] == pytest.approx(model.dev_wer)
    assert summary["self_training"] is not None


def test_first_model_does_not_replace_a_better_draft_model(project, monkeypatch):
    project.update_settings({"language": "xx", "draft_model": "better"})
    utterances = TrainingData(project, "first", "xx").utterances
    model = Mock(id="first", held_out_id="first")
    for draft_wer, expected in ((10, False), (30, True)):
        evaluate = Mock(side_effect=[Mock(wer=draft_wer, cer=5), Mock(wer=20, cer=5)])
        monkeypatch.setattr(training, "evaluate", evaluate)
        assert training.is_improvement(project, model, utterances) == expected
        assert {item.split for item in evaluate.call_args.args[1]} == {"dev"}
