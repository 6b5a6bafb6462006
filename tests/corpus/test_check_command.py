import json
import os
import subprocess
import sys

import pytest
from corpus.builders import write_file, write_recordings

from fewhours.errors import UserError
from fewhours.formats import render
from fewhours.transcript import Segment, Transcript
from fewhours.workflows.corpus_check import check_corpus
from fewhours.workflows.corpus_stats import measure_corpora


def run_check(cli, *arguments):
    return json.loads(cli("corpus", "check", *arguments, "--no-rank", "--json").out)


def write_texts(directory, texts):
    write_recordings(directory, *(f"{index}.wav" for index in range(len(texts))), duration_seconds=1)
    rows = "".join(f"{index}.wav\t{text}\n" for index, text in enumerate(texts))
    return write_file(directory / "clips.tsv", f"audio\ttext\n{rows}")


def test_check_reports_all_findings_in_one_run(cli, small_corpus, append_rows, tmp_path):
    write_file(small_corpus / "junk.wav", "junk")
    append_rows("gone.wav\ts1\tthe 7", "junk.wav\ts1\tthe", "cat.wav\ts1\tthe [\x1bc]")
    result = cli("corpus", "check", small_corpus, "--draft-replacements", tmp_path / "r.tsv")
    assert result.status == 0
    for expected in ("clips.tsv:22", "clips.tsv:23", "clips.tsv:24", "--audio-dir"):
        assert expected in result.out
    assert "\x1b" not in result.out
    assert "7\t\t1\tthe 7" in (tmp_path / "r.tsv").read_text("utf-8")
    output = run_check(cli, small_corpus)
    assert (output["utterances"], output["errors"]) == (23, 3)
    assert [finding["kind"] for finding in output["findings"][:3]] == ["missing", "broken", "duplicate"]


def test_check_lists_orthography_and_every_note_form(cli, tmp_path):
    notes = ["((laughs))", "{cough}", "<dog barks>", *(f"[noise {letter}]" for letter in "abcdefghijkl")]
    texts = [f"n!ae ka {note} ka." for note in notes] + ["ka xxx {cough}"]
    table = write_texts(tmp_path / "c", texts)
    output = run_check(cli, table, "--report", tmp_path / "r.html")
    orthography = output["orthography"]
    assert orthography["alphabet"] == {"a": 46, "k": 31, "n": 15, "!": 15, "e": 15}
    assert orthography["dropped_characters"] == {".": 15}
    assert orthography["notes"] == dict.fromkeys([*notes, "xxx"], 1) | {"{cough}": 2}
    assert output["counts"]["unintelligible"] == output["errors"] == 1
    printed = cli("corpus", "check", table, "--no-rank").out
    assert all(note in printed for note in notes)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<mark>&lt;dog barks&gt;</mark>" in page
    assert "Dropped characters" in page
    assert run_check(cli, table, "--letters", "")["orthography"]["dropped_characters"] == {".": 15, "!": 15}


def test_check_suggests_keep_case_for_word_internal_capitals(cli, tmp_path):
    table = write_texts(tmp_path, ["taTa kaNa", "maTa tana"])
    assert "--keep-case" in cli("corpus", "check", table, "--no-rank").out
    assert "--keep-case" not in cli("corpus", "check", table, "--no-rank", "--keep-case").out
    assert run_check(cli, table, "--keep-case")["orthography"]["alphabet"]["T"] == 2


def test_check_lists_every_excluded_file(cli, small_corpus, tmp_path):
    names = [f"unused{index}.wav" for index in range(15)]
    write_recordings(small_corpus, *names)
    output = run_check(cli, small_corpus, "--report", tmp_path / "r.html")
    expected = {(str(small_corpus / name), "unreferenced_audio") for name in names}
    assert {(exclusion["path"], exclusion["code"]) for exclusion in output["exclusions"]} == expected
    for text in (
        cli("corpus", "check", small_corpus, "--no-rank").out,
        (tmp_path / "r.html").read_text(encoding="utf-8"),
    ):
        assert all(name in text for name in names)


def test_invalid_row_is_an_error_finding(cli, tmp_path):
    write_recordings(tmp_path, "a.wav", duration_seconds=2)
    table = write_file(tmp_path / "t.csv", "audio,text,start,end\na.wav,one,0,1\na.wav,two,,2\n")
    [finding] = run_check(cli, table, "--report", tmp_path / "r.html")["findings"]
    assert (finding["kind"], finding["severity"], finding["origin"]) == (
        "invalid-input",
        "error",
        f"{table}:3",
    )


def test_unedited_drafts_are_reported_until_accepted(cli, tmp_path):
    write_recordings(tmp_path, "a.wav", duration_seconds=3)
    segments = tuple(
        Segment(text=text, start=index, end=index + 1, is_draft=index > 0)
        for index, text in enumerate(["one", "two", "three"])
    )
    write_file(tmp_path / "a.json", render(Transcript(segments, 3), "json"))
    output = run_check(cli, tmp_path)
    [finding] = output["findings"]
    assert (output["utterances"], finding["kind"], len(finding["origins"])) == (1, "draft", 2)
    assert "--accept-drafts" in finding["remedy"]
    assert run_check(cli, tmp_path, "--accept-drafts")["utterances"] == 3


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject these file names")
def test_file_name_with_invalid_utf8_is_reported(cli, tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    write_file(directory / os.fsdecode(b"\xe9.wav"), "junk")
    write_file(directory / os.fsdecode(b"\xe9.txt"), "one")
    assert run_check(cli, directory, "--report", tmp_path / "r.html")["counts"] == {"broken": 1}
    assert cli("corpus", "check", directory, "--no-rank").status == 0


def test_model_without_ranking_is_rejected(small_corpus):
    with pytest.raises(UserError) as raised:
        check_corpus(small_corpus, rank=False, model="model")
    assert (raised.value.code, raised.value.parameter) == ("conflicting_parameters", "model")


@pytest.mark.parametrize(
    ("job", "parameter", "name", "code"),
    [
        (check_corpus, "draft_replacements", "clips.tsv", "output_is_input"),
        (check_corpus, "draft_replacements", "r.xlsx", "unsupported_output_suffix"),
        (check_corpus, "report", "notes.html", "output_is_input"),
        (check_corpus, "report", "cat.wav", "unsupported_output_suffix"),
        (measure_corpora, "report", "notes.html", "output_is_input"),
    ],
)
def test_output_never_replaces_a_corpus_file(small_corpus, job, parameter, name, code):
    write_file(small_corpus / "notes.html", "field notes")
    expected = {path: path.read_bytes() for path in small_corpus.iterdir()}
    with pytest.raises(UserError) as raised:
        job(small_corpus, overwrite=True, **{parameter: small_corpus / name})
    assert (raised.value.code, raised.value.parameter) == (code, parameter)
    assert {path: path.read_bytes() for path in small_corpus.iterdir()} == expected


@pytest.mark.parametrize("command", [["check"], ["stats", "--no-whisper-tokens"]])
def test_existing_report_requires_overwrite(cli, small_corpus, append_rows, tmp_path, command):
    append_rows("gone.wav\ts1\tthe 7")
    arguments = ["corpus", *command, small_corpus, "--report", tmp_path / "r.html", "--json"]
    assert json.loads(cli(*arguments).out)["utterances"] == 21
    assert ("clips.tsv:22" in (tmp_path / "r.html").read_text(encoding="utf-8")) == (command == ["check"])
    assert [cli(*arguments).status, cli(*arguments, "--overwrite").status] == [2, 0]


def test_command_module_imports_no_heavy_library():
    program = "import sys, fewhours.cli.corpus; sys.exit(bool({'numpy', 'av', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
