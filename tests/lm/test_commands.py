import gzip
import json
from pathlib import Path

import pytest

from fewhours import CancelledError, LanguageModel, Monitor, UserError, use_monitor
from fewhours.fileio.overwrite import OutputGuard
from fewhours.workflows.lm import build_lm, convert_lm, score_lm

FLEXTEXT = """<?xml version="1.0" encoding="utf-8"?>
<document version="2"><interlinear-text><paragraphs><paragraph><phrases>
<phrase begin-time-offset="0" end-time-offset="1500">
<item type="txt" lang="qaa">the cat sat</item><item type="gls" lang="fr">le chat</item>
</phrase></phrases></paragraph></paragraphs></interlinear-text></document>
"""


@pytest.fixture(autouse=True)
def text_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("The cat sat. The dog sat on the mat.\nThe secret is out.\n")
    Path("b.txt.gz").write_bytes(gzip.compress("a dog ran\r\nthe кот ran".encode("utf-16")))
    Path("dev.txt").write_text("The cat sat on a rug\n")
    Path("test.txt").write_text("the secret is out\n")


def test_build_reports_statistics_per_text_and_writes_equivalent_arpa(cli):
    options = ["--dev", "dev.txt", "--exclude", "test.txt", "--alphabet", "a.txt", "--arpa", "m.arpa"]
    result = cli("lm", "build", "a.txt", "b.txt.gz", "--lang", "en", "--out", "m.lm", "--json", *options)
    first, second = json.loads(result.out)["texts"]
    assert (first["sentences"], first["held_out_sentences"], second["unspellable_words"]) == (2, 1, 1)
    expected = LanguageModel.load("m.lm").score("a dog")
    assert LanguageModel.load("m.arpa").score("a dog") == pytest.approx(expected)


def test_score_reports_perplexity_and_oov_rate_before_and_after_conversion(cli):
    assert "a.txt" in cli("lm", "build", "a.txt", "--out", "m.lm").out
    expected = json.loads(cli("lm", "score", "m.lm", "dev.txt", "--json").out)
    assert (expected["words"], expected["unknown_words"]) == (6, 2)
    assert "33.33%" in cli("lm", "score", "m.lm", "dev.txt").out
    cli("lm", "convert", "m.lm", "--out", "m.arpa.gz")
    cli("lm", "convert", "m.arpa.gz", "--out", "converted.lm")
    actual = json.loads(cli("lm", "score", "converted.lm", "dev.txt", "--lang", "en", "--json").out)
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "code", "parameter"),
    [
        ({"out": "m.xlsx"}, "unsupported_output_suffix", "out"),
        ({"out": "m.lm.gz"}, "unsupported_output_suffix", "out"),
        ({"arpa": "m.txt"}, "unsupported_output_suffix", "arpa"),
        ({"out": "m.arpa", "arpa": "m.arpa"}, "duplicate_output", "arpa"),
        ({"order": 13}, "invalid_lm_setting", "order"),
        ({"order": 2, "prune": (0, 1, 1, 5)}, "invalid_lm_setting", "prune"),
        ({"unit": "char", "vocabulary": 9}, "invalid_lm_setting", "vocabulary"),
        ({"normalized": True, "letters": ":"}, "conflicting_parameters", "letters"),
        ({"normalized": True, "keep_case": True}, "conflicting_parameters", "keep_case"),
    ],
)
def test_build_rejects_invalid_arguments_without_writing(arguments, code, parameter):
    with pytest.raises(UserError) as error:
        build_lm("a.txt", **{"out": "m.lm"} | arguments)
    assert (error.value.code, error.value.parameter) == (code, parameter)
    assert not list(Path().glob("m.*"))


@pytest.mark.parametrize("thresholds", ["some", "0,1,1,5"])
def test_invalid_prune_option_exits_with_status_2(cli, thresholds):
    result = cli("lm", "build", "a.txt", "--out", "m.lm", "--order", "2", "--prune", thresholds)
    assert (result.status, result.out) == (2, "")
    assert "--prune" in result.err


def test_existing_output_is_replaced_only_with_overwrite():
    build_lm("a.txt", "m.lm")
    with pytest.raises(UserError) as error:
        build_lm("dev.txt", "m.lm")
    assert error.value.code == "output_exists"
    build_lm("dev.txt", "m.lm", overwrite=True)
    assert "rug" in LanguageModel.load("m.lm").vocabulary


@pytest.mark.parametrize(
    ("name", "code"), [("t.csv", "unsupported_output_suffix"), ("text", "output_is_input")]
)
def test_file_in_input_directory_is_never_replaced(name, code):
    Path("corpus").mkdir()
    (path := Path("corpus", name)).write_text("the cat sat\n")
    with pytest.raises(UserError) as error:
        build_lm("corpus", path, overwrite=True)
    assert (error.value.code, path.read_text("utf-8")) == (code, "the cat sat\n")


def test_concurrent_build_of_same_output_is_rejected():
    with OutputGuard("language model", [], False) as guard, pytest.raises(UserError) as error:
        guard.claim_file(Path("m.lm"))
        build_lm("a.txt", "m.lm")
    assert error.value.code == "output_locked"


def test_cancelled_build_writes_nothing():
    class CancellingMonitor(Monitor):
        def is_cancelled(self):
            return True

    with use_monitor(CancellingMonitor()), pytest.raises(CancelledError):
        build_lm("a.txt", "m.lm")
    assert not Path("m.lm").exists()


def test_failed_arpa_output_leaves_no_native_output():
    Path("clicks.txt").write_text("|kui n|ae\n")
    with pytest.raises(UserError) as error:
        build_lm("clicks.txt", "m.lm", arpa="m.arpa", unit="char", letters="|")
    assert error.value.code == "arpa_space_conflict"
    assert not Path("m.lm").exists()


def test_kenlm_binary_conversion_is_rejected():
    with pytest.raises(UserError) as error:
        convert_lm(Path(__file__).parents[1] / "fuzz/order-2.bin", "m.lm")
    assert error.value.code == "kenlm_not_convertible"


def test_lang_without_effect_is_rejected():
    build_lm("a.txt", "m.lm", lang="en")
    assert score_lm("m.lm", "dev.txt", lang="en") == score_lm("m.lm", "dev.txt")
    with pytest.raises(UserError) as score_error:
        score_lm("m.lm", "dev.txt", lang="tr")
    with pytest.raises(UserError) as build_error:
        build_lm("a.txt", "n.lm", lang="tr", normalized=True)
    for error in (score_error.value, build_error.value):
        assert (error.code, error.parameter) == ("conflicting_parameters", "lang")


def test_letters_and_keep_case_options_are_stored_in_the_model(cli):
    Path("t.txt").write_text("paNi ta*la\n")
    cli("lm", "build", "t.txt", "--out", "m.lm", "--letters", "*", "--keep-case")
    lm = LanguageModel.load("m.lm")
    assert sorted(lm.vocabulary) == ["paNi", "ta*la"]
    assert lm.perplexity(["paNi, pani ta*la"]).unknown_words == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "u1\tThe secret is out.\n"),
        ("t.csv", 'audio,text\n1.wav,"The secret, is out"\n2.wav,so\n'),
        ("t.csv", "audio,text,split\n1.wav,The secret is out,test\n2.wav,so,train\n"),
        ("text", "u1 the secret is out\nu2 so\n"),
        ("t.trn", "the secret is out (u1)\n"),
    ],
)
def test_exclude_reads_every_transcript_format(name, content):
    Path(name).write_text(content)
    assert "secret" not in build_lm("a.txt", "m.lm", exclude=[name]).vocabulary


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "u1\tthe cat\nu2\tsat\n"),
        ("t.csv", "audio,speaker,text\n1.wav,Anu,the cat\n2.wav,Anu,sat\n"),
        ("t.csv", "audio,orthography\n1.wav,the cat\n2.wav,sat\n"),
        ("t.jsonl", '{"audio_filepath": "1.wav", "text": "the cat sat"}\n'),
        ("t.srt", "1\n00:00:01,000 --> 00:00:02,000\n<i>the cat</i> sat\n"),
        ("text", "spk1_utt000 the cat\nspk1_utt001 sat\n"),
        ("t.flextext", FLEXTEXT),
    ],
)
def test_only_transcript_text_is_counted(name, content):
    Path(name).write_text(content)
    assert sorted(build_lm(name, "m.lm").vocabulary) == ["cat", "sat", "the"]
    assert score_lm("m.lm", name).words == 3


def test_dev_and_test_rows_of_a_table_are_excluded():
    Path("all.csv").write_text("audio,text,split\n1.wav,the cat,train\n2.wav,secret,test\n3.wav,rug,dev\n")
    assert sorted(build_lm("all.csv", "m.lm").vocabulary) == ["cat", "the"]


def test_tier_option_selects_the_elan_tier(cli):
    from pympi import Eaf

    document = Eaf()
    for tier, text in {"Phrase": "mako lina", "Other": "tesu"}.items():
        document.add_tier(tier, part="A")
        document.add_annotation(tier, 0, 2000, text)
    document.to_file("talk.eaf")
    assert cli("lm", "build", "talk.eaf", "test.txt", "--tier", "Phrase", "--out", "m.lm").status == 0
    assert sorted(LanguageModel.load("m.lm").vocabulary) == ["is", "lina", "mako", "out", "secret", "the"]
