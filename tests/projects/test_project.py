"""Opening existing directories, the next step, model selection and the stored formats."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from tiny import raises_user_error, synthesize_tones, write_corpus

from fewhours.audio import encode_audio
from fewhours.formats import read_segments, render
from fewhours.jobs.request import JobRequest, get_request_path
from fewhours.jobs.training import is_improvement
from fewhours.jobs.training_data import ClipSet
from fewhours.projects import catalog, next_step, summary
from fewhours.projects.changes import Change
from fewhours.projects.findings import ProjectFindings, get_findings_path
from fewhours.projects.importing import link_recordings, open_upload
from fewhours.projects.project import Project
from fewhours.projects.selection import count_selected_segments
from fewhours.transcript import Segment, Transcript

STORED_PROJECT = Path(__file__).parent / "version_1"
SEGMENTS = (Segment(text="amma", start=0.0, end=0.5), Segment(text="kai", start=0.5, end=1.0, is_draft=True))


def write_recording(path, format=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_audio(synthesize_tones("amma kai")))
    if format:
        path.with_suffix(f".{format}").write_text(render(Transcript(SEGMENTS), format, path))


@pytest.fixture
def stored_project(tmp_path):
    shutil.copytree(STORED_PROJECT, tmp_path / ".fewhours")
    (tmp_path / ".fewhours" / "talk.eaf").rename(tmp_path / "talk.eaf")
    write_recording(tmp_path / "talk.wav")
    return Project(tmp_path)


def test_opening_a_table_corpus_writes_no_visible_file_until_an_edit(tmp_path):
    files = {*write_corpus(tmp_path, 3).iterdir(), tmp_path / ".fewhours"}
    project = Project(tmp_path)
    recordings = list(project.scan().recordings.values())
    assert [item.summary.verified_count for item in recordings] == [1, 1, 1]
    store = project.open_transcript(recordings[0].id)
    [(key, segment)] = store.read().segments.items()
    assert set(tmp_path.iterdir()) == files
    store.apply_changes([Change(key, segment, replace(segment, text="new"))])
    assert [item.text for item in read_segments(tmp_path / "0.eaf")] == ["new"]
    assert list(Project(tmp_path).scan().recordings) == [item.id for item in recordings]


@pytest.mark.parametrize(
    ("header", "expected"), [("audio,text,pred_text", ["amma"]), ("id,reference,hypothesis", [])]
)
def test_predictions_in_a_table_are_not_imported_as_verified_text(tmp_path, header, expected):
    write_recording(tmp_path / "talk.wav")
    (tmp_path / "table.csv").write_text(f"{header}\ntalk,amma,kai\n")
    assert list_texts(Project(tmp_path)) == {"talk.wav": expected}


def test_scan_pairs_every_format_and_reports_each_invalid_file(tmp_path):
    write_recording(tmp_path / "audio" / "story.wav")
    (tmp_path / "annotations").mkdir()
    (tmp_path / "annotations" / "story.eaf").write_text(
        render(Transcript(SEGMENTS), "eaf", Path("story.wav"))
    )
    write_recording(tmp_path / "draft.wav", "json")
    write_recording(tmp_path / "moved.wav", "eaf")
    (tmp_path / "moved.wav").unlink()
    write_recording(tmp_path / "truncated.wav")
    (tmp_path / "truncated.eaf").write_text("<ANNOTATION_DOCUMENT>")
    actual = [
        (item.name, item.summary.verified_count, item.summary.draft_count, item.error and item.error["code"])
        for item in Project(tmp_path).scan().recordings.values()
    ]
    assert actual == [
        ("audio/story.wav", 1, 1, None),
        ("draft.wav", 1, 1, None),
        ("moved.wav", 1, 1, "audio_missing"),
        ("truncated.wav", 0, 0, "invalid_xml"),
    ]


def test_reopening_a_project_parses_only_changed_files(tmp_path, monkeypatch):
    for name in "ab":
        write_recording(tmp_path / f"{name}.wav", "eaf")
    Project(tmp_path).scan()
    parsed_paths, parse = [], catalog.parse_elan_tree
    monkeypatch.setattr(
        catalog, "parse_elan_tree", lambda path, _: parsed_paths.append(path) or parse(path, None)
    )
    (tmp_path / "b.eaf").write_text((tmp_path / "b.eaf").read_text("utf-8").replace("kai", "kaika"))
    assert [item.summary.verified_count for item in Project(tmp_path).scan().recordings.values()] == [1, 2]
    assert parsed_paths == [tmp_path / "b.eaf"]


def test_transcript_that_is_moved_while_it_is_open_is_found_again(tmp_path):
    write_recording(tmp_path / "a.wav", "eaf")
    project = Project(tmp_path)
    [recording_id] = project.scan().recordings
    expected = project.open_transcript(recording_id).read()
    (tmp_path / "a.eaf").rename(tmp_path / "renamed.eaf")
    assert project.open_transcript(recording_id).read() == expected


def test_next_step_follows_the_loop(tmp_path, monkeypatch):
    def select_action():
        return next_step.select_next_step(project, project.scan(), is_job_running=False).action

    project = Project(tmp_path)
    assert select_action() == "add_recordings"
    write_recording(tmp_path / "a.wav")
    assert select_action() == "segment"
    project.update_settings({"draft_model": "model"})
    assert select_action() == "draft"
    write_recording(tmp_path / "a.wav", "eaf")
    assert select_action() == "correct"
    monkeypatch.setattr(next_step, "MIN_TRAINING_MINUTES", 0.5 / 60)
    assert select_action() == "set_language"
    project.update_settings({"language": "qu"})
    assert select_action() == "train"


def test_language_is_a_code_or_a_known_name(tmp_path):
    project = Project(tmp_path)
    project.update_settings({"language": "Turkish"})
    with raises_user_error("unknown_language"):
        project.update_settings({"language": "Türkçe"})
    assert Project(tmp_path).settings.language == "tr"


def test_partly_transcribed_recording_is_searched_for_speech_once(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "MIN_UNSEGMENTED_SECONDS", 0.1)
    write_recording(tmp_path / "a.wav")
    (tmp_path / "a.eaf").write_text(render(Transcript(SEGMENTS[:1]), "eaf"), "utf-8")
    project = Project(tmp_path)
    step = next_step.select_next_step(project, project.scan(), is_job_running=False)
    assert step.action == "segment"
    project.record_speech_detection(step.recording_id)
    assert (
        next_step.select_next_step(project, project.scan(), is_job_running=False).action == "add_recordings"
    )


@pytest.mark.parametrize(
    ("fields", "is_adopted"),
    [
        ({"dev_wer": 40}, True),
        ({"dev_wer": 60, "test_wer": 0.0}, False),
        ({"dev_cer": 30}, False),
        ({"dev_wer": 49, "dev_cer": 30}, False),
        ({"dev_wer": 60, "held_out_id": "other"}, True),
        ({"dev_wer": 60, "settings": {"letters": ":"}}, True),
    ],
)
def test_model_is_adopted_unless_it_is_worse_on_the_same_dev_clips(stored_project, fields, is_adopted):
    current = stored_project.read_model_history().current
    stored_project.get_model_directory(current.id).mkdir(parents=True, exist_ok=True)
    assert is_improvement(stored_project, current.model_copy(update=fields), []) == is_adopted


def list_texts(project):
    """Return the texts of each recording, by name."""
    return {
        item.name: [segment.text for segment in project.open_transcript(item.id).read().segments.values()]
        for item in project.scan().recordings.values()
    }


@pytest.mark.parametrize("format", ["srt", "textgrid", "eaf"])
@pytest.mark.parametrize("linked_name", ["", "talk.wav"])
def test_linked_recording_keeps_its_transcript(tmp_path, format, linked_name):
    write_recording(tmp_path / "outside" / "talk.wav", format)
    project = Project(tmp_path / "project")
    assert link_recordings(project, tmp_path / "outside" / linked_name) == (1, [])
    assert list(list_texts(project).values()) == [["amma", "kai"]]


@pytest.mark.parametrize(("elan_name", "linked_name"), [("eaf/talk.eaf", ""), ("final.eaf", "talk.wav")])
def test_linked_recording_keeps_an_elan_file_with_another_name_and_its_offset(
    tmp_path, elan_name, linked_name
):
    write_recording(tmp_path / "outside" / "talk.wav")
    content = render(Transcript(SEGMENTS), "eaf", Path("talk.flac"))
    (elan_path := tmp_path / "outside" / elan_name).parent.mkdir(exist_ok=True)
    elan_path.write_text(content.replace("<MEDIA_DESCRIPTOR", '<MEDIA_DESCRIPTOR TIME_ORIGIN="100"'))
    project = Project(tmp_path / "project")
    assert link_recordings(project, tmp_path / "outside" / linked_name) == (1, [])
    [recording] = project.scan().recordings.values()
    assert (recording.summary.segment_count, recording.offset_seconds, recording.error) == (2, 0.1, None)


def test_unreadable_transcript_is_reported_and_imported_once_it_is_corrected(tmp_path):
    outside, project = tmp_path / "outside", Project(tmp_path / "project")
    for name in "ab":
        write_recording(outside / f"{name}.wav", "srt")
    (outside / "b.srt").write_text("1\n00:00 --> soon\namma\n")
    assert link_recordings(project, outside / "a.wav") == (1, [])
    linked_count, [warning] = link_recordings(project, outside)
    assert linked_count == 1 and "b.srt" in warning
    assert list_texts(project) == {"a.wav": ["amma", "kai"], "outside/b.wav": []}
    write_recording(outside / "b.wav", "srt")
    assert link_recordings(project, outside) == (1, [])
    assert list_texts(project) == {"a.wav": ["amma", "kai"], "outside/b.wav": ["amma", "kai"]}


def test_notes_file_does_not_prevent_linking(tmp_path):
    write_recording(tmp_path / "outside" / "talk.wav")
    (tmp_path / "outside" / "notes.txt").write_text("Recorded in the kitchen.\nThe second tape is noisy.\n")
    assert link_recordings(Project(tmp_path / "project"), tmp_path / "outside") == (1, [])


@pytest.mark.parametrize("suffix", [".rec", ""])
def test_added_recording_with_an_unknown_suffix_is_listed(tmp_path, suffix):
    write_recording(path := tmp_path / f"linked{suffix}")
    project = Project(tmp_path / "project")
    assert link_recordings(project, path) == (1, [])
    with open_upload(project, f"uploaded{suffix}") as stream:
        stream.write(path.read_bytes())
    actual = [(item.name, item.error) for item in project.scan().recordings.values()]
    assert actual == [(f"linked{suffix}", None), (f"uploaded{suffix}", None)]
    write_recording(path, "srt")
    with raises_user_error("unknown_media_suffix"):
        link_recordings(project, path)
    with raises_user_error("unknown_media_suffix"), open_upload(project, "uploaded.srt"):
        pass


def test_upload_that_an_elan_file_would_hide_is_rejected(tmp_path):
    write_recording(tmp_path / "talk.wav", "eaf")
    with raises_user_error("transcript_exists"), open_upload(Project(tmp_path), "Talk.srt"):
        pass


def test_version_1_files_are_read(stored_project):
    [recording_id] = stored_project.scan().recordings
    store = stored_project.open_transcript(recording_id)
    assert [item.text for item in store.read().segments.values()] == ["ñuka", "kai"]
    assert [item.after.text for item in store.list_overwritten()] == ["kay"]
    assert store.read().edited_draft_ids == {"a2"}
    assert count_selected_segments(stored_project, stored_project.scan()) == {recording_id: 1}
    assert (
        stored_project.open_words(recording_id).find_words(store.read().segments)["a2"][0].confidence == 0.25
    )
    assert stored_project.read_model_history().current.forecast.interval == (45, 59)
    assert (stored_project.settings.language, stored_project.settings.characters) == ("qu", ["ñ"])
    assert stored_project.read_added_paths() == [stored_project.directory / "tape.rec"]
    assert JobRequest.read(get_request_path(stored_project)).type == "train"
    assert ClipSet.read(stored_project.state_directory / "held-out.json").clips[0].split == "test"
    record = ProjectFindings.read(get_findings_path(stored_project))
    assert (record.findings[0].segment_id, record.alphabet.dropped_counts) == ("a1", [("?", 1)])
    model = stored_project.read_model_history().current
    assert model.letters == stored_project.settings.letters == "'"
    assert model.text_digests == stored_project.texts.list_digests()


@pytest.mark.parametrize(
    ("content", "code"),
    [({"version": 2}, "newer_format_version"), ({"version": 1, "tiers": 1}, "invalid_project_file")],
)
def test_unreadable_settings_are_rejected(stored_project, content, code):
    (path := stored_project.state_directory / "settings.json").write_text(json.dumps(content))
    with raises_user_error(code, path=path):
        Project(stored_project.directory)
