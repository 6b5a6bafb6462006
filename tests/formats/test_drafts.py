import json
import re
from dataclasses import replace

import pympi
import pytest
from formats.builders import build_textgrid, build_transcript, replace_in_file, write_file, write_transcript

from fewhours.errors import UserError
from fewhours.formats import OUTPUT_SUFFIXES, read_segments, render

TEXTS = ("mako lina tesu", "sopa rinu", "ndiyo")
DRAFT = build_transcript(*TEXTS)


def list_draft_flags(path, **options):
    return [annotation.is_draft for annotation in read_segments(path, **options)]


def render_without_record(transcript, output_format):
    """Return the file that release 0.1.0 wrote."""
    content = render(transcript, output_format)
    if output_format != "json":
        return re.sub(r'<PROPERTY NAME="fewhours.drafts">.*</PROPERTY>', "", content)
    fields = json.loads(content) | {"version": 1}
    del fields["drafts"]
    for segment in fields["segments"]:
        del segment["speaker"], segment["channel"]
    return json.dumps(fields)


@pytest.mark.parametrize("output_format", OUTPUT_SUFFIXES)
def test_only_unedited_segments_are_drafts(tmp_path, output_format):
    path = write_transcript(tmp_path, output_format, DRAFT)
    assert list_draft_flags(path) == [True, True, True]
    assert list_draft_flags(replace_in_file(path, "sopa rinu", "sopa rino", -1)) == [True, False, True]


@pytest.mark.parametrize("output_format", OUTPUT_SUFFIXES)
def test_aligned_text_is_not_a_draft(tmp_path, output_format):
    path = write_transcript(tmp_path, output_format, build_transcript(*TEXTS, is_draft=False))
    assert list_draft_flags(path) == [False] * 3


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        pytest.param([(0.5, 3.2, TEXTS[0]), (3.2, 5, TEXTS[1])], [True, True], id="moved-boundaries"),
        pytest.param([(20, 21, TEXTS[0]), (23, 24, TEXTS[1]), (26, 27, TEXTS[2])], [True] * 3, id="shifted"),
        pytest.param([(0, 5, "mako lina tesu sopa rinu")], [True], id="merged"),
        pytest.param([(0, 1, "mako"), (1, 2, "lina tesu")], [True, True], id="split"),
        pytest.param([(0, 1, TEXTS[0]), (1, 2, TEXTS[0])], [True, True], id="split-with-copied-text"),
        pytest.param([(0, 2, "mako lina"), (3, 4, "soparinu")], [False, False], id="deleted-word-and-space"),
        pytest.param([(6, 7, "ndiyo"), (9, 10, "ndiyo")], [True, False], id="added-equal-text"),
        pytest.param([(6, 7, "hapana"), (9, 10, "ndiyo")], [False, False], id="corrected-and-added"),
    ],
)
def test_elan_record_persists_after_editing_saving_and_renaming(tmp_path, annotations, expected):
    document = pympi.Eaf(str(write_transcript(tmp_path / "drafts", "eaf", DRAFT)))
    document.remove_tier("words")
    document.remove_all_annotations_from_tier("transcription")
    document.rename_tier("transcription", "Ana")
    for start, end, text in annotations:
        document.add_annotation("Ana", round(start * 1000), round(end * 1000), text)
    document.to_file(str(tmp_path / "renamed.eaf"))
    assert list_draft_flags(tmp_path / "renamed.eaf") == expected


def test_removing_a_record_entry_accepts_that_segment(tmp_path):
    content = json.loads(render(DRAFT, "json"))
    del content["drafts"]["segments"][1]
    path = write_file(tmp_path / "talk.json", json.dumps(content, indent=2, sort_keys=True))
    assert list_draft_flags(path) == [True, False, True]


def test_words_tier_of_a_draft_is_a_draft(tmp_path):
    assert list_draft_flags(write_transcript(tmp_path, "eaf", DRAFT), tiers=["words"]) == [True] * 6


def test_corrupt_record_is_rejected(tmp_path):
    path = replace_in_file(write_transcript(tmp_path, "eaf", DRAFT), '"segments": [[', '"segments": [')
    with pytest.raises(UserError) as error:
        read_segments(path)
    assert error.value.code == "invalid_draft_record"


@pytest.mark.parametrize("output_format", ["eaf", "textgrid", "json"])
def test_drafts_without_a_record_are_inferred_from_word_times(tmp_path, output_format):
    path = write_file(
        tmp_path / f"talk{OUTPUT_SUFFIXES[output_format]}", render_without_record(DRAFT, output_format)
    )
    assert list_draft_flags(replace_in_file(path, "sopa rinu", "sopa", -1)) == [True, False, True]


def test_version_1_json_keeps_times_and_words(tmp_path):
    annotations = read_segments(write_file(tmp_path / "talk.json", render_without_record(DRAFT, "json")))
    assert [(item.text, item.start, item.end, item.words) for item in annotations] == [
        (item.text, item.start, item.end, item.words) for item in DRAFT.segments
    ]


def test_legacy_subtitles_are_drafts_only_with_a_source_marker(tmp_path):
    path = write_file(tmp_path / "talk.srt", render(DRAFT, "srt"))
    assert list_draft_flags(path) == [False] * 3
    write_file(tmp_path / ".sources-1/talk.srt.sha256", "0")
    assert list_draft_flags(path) == [True] * 3


def test_legacy_file_without_word_times_is_entirely_a_draft(tmp_path):
    content = render_without_record(build_transcript(*TEXTS, has_words=False), "eaf")
    assert list_draft_flags(write_file(tmp_path / "talk.eaf", content)) == [True] * 3


def test_legacy_alignment_and_manual_word_tiers_are_not_drafts(tmp_path):
    aligned = render_without_record(replace(build_transcript("Mako lina.", "Sopa"), seconds=9), "eaf")
    assert list_draft_flags(write_file(tmp_path / "talk.eaf", aligned)) == [False, False]
    manual = build_textgrid(("transcription", ["mako", "lina"]), ("words", ["mako", "lina"]))
    assert list_draft_flags(write_file(tmp_path / "talk.TextGrid", manual)) == [False, False]
