import json
import random
import re
from dataclasses import replace
from pathlib import PureWindowsPath
from xml.etree import ElementTree

import pympi
import pysubs2
import pytest
from formats.builders import write_transcript
from praatio import textgrid

from fewhours.errors import UserError
from fewhours.formats import OUTPUT_SUFFIXES, read_document, read_segments, render
from fewhours.formats.media_urls import make_file_url, parse_file_url
from fewhours.transcript import Flag, Segment, Transcript, Word

TIMED_FORMATS = ["srt", "vtt", "eaf", "textgrid", "json"]
TEXTS = ["മുൻവിള പൊൻവിള", 'ބަސް "a" & b']
TRANSCRIPT = Transcript(
    (
        Segment(
            text=TEXTS[0],
            start=0.5,
            end=2.5,
            words=(Word("മുൻവിള", 0.8, 1.4, 0.9), Word("പൊൻവിള", 1.5, 2.2, 0.5, ("പൊൻ വിള",))),
        ),
        Segment(
            text=TEXTS[1],
            start=3600.7,
            end=3602,
            words=tuple(Word(word, 3601, 3601.7 if word == "b" else 3601, 1) for word in TEXTS[1].split()),
        ),
    ),
    3605,
    (Flag("unspoken", "first flag", 3, 3, 2), Flag("unspoken", "second flag", 3, 3, 3)),
)


def write_text_segment(directory, output_format, text):
    return write_transcript(directory, output_format, Transcript((Segment(text=text, start=0, end=1),), 1))


@pytest.mark.parametrize("output_format", ["srt", "vtt"])
def test_pysubs2_parses_subtitles(tmp_path, output_format):
    cues = pysubs2.load(str(write_transcript(tmp_path, output_format, TRANSCRIPT)))
    assert [(cue.start, cue.end) for cue in cues] == [(500, 2500), (3_600_700, 3_602_000)]
    assert cues[0].text == TEXTS[0]


@pytest.mark.parametrize("separator", [" ", "་"])
def test_long_segment_splits_into_cues_at_pauses(tmp_path, separator):
    starts = [index / 2 + index // 10 for index in range(40)]
    words = tuple(Word(f"word{index}", start, start + 0.4, 1) for index, start in enumerate(starts))
    segment = Segment(text=separator.join(word.text for word in words), start=0, end=25, words=words)
    cues = pysubs2.load(str(write_transcript(tmp_path, "srt", Transcript((segment,), 25))))
    assert [cue.text.split(separator)[0] for cue in cues] == ["word0", "word10", "word20", "word30"]


def test_praatio_parses_textgrid(tmp_path):
    path = write_transcript(tmp_path, "textgrid", TRANSCRIPT)
    grid = textgrid.openTextgrid(str(path), False, reportingMode="error")
    assert (grid.tierNames, grid.maxTimestamp) == (("transcription", "words", "notes-unspoken"), 3605)
    entries = [tuple(entry) for entry in grid.getTier("transcription").entries]
    assert entries == [(0.5, 2.5, TEXTS[0]), (3600.7, 3602, TEXTS[1])]
    assert len(grid.getTier("words").entries) == 6


@pytest.mark.parametrize("output_format", TIMED_FORMATS)
def test_random_transcripts_round_trip_with_speakers_and_overlaps(tmp_path, output_format):
    rng = random.Random(0)
    tokens = ["ka", "Ana:", "<i>", "{\\an8}", "&amp;", "-->", '"', "\\ng", "7", "ŋ'a", "NOTE"]
    for _ in range(40):
        speakers = rng.choice([[None], ["Ana", "Ben Ali"], ["ana", None, "B: <1>"]])
        segments = tuple(
            Segment(
                text=" ".join(rng.choices(tokens, k=rng.randint(1, 4))),
                start=float(index),
                end=index + rng.choice([0.5, 1.0, 2.5]),
                speaker=rng.choice(speakers),
                is_draft=rng.random() < 0.7,
            )
            for index in range(rng.randint(1, 6))
        )
        actual = read_segments(write_transcript(tmp_path, output_format, Transcript(segments, 10)))
        assert [(item.text, item.start, item.end, item.speaker) for item in actual] == [
            (item.text, item.start, item.end, item.speaker) for item in segments
        ]
        assert all(item.is_draft for item, source in zip(actual, segments, strict=True) if source.is_draft)


def test_writers_use_one_tier_or_label_per_speaker(tmp_path):
    segments = (
        Segment(text="mako", start=0, end=2, speaker="Ana"),
        Segment(text="lina", start=1, end=3, speaker="Ben"),
        Segment(text="tesu", start=1.5, end=4, speaker="Ana"),
    )
    transcript = Transcript(segments, 4)
    document = pympi.Eaf(str(write_transcript(tmp_path, "eaf", transcript)))
    assert document.get_annotation_data_for_tier("transcription@Ben") == [(1000, 3000, "lina")]
    assert document.get_annotation_data_for_tier("transcription-overlap1@Ana") == [(1500, 4000, "tesu")]
    assert document.get_parameters_for_tier("transcription@Ana")["PARTICIPANT"] == "Ana"
    assert "\nAna: mako\n" in render(transcript, "srt")
    assert "\n<v Ben>lina\n" in render(transcript, "vtt")
    assert render(transcript, "txt") == "Ana: mako\nBen: lina\nAna: tesu\n"


def test_subrip_text_is_not_interpreted_as_markup(tmp_path):
    [cue] = pysubs2.load(str(write_text_segment(tmp_path, "srt", "<i>ka</i> {\\an8}")))
    assert cue.plaintext.replace("\u2060", "") == "<i>ka</i> ｛\\an8｝"


def test_elan_output_is_valid_xml_for_any_character(tmp_path):
    path = write_text_segment(tmp_path, "eaf", "a\uffffb\x00c\udc80d")
    assert ElementTree.parse(path).findtext(".//ANNOTATION_VALUE") == "a b c d"


def test_elan_media_urls_are_percent_encoded(tmp_path):
    media = tmp_path / "día [1] 50%#.wav"
    path = write_transcript(tmp_path, "eaf", TRANSCRIPT, media)
    [descriptor] = pympi.Eaf(str(path)).media_descriptors
    assert re.fullmatch(r"file:///\S+/día%20%5B1%5D%2050%25%23\.wav", descriptor["MEDIA_URL"])
    relative_url, absolute_url = read_document(path).media_links[0].locations
    assert parse_file_url(relative_url)[0] == f"./{media.name}"
    assert parse_file_url(absolute_url)[0] == media.as_posix()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("file:///D:/a.wav", r"D:\a.wav"),
        ("file:/D:/a%20b.wav", r"D:\a b.wav"),
        ("file://D:\\a.wav", r"D:\a.wav"),
        ("file://localhost/D:/a.wav", r"D:\a.wav"),
        ("file://server/share/a.wav", r"\\server\share\a.wav"),
        ("file://///server/share/a.wav", r"\\server\share\a.wav"),
        ("file:/../a.wav", r"..\a.wav"),
    ],
)
def test_file_urls_resolve_to_windows_paths(url, expected):
    path = PureWindowsPath(parse_file_url(url)[0])
    assert str(path) == expected
    assert not path.is_absolute() or PureWindowsPath(parse_file_url(make_file_url(path))[0]) == path


def test_json_has_text_words_speakers_and_flags():
    transcript = replace(TRANSCRIPT, segments=(replace(TRANSCRIPT.segments[0], speaker="Ana"),))
    content = json.loads(render(transcript, "json"))
    [segment] = content["segments"]
    assert [word["text"] for word in segment["words"]] == content["text"].split() == TEXTS[0].split()
    assert (content["version"], segment["speaker"], content["flags"][0]["kind"]) == (2, "Ana", "unspoken")


def test_empty_transcript_renders_valid_files(tmp_path):
    paths = {name: write_transcript(tmp_path, name, Transcript((), 0)) for name in OUTPUT_SUFFIXES}
    assert pympi.Eaf(str(paths["eaf"])).get_annotation_data_for_tier("words") == []
    assert textgrid.openTextgrid(str(paths["textgrid"]), False).tierNames[0] == "transcription"
    assert [read_segments(path) for path in paths.values()] == [[]] * len(paths)


def test_elan_link_without_output_directory_has_no_local_path(tmp_path):
    assert str(tmp_path) not in render(TRANSCRIPT, "eaf", tmp_path / "talk.wav")


def test_render_rejects_read_only_format():
    with pytest.raises(UserError) as error:
        render(TRANSCRIPT, "cha")
    assert (error.value.code, error.value.parameter) == ("unknown_output_format", "format")
