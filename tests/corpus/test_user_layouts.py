import json
import os
import shutil
import sys
import unicodedata

import pytest
from corpus.builders import capture_error, list_exclusions, read_fields, write_file, write_recordings

from fewhours.corpus import read_corpus


def test_unclosed_quote_in_tsv_does_not_merge_rows(tmp_path):
    write_file(tmp_path / "t.tsv", 'audio\ttext\na.wav\t"hi\nb.wav\tyes\nc.wav\tno\n')
    assert read_fields(tmp_path, "id", "text", "origin") == [
        ("a", '"hi', "t.tsv:2"),
        ("b", "yes", "t.tsv:3"),
        ("c", "no", "t.tsv:4"),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "audio,speaker,start,end,text\nwav/a.wav,007,61.5,62,hi\n",
        "Field trip\n\nFile Name;Speaker ID;Start (s);End (s);Transcription\nwav\\a.wav;007;61,5;62;hi\n",
        "recording\tspk\tBegin Time - msec\tEnd Time - msec\tSentence\nA.WAV\t007\t61500\t62000\thi\n",
        "text|speaker|start_time|duration|path\nhi|007|1:01.5|0.5|C:\\Users\\anu\\corpus\\wav\\a.wav\n",
        "ശബ്ദം,speaker,start,end,text\na.mp3,007,00:01:01.500,62,hi\n",
        "file,speaker,tmin,tmax,text\na.wav,007,61.5,62,hi\n",
        "id,speaker,start,end,text\na,007,61.5,62,hi\n",
    ],
)
def test_header_time_and_path_variants_parse_identically(tmp_path, table):
    write_recordings(tmp_path, "wav/a.wav")
    write_file(tmp_path / "T.CSV", table)
    assert read_fields(tmp_path, "audio", "speaker", "start", "end", "text") == [
        ("wav/a.wav", "007", 61.5, 62, "hi")
    ]


@pytest.mark.parametrize(
    "table", ["a.wav\thi, you\nb.wav\tno\n", "a|hi, you\nb|no\n", "hi, you;a.wav\nno;b.wav\n"]
)
def test_two_column_table_needs_no_header(tmp_path, table):
    write_recordings(tmp_path, "a.wav", "b.wav")
    assert read_fields(write_file(tmp_path / "list.txt", table), "audio", "text") == [
        ("a.wav", "hi, you"),
        ("b.wav", "no"),
    ]


def test_column_options_select_columns(tmp_path):
    write_file(tmp_path / "t.csv", "near,far,Malayalam,english\na.wav,b.wav,x,y\n")
    assert read_fields(tmp_path, "audio", "text", audio_column="far", text_column="malayalam") == [
        ("b.wav", "x")
    ]


def test_speaker_names_are_case_insensitive(tmp_path):
    table = write_file(
        tmp_path / "t.csv", "audio,speaker,text\na.wav,anu,x\nb.wav,Anu,y\nc.wav,,z\nd.wav,anu.,w\n"
    )
    assert read_fields(table, "speaker") == ["Anu", "Anu", None, "Anu"]


def test_translation_column_is_ignored(tmp_path):
    assert read_fields(
        write_file(tmp_path / "t.csv", "audio,translation,transcript\na.wav,y,x\n"), "text"
    ) == ["x"]


def test_split_tables_define_the_split_and_exclude_other_tables(tmp_path):
    for name, audio in [("Train.csv", "a"), ("validation.tsv", "b"), ("ml_test.csv", "c"), ("all.csv", "d")]:
        write_file(tmp_path / name, f"audio,text\n{audio}.wav,x\n")
    assert sorted(read_fields(tmp_path, "id", "split")) == [("a", "train"), ("b", "dev"), ("c", "test")]
    assert list_exclusions(tmp_path) == [("all.csv", None, "outside_split")]
    assert set(read_fields(tmp_path, "split", resplit=True)) == {None}


def test_test_table_takes_precedence_over_complete_table(tmp_path):
    write_file(tmp_path / "all.csv", "audio,text\na.wav,x\nb.wav,y\n")
    write_file(tmp_path / "test.csv", "audio,text\nb.wav,y\n")
    assert sorted(read_fields(tmp_path, "id", "split")) == [("a", None), ("b", "test")]


def test_missing_audio_is_not_replaced_by_file_with_same_name(tmp_path):
    write_recordings(tmp_path, "anu/1.wav")
    write_file(tmp_path / "t.csv", "audio,text\nanu/1.wav,x\nbiju/1.wav,y\n")
    assert read_fields(tmp_path, "id", "audio") == [("anu/1", "anu/1.wav"), ("biju/1", "biju/1.wav")]


def test_audio_is_found_across_unicode_normalization_and_audio_dir(tmp_path):
    name = unicodedata.normalize("NFD", "far/away/é.wav")
    write_recordings(tmp_path, name)
    table = write_file(tmp_path / "lists/t.csv", "audio,text\né.wav,x\n")
    assert read_fields(tmp_path, "audio") == [name]
    assert read_fields(table, "id", audio_dir=tmp_path / "far") == ["é"]


def test_text_sidecars_are_found_at_any_depth(tmp_path):
    write_recordings(tmp_path, "anu/1.WAV", "anu/._1.wav", "biju/day 2/1.mp3", "__MACOSX/2.wav")
    write_file(tmp_path / "anu/1.TXT", "one\r\ntwo\r\n", "utf-16")
    write_file(tmp_path / "anu/._1.txt", b"\0\5")
    write_file(tmp_path / "biju/day 2/1.lab", "three")
    write_file(tmp_path / "README.txt", "Caf\xe9, see 1.wav", "cp1252")
    write_file(tmp_path / "speakers.csv", "speaker,age\nanu,30\n")
    write_file(tmp_path / "prompts.csv", "id,sentence\np1,one two\n")
    write_file(tmp_path / "settings.json", "{not json")
    assert read_fields(tmp_path, "id", "audio", "text") == [
        ("anu/1", "anu/1.WAV", "one two"),
        ("biju/day 2/1", "biju/day 2/1.mp3", "three"),
    ]
    assert read_fields(tmp_path, "speaker", speaker_folders=True) == ["anu", "day 2"]


def test_text_and_audio_pair_across_parallel_directories(tmp_path):
    write_recordings(tmp_path, "wav/anu/1.wav", "wav/biju/1.wav")
    write_file(tmp_path / "txt/anu/1.txt", "x")
    write_file(tmp_path / "txt/biju/1.txt", "y")
    assert read_fields(tmp_path, "audio", "text") == [("wav/anu/1.wav", "x"), ("wav/biju/1.wav", "y")]


def test_unpaired_text_and_audio_are_returned_for_reporting(tmp_path):
    write_recordings(tmp_path, "anu/1.wav", "anu/3.wav", "biju/1.wav", "biju/2.wav")
    for name in ("anu/1", "anu/2", "biju/1"):
        write_file(tmp_path / f"{name}.txt", name)
    assert sorted(read_fields(tmp_path, "audio", "text")) == [
        ("anu/1.wav", "anu/1"),
        ("anu/2.wav", "anu/2"),
        ("anu/3.wav", ""),
        ("biju/1.wav", "biju/1"),
        ("biju/2.wav", ""),
    ]


def test_directory_names_define_splits(tmp_path):
    write_recordings(tmp_path, "train/anu/a.wav", "test/b.wav")
    write_file(tmp_path / "train/anu/a.txt", "x")
    write_file(tmp_path / "test/b.txt", "y")
    assert sorted(read_fields(tmp_path, "id", "split")) == [("a", "train"), ("b", "test")]
    assert read_fields(tmp_path / "test", "split") == ["test"]


@pytest.mark.parametrize(
    "splits",
    [
        {"Anu": None, "Dev": None, "Val Smith": None, "mic test": None},
        {"Anu": None, "Dev": None, "test": "test"},
        {"train/Anu": "train", "train/Dev": "train", "test/Val": "test"},
        {"ml_train": "train", "Dev": "dev", "extra": None},
        {"dev-clean": "dev", "test-clean": "test"},
    ],
)
def test_speaker_directory_is_not_a_split(tmp_path, splits):
    for directory in splits:
        write_recordings(tmp_path, f"{directory}/1.wav")
        write_file(tmp_path / directory / "1.txt", directory)
    assert dict(read_fields(tmp_path, "text", "split")) == splits


def test_speaker_table_is_not_a_split(tmp_path):
    write_file(tmp_path / "Anu.csv", "audio,text\na.wav,x\n")
    write_file(tmp_path / "Dev.csv", "audio,text\nb.wav,y\n")
    assert dict(read_fields(tmp_path, "id", "split")) == {"a": None, "b": None}
    write_file(tmp_path / "Anu.csv", "audio,text\na.wav,x\nb.wav,y\n")
    assert dict(read_fields(tmp_path, "id", "split")) == {"a": None, "b": "dev"}


def test_times_of_extracted_clips_are_ignored(tmp_path):
    write_recordings(tmp_path, "a.wav", "b.wav", duration_seconds=2)
    table = write_file(tmp_path / "t.csv", "audio,start,end,text\na.wav,1,3,x\nb.wav,70,71.8,y\n")
    assert read_fields(table, "start", "end") == [(None, None)] * 2


def test_language_names_become_codes(tmp_path):
    table = write_file(
        tmp_path / "t.csv", "audio,language,text\na.wav,Malayalam,x\nb.wav,TAMIL,y\nc.wav,yo,z\n"
    )
    assert read_fields(table, "language") == ["ml", "ta", "yo"]
    for name in ("Irula", "Kurumba"):
        write_file(tmp_path / "both" / name / "t.csv", f"audio,language,text\na.wav,{name},x\n")
    assert read_fields(tmp_path / "both/Irula", "language") == [None]
    assert capture_error(read_corpus, tmp_path / "both") == ("multiple_languages", "both", None)


def test_ids_are_unique_and_independent_of_corpus_location(tmp_path):
    write_file(tmp_path / "a/t.csv", "audio,text\nx/1.wav,p\ny/1.wav,q\ny/1.wav,r\n2.wav,s\n")
    shutil.copytree(tmp_path / "a", tmp_path / "deep/b")
    assert (
        read_fields(tmp_path / "a", "id")
        == read_fields(tmp_path / "deep/b", "id")
        == ["x/1", "y/1", "y/1-2", "2"]
    )


def test_symlink_cycle_is_scanned_once(tmp_path, create_symlink):
    write_recordings(tmp_path, "a.wav")
    write_file(tmp_path / "a.txt", "x")
    create_symlink(tmp_path / "again", tmp_path)
    assert read_fields(tmp_path, "id") == ["a"]


@pytest.mark.parametrize(
    ("name", "utterance_count", "speaker_count"),
    [
        ("speech/malayalam", 1166, 72),
        ("speech/malayalam-rejected", 120, None),
        ("speech/swahili", 251, 0),
        ("speech/kannada", 97, 0),
        ("speech/english", 100, None),
        *((f"speech/common-voice/{code}", 100, None) for code in ("dv", "hi", "ta", "tr")),
    ],
)
def test_real_corpora_load_with_audio(data, name, utterance_count, speaker_count):
    utterances = read_corpus(data / name)
    assert len({utterance.id for utterance in utterances}) == len(utterances) == utterance_count
    assert all(utterance.audio.is_file() and utterance.text for utterance in utterances)
    assert speaker_count in (None, len({utterance.speaker for utterance in utterances} - {None}))


@pytest.mark.parametrize(
    ("table", "code", "line"),
    [
        ("", "missing_header", None),
        ("audio,text\n", "no_corpus", None),
        ("a.wav,anu,hi\n", "missing_header", 1),
        ('audio,text\na.wav,"hi\nb.wav,yes\nc.wav,no"\n', "unclosed_quote", 2),
        ("audio,malayalam,english\na.wav,x,y\n", "missing_text_column", None),
        ("audio,text,sentence\na.wav,x,y\n", "ambiguous_text_column", None),
        ("near,far,text\na.wav,b.wav,y\n", "ambiguous_audio_column", None),
        ("audio,start,text\na.wav,nan,x\n", "invalid_time", 2),
        ("audio,from,to,text\na.wav,0,1,x\na.wav,1,2,y\n", "missing_time_column", None),
        ("audio,start,until,text\na.wav,0,1,x\na.wav,1,2,y\n", "missing_time_column", None),
        ("audio,language,text\na.wav,Tamil,x\nb.wav,Irula,y\n", "unknown_language", 3),
        ("audio,text,fewhours_manifest\na.wav,x,3\n", "newer_format_version", None),
    ],
)
def test_unusable_table_raises_specific_error(tmp_path, table, code, line):
    assert capture_error(read_corpus, write_file(tmp_path / "t.csv", table)) == (code, "t.csv", line)


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("a.wav,,4,bad,", "missing_time"),
        ("a.wav,,,bad,", "missing_time"),
        ("b.wav,,4,bad,", "missing_time"),
        ("a.wav,2,,bad,", "missing_time"),
        ("a.wav,soon,4,bad,", "invalid_time"),
        ('a.wav,"1,234",4,bad,', "ambiguous_time"),
        ("a.wav,2,4,bad,spare", "unknown_split"),
        ("a.wav,2,4,bad,unquoted,comma", "too_many_cells"),
        ("Total,,,,", "empty_row"),
    ],
)
def test_invalid_row_is_reported_and_other_rows_load(tmp_path, caplog, row, code):
    table = write_file(
        tmp_path / "t.csv", f"audio,start,end,text,split\na.wav,0.5,2,x,\n{row}\na.wav,4,6,y,\n"
    )
    assert read_fields(table, "text") == ["x", "y"]
    assert "t.csv:3" in caplog.text
    assert list_exclusions(table) == [("t.csv", 3, code)]


def test_row_without_times_is_its_whole_unshared_recording(tmp_path):
    table = write_file(tmp_path / "t.csv", "audio,start,end,text\na.wav,0,2,x\na.wav,2,,y\nb.wav,,,z\n")
    assert read_fields(table, "start", "end") == [(0, 2), (2, None), (None, None)]


def test_invalid_json_line_is_reported_and_other_lines_load(tmp_path):
    lines = ['{"audio": "a.wav", "text": "x"}', '{"audio": "b.wav", "te', '{"audio": "c.wav", "text": "z"}']
    table = write_file(tmp_path / "t.jsonl", "\n".join(lines))
    assert read_fields(table, "id") == ["a", "c"]
    assert list_exclusions(table) == [("t.jsonl", 2, "invalid_json")]


def test_transcript_equal_to_column_name_is_not_a_header(tmp_path):
    assert read_fields(write_file(tmp_path / "t.tsv", "a.wav\tyes\nb.wav\ttext\nc.wav\tno\n"), "id") == [
        "a",
        "b",
        "c",
    ]


def test_click_letter_is_not_a_separator(tmp_path):
    assert read_fields(write_file(tmp_path / "t.csv", "a.wav,n|ae\nb.wav,|ui\n"), "text") == ["n|ae", "|ui"]


def test_invalid_split_table_aborts_the_scan(tmp_path):
    write_file(tmp_path / "train.csv", "audio,text\na.wav,x\n")
    write_file(tmp_path / "test.csv", "audio,malayalam\nb.wav,y\n")
    assert capture_error(read_corpus, tmp_path) == ("missing_text_column", "test.csv", None)


def test_disjoint_tables_merge_and_conflicting_tables_are_rejected(tmp_path):
    write_file(tmp_path / "anu.csv", "audio,text\na.wav,x\n")
    write_file(tmp_path / "other.tsv", "audio\ttext\nb.wav\ty\n")
    write_file(tmp_path / "same.csv", "audio,text\nb.wav,y\n")
    assert read_fields(tmp_path, "id") == ["a", "b"]
    assert list_exclusions(tmp_path) == [("same.csv", None, "duplicate_table")]
    write_file(tmp_path / "same.csv", "audio,text\nb.wav,z\n")
    assert capture_error(read_corpus, tmp_path)[0] == "conflicting_tables"


@pytest.mark.parametrize("name", ["teacher-training", "night train", "driving test", "Val", "train"])
def test_split_word_in_table_name_does_not_hide_other_tables(tmp_path, name):
    write_file(tmp_path / f"{name}.csv", "audio,text\na.wav,x\n")
    write_file(tmp_path / "stories.csv", "audio,text\nb.wav,y\n")
    assert dict(read_fields(tmp_path, "id", "split")) == {
        "a": "train" if name == "train" else None,
        "b": None,
    }


def test_foreign_paths_never_resolve_to_one_file(tmp_path):
    write_recordings(tmp_path, "anu/1.wav")
    table = write_file(tmp_path / "t.csv", "audio,text\n/old/biju/1.wav,x\n/old/anu/1.wav,y\n")
    assert [utterance.audio.is_file() for utterance in read_corpus(table)] == [False, True]


def test_ambiguous_audio_name_affects_only_its_row(tmp_path):
    write_recordings(tmp_path, "anu/1.wav", "biju/1.wav", "anu/2.wav")
    table = write_file(tmp_path / "t.csv", "audio,text\n1.wav,x\n2.wav,y\n")
    assert [utterance.audio.is_file() for utterance in read_corpus(table)] == [False, True]


@pytest.mark.parametrize(
    ("name", "code"),
    [("c.zip", "unsupported_format"), ("c.xls", "unsupported_format"), ("c.wav", "no_corpus")],
)
def test_non_corpus_file_is_rejected(tmp_path, name, code):
    assert capture_error(read_corpus, write_file(tmp_path / name, b"\0\1")) == (code, name, None)


def test_unknown_transcript_suffix_is_suggested_and_accepted(tmp_path):
    write_recordings(tmp_path, "x.wav")
    write_file(tmp_path / "x.mb", "mako")
    with pytest.raises(ValueError) as raised:
        read_corpus(tmp_path)
    assert raised.value.parameter == "transcript_suffix"
    assert read_fields(tmp_path, "text", transcript_suffix=".mb") == ["mako"]


@pytest.mark.parametrize(
    "files",
    [
        {"t.csv": "audio,text\na.wav,سلام\n"},
        {"text": "u1 سلام\n", "wav.scp": "u1 a.wav\n"},
        {"line_index.tsv": "f_1_1\tسلام\n"},
    ],
)
def test_encoding_option_applies_to_every_listing(tmp_path, files):
    for name, content in files.items():
        write_file(tmp_path / name, content, "cp1256")
    assert capture_error(read_corpus, tmp_path)[0] == "invalid_encoding"
    assert read_fields(tmp_path, "text", encoding="windows-1256") == ["سلام"]


def test_manifest_channel_and_track_take_precedence_over_options(tmp_path):
    records = [
        {"audio": "a.wav", "text": "x", "channel": 2, "track": 3, "fewhours_manifest": 2},
        {"audio": "b.wav", "text": "y", "fewhours_manifest": 1},
    ]
    manifest = write_file(tmp_path / "m.jsonl", "\n".join(map(json.dumps, records)))
    assert read_fields(manifest, "channel", "track") == [(2, 3), (None, None)]
    assert read_fields(manifest, "channel", "track", channel=1, track=2) == [(2, 3), (1, 2)]


def test_table_selects_channel_only_by_audio_channel_column(tmp_path):
    table = write_file(tmp_path / "t.csv", "audio,text,channel,track,audio_channel\na.wav,x,Radio 4,7,2\n")
    assert read_fields(table, "channel", "track") == [(2, None)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_non_utf8_file_name_yields_encodable_metadata(tmp_path):
    stem = os.fsdecode(b"jos\xe9/caf\xe9")
    write_recordings(tmp_path, f"{stem}.wav")
    write_file(tmp_path / f"{stem}.txt", "x")
    assert read_fields(tmp_path, "id", "speaker", "origin", speaker_folders=True) == [
        (r"caf\xe9", r"jos\xe9", r"caf\xe9.txt:1")
    ]
    manifest = write_file(tmp_path / "m.jsonl", json.dumps({"audio": f"{stem}.wav", "text": "x"}))
    assert len(read_corpus(manifest)[0].load()) == 4800
