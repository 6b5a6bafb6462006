import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from audio.media_files import write_media
from corpus.builders import generate_noise, write_file, write_recordings

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Utterance, inspect, read_corpus, split_corpus
from fewhours.corpus.writing import claim_corpus_output, write_corpus
from fewhours.errors import UserError
from fewhours.fileio.overwrite import OutputGuard
from fewhours.text import Normalizer
from fewhours.workflows.corpus_conversion import convert_corpus, write_split

FORMATS = ["manifest", "table", "nemo", "kaldi", "audiofolder"]
OUTPUTS = [*((to, "out") for to in FORMATS), ("manifest", "o.jsonl"), ("table", "o.csv"), ("nemo", "o.json")]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_error_code(job, *arguments, **options):
    with pytest.raises(UserError) as raised:
        job(*arguments, **options)
    return raised.value.code


def test_written_split_equals_the_split_of_train(cli, small_corpus, append_rows, tmp_path):
    append_rows("gone.wav\ts1\tx")
    output = json.loads(cli("corpus", "split", small_corpus, "--out", tmp_path / "out", "--json").out)
    expected, actual = (
        split_corpus(inspect(read_corpus(path), Normalizer.for_language("und")))
        for path in (small_corpus, tmp_path / "out")
    )
    for name, clips in expected.clips_by_split.items():
        assert [clip.digest for clip in actual.clips_by_split[name]] == [clip.digest for clip in clips]
        assert output[name]["utterances"] == len(clips)
    assert "clips.tsv:22" in (tmp_path / "out/left-out.tsv").read_text("utf-8")
    assert "excluded" in cli("corpus", "split", small_corpus, "--out", tmp_path / "out", "--overwrite").out


@pytest.mark.parametrize(("to", "name"), OUTPUTS)
def test_convert_preserves_times_and_splits(cli, tmp_path, to, name):
    def read_fields(path):
        return sorted((u.text, u.speaker, u.split, u.load().tobytes()) for u in read_corpus(path))

    write_recordings(tmp_path, "in/a.mp3", "in/b.wav", duration_seconds=1)
    write_file(
        tmp_path / "in/t.csv",
        'id,audio,text,speaker,start,end,split\n../1,a.mp3,"=1+1, ""കാട്""",anu,0,0.25,train\n'
        "x y,a.mp3,two,anu,0.25,0.75,dev\n3,b.wav,three,biju,,,\n",
    )
    assert cli("corpus", "convert", tmp_path / "in", "--to", to, "--out", tmp_path / name).status == 0
    assert read_fields(tmp_path / name) == read_fields(tmp_path / "in")


@pytest.mark.parametrize(("to", "name"), OUTPUTS)
def test_written_corpus_preserves_letters_speakers_and_channels(tmp_path, to, name):
    def get_fields(utterances):
        return sorted((u.text, u.speaker, u.language, u.load().tobytes()) for u in utterances)

    audio = write_media(
        tmp_path / "a.wav",
        np.stack([generate_noise(9, 1), generate_noise(9, 2)]),
        SAMPLE_RATE,
        "pcm_s16le",
        "stereo",
    )
    texts = ["'ato mine'", "-ko =li", "'=a", "@a n!ae |ui", '"a b', "ᠠ\u202fᠤ\u180eᠠ", "takò:'a\u200bb", "+a"]
    speakers = ["O'Neil", "Ana-Mari", "Ana", "ǃXóõ"] * 2
    utterances = [
        Utterance(
            id=f"u{index}",
            audio=audio,
            text=text,
            speaker=speaker,
            language="moh",
            start=index,
            end=index + 0.5,
            channel=1 + index % 2,
            track=1,
        )
        for index, (text, speaker) in enumerate(zip(texts, speakers, strict=True))
    ]
    with OutputGuard("corpus", [], overwrite=False) as guard:
        claim_corpus_output(guard, tmp_path / name, to)
        write_corpus(utterances, tmp_path / name, to, guard=guard)
    actual = read_corpus(tmp_path / name)
    assert get_fields(actual) == get_fields(utterances)
    assert {u.track for u in actual} == {None if to in ("kaldi", "audiofolder") else 1}


def test_kaldi_tables_sort_equally_by_utterance_and_by_speaker(tmp_path):
    write_recordings(tmp_path, "a.wav")
    pairs = [("z", "1"), ("a", "1-b"), ("m", "10"), ("q", "1 c"), ("r", "1_c"), ("x y", "1"), ("x_y", "1")]
    rows = "".join(f"{utterance_id},a.wav,text,{speaker}\n" for utterance_id, speaker in pairs)
    table = write_file(tmp_path / "t.csv", f"id,audio,text,speaker\n{rows}g,gone.wav,text,1\n")
    assert convert_corpus(table, tmp_path / "out", "kaldi") == 7
    lines = [line.split() for line in (tmp_path / "out/clips/utt2spk").read_text("utf-8").splitlines()]
    assert [len(set(column)) for column in zip(*lines, strict=True)] == [7, 5]
    assert lines == sorted(lines) == sorted(lines, key=lambda line: line[::-1])
    assert "gone.wav" in (tmp_path / "out/left-out.tsv").read_text("utf-8")


def test_manifest_is_relocatable_and_keeps_version_1_without_channels(small_corpus, tmp_path):
    convert_corpus(small_corpus, small_corpus / "lists/m.jsonl")
    manifest = small_corpus.rename(tmp_path / "moved") / "lists/m.jsonl"
    assert all(utterance.audio.exists() for utterance in read_corpus(manifest))
    assert {json.loads(line)["fewhours_manifest"] for line in manifest.read_text("utf-8").splitlines()} == {1}


def test_embedded_audio_is_copied_out_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    table = pyarrow.table(
        {"audio": [{"bytes": encode_audio(generate_noise(0.5)), "path": "a.wav"}], "text": ["x"]}
    )
    pyarrow.parquet.write_table(table, source := tmp_path / "c.parquet")
    assert get_error_code(convert_corpus, source, tmp_path / "o.csv") == "embedded_audio_needs_directory"
    convert_corpus(source, tmp_path / "out")
    # Windows cannot delete the entry's lock file, which is open.
    [entry] = filter(Path.is_dir, (tmp_path / "cache/entries").iterdir())
    shutil.rmtree(entry)
    assert [len(utterance.load()) for utterance in read_corpus(tmp_path / "out")] == [8000]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject these file names")
def test_file_name_with_invalid_utf8_is_preserved_or_rejected(tmp_path):
    write_file(tmp_path / os.fsdecode(b"in/\xe9.wav"), encode_audio(generate_noise(0.5)))
    write_file(tmp_path / os.fsdecode(b"in/\xe9.txt"), "one")
    convert_corpus(tmp_path / "in", tmp_path / "o.jsonl")
    assert [len(utterance.load()) for utterance in read_corpus(tmp_path / "o.jsonl")] == [8000]
    assert get_error_code(convert_corpus, tmp_path / "in", tmp_path / "o.csv") == "invalid_file_name"


@pytest.mark.parametrize("job", [convert_corpus, write_split])
def test_named_file_requires_overwrite_and_input_is_never_replaced(small_corpus, tmp_path, job):
    out, expected = write_file(tmp_path / "out.csv", "earlier output"), read_files(small_corpus)
    assert get_error_code(job, small_corpus, out) == "output_exists"
    job(small_corpus, out, overwrite=True)
    assert len(read_corpus(out)) == 20
    for path in (small_corpus, small_corpus / "clips.tsv", tmp_path):
        assert get_error_code(job, small_corpus, path, overwrite=True) == "output_is_input"
    assert read_files(small_corpus) == expected


@pytest.mark.parametrize("job", [convert_corpus, write_split])
@pytest.mark.parametrize(
    "names", [["train/metadata.jsonl", "train/a.wav"], ["train/wav.scp", "train/text"], ["test.csv"]]
)
def test_overwrite_rejects_a_users_directory(small_corpus, tmp_path, job, names):
    expected = {write_file(tmp_path / "out" / name, "user data"): b"user data" for name in names}
    assert get_error_code(job, small_corpus, tmp_path / "out", overwrite=True) == "output_has_user_file"
    assert read_files(tmp_path / "out") == expected


@pytest.mark.parametrize("to", FORMATS)
def test_overwrite_replaces_only_an_unmodified_output(small_corpus, tmp_path, to):
    out = tmp_path / "out"
    assert [convert_corpus(small_corpus, out, to, overwrite=True) for _ in range(2)] == [20, 20]
    edited = write_file(max(read_files(out)), "edited")
    assert get_error_code(convert_corpus, small_corpus, out, to, overwrite=True) == "output_has_user_file"
    assert edited.read_text("utf-8") == "edited"


@pytest.mark.parametrize(
    ("name", "to", "code"),
    [
        ("k.xlsx", None, "unsupported_output_suffix"),
        ("k.csv", "nemo", "unsupported_output_suffix"),
        ("k.csv", "kaldi", "output_not_directory"),
    ],
)
def test_unsupported_output_suffix_is_rejected(small_corpus, tmp_path, name, to, code):
    assert get_error_code(convert_corpus, small_corpus, tmp_path / name, to) == code
    assert not (tmp_path / name).exists()
