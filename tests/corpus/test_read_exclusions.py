import logging
import random

import pytest
from corpus.builders import capture_error, list_exclusions, read_fields, write_file, write_recordings

from fewhours.corpus import read_corpus, read_transcripts, scan_corpus
from fewhours.formats import render
from fewhours.transcript import Segment, Transcript

SUBTITLES = "1\n00:00:00,000 --> 00:00:00,200\none\n"
FILE_CONTENTS = {
    **dict.fromkeys(("a.wav", "b.wav", "c.mp3", "photo.jpg", ".DS_Store", "speakers.xlsx"), "\1"),
    **dict.fromkeys(("a.txt", "b.lab", "README.txt", "notes.txt"), "some words"),
    "clips.csv": "audio,text\na.wav,x\n",
    "speakers.csv": "speaker,age\nanu,30\n",
    "left-out.tsv": "audio\ttext\nb.wav\ty\n",
    "a.srt": SUBTITLES,
    "c.eaf": "<broken",
}


@pytest.mark.parametrize("seed", range(25))
def test_every_file_is_used_or_excluded(tmp_path, seed):
    rng = random.Random(seed)
    write_recordings(tmp_path, "base/z.wav")
    paths = {tmp_path / "base/z.wav", write_file(tmp_path / "base/z.txt", "z")}
    for directory in ("one", "one/nested", "two"):
        paths |= {
            write_file(tmp_path / directory / name, FILE_CONTENTS[name])
            for name in rng.sample([*FILE_CONTENTS], 6)
        }
    scan = scan_corpus(tmp_path)
    used_paths = paths & set(scan.used_files)
    excluded_paths = {exclusion.path for exclusion in scan.exclusions}
    assert used_paths | excluded_paths == paths
    assert not used_paths & {exclusion.path for exclusion in scan.exclusions if exclusion.line is None}


def test_exclusions_have_specific_codes_and_possible_transcripts_are_warnings(tmp_path, caplog):
    write_recordings(tmp_path, "a.wav", "more/b.wav")
    for name in ("clips.csv", "speakers.csv", "README.txt", "photo.jpg", ".DS_Store"):
        write_file(tmp_path / name, FILE_CONTENTS[name])
    write_file(tmp_path / "more/a.srt", SUBTITLES)
    with caplog.at_level(logging.WARNING, "fewhours"):
        exclusions = list_exclusions(tmp_path)
    assert {name: code for name, _, code in exclusions} == {
        "speakers.csv": "missing_audio_column",
        "README.txt": "documentation",
        "photo.jpg": "unrecognized_file",
        ".DS_Store": "hidden_file",
        "b.wav": "unreferenced_audio",
        "a.srt": "unused_text",
    }
    assert "a.srt" in caplog.text
    assert "photo.jpg" not in caplog.text


def test_invalid_file_is_reported_and_other_files_load(tmp_path):
    write_file(tmp_path / "anu.csv", "audio,text\na.wav,x\n")
    write_file(tmp_path / "biju.csv", "audio,text\nb.wav,caf\xe9\n", "cp1252")
    scan = scan_corpus(tmp_path)
    assert [utterance.id for utterance in scan.utterances] == ["a"]
    assert [(item.path.name, item.code, item.is_error) for item in scan.exclusions] == [
        ("biju.csv", "invalid_encoding", True)
    ]


def test_evaluation_results_in_corpus_directory_are_not_transcripts(tmp_path):
    write_recordings(tmp_path, "a.wav")
    write_file(tmp_path / "clips.csv", "audio,text\na.wav,Mako.\n")
    results_path = write_file(
        tmp_path / "results.csv", "system,id,reference,hypothesis\nm,a,mako,ma\nn,a,mako,ko\n"
    )
    assert read_fields(tmp_path, "text") == ["Mako."]
    assert read_fields(results_path, "audio", "text") == [("a.wav", "mako")]


def test_unedited_drafts_are_excluded_unless_accepted(tmp_path):
    write_recordings(tmp_path, "talk.wav", duration_seconds=2)
    segments = tuple(
        Segment(text=text, start=index, end=index + 1, is_draft=True)
        for index, text in enumerate(["mako", "lina"])
    )
    draft = render(Transcript(segments, 2), "eaf", tmp_path / "talk.wav", tmp_path)
    path = write_file(tmp_path / "talk.eaf", draft)
    assert capture_error(read_corpus, tmp_path)[0] == "unedited_draft"
    write_file(path, draft.replace(">mako<", ">maku<"))
    assert read_fields(tmp_path, "text") == ["maku"]
    assert [code for _, _, code in list_exclusions(tmp_path)] == ["unedited_draft"]
    assert read_fields(tmp_path, "text", "is_draft", accept_drafts=True) == [("maku", False), ("lina", False)]
    assert [draft.text for draft in read_transcripts(path).excluded_drafts] == ["lina"]
    assert read_transcripts(path, is_hypothesis=True).sentences == ["maku", "lina"]
