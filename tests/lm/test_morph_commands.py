from pathlib import Path

import pytest

from fewhours import UserError
from fewhours.text.morphs import MorphModel
from fewhours.workflows.morph import join_morph_file, split_morph_file, train_morphs

VERBS = [
    f"{subject}{tense}{stem}"
    for subject in ("ni", "wa", "tu")
    for tense in ("li", "na")
    for stem in ("soma", "pika")
]


@pytest.fixture(autouse=True)
def text_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text(" ".join(VERBS) + "\n")


def test_overlong_word_is_skipped_and_reported(caplog):
    Path("long.txt").write_text("xy" * 1000 + "\n")
    train_morphs(["text.txt", "long.txt"], "m.json")
    assert MorphModel.load(Path("m.json")).counts == MorphModel.train(VERBS).counts
    assert "xyxy" in caplog.text


def test_inferred_letter_marks_are_part_of_morphs():
    Path("marks.txt").write_text("".join(verb.replace("soma", "so:ma") + "\n" for verb in VERBS))
    train_morphs("marks.txt", "m.json")
    assert any(":" in morph for morph in MorphModel.load(Path("m.json")).counts)
    split_morph_file("m.json", "marks.txt", "split.txt")
    assert join_morph_file("split.txt") == Path("marks.txt").read_text("utf-8")


def test_keep_case_option_keeps_uppercase_morphs(cli):
    Path("case.txt").write_text("paNi pani\n")
    cli("morph", "train", "case.txt", "--keep-case", "--out", "m.json")
    assert "N" in "".join(MorphModel.load(Path("m.json")).counts)


def test_lookup_folds_case_only_if_the_lexicon_does():
    assert MorphModel({"pa": 2, "ni": 2}).split("PaNi") == "Pa+ Ni"
    assert MorphModel({"pa": 2, "ni": 2, "paNi": 2}).split("paNi pani") == "paNi pa+ ni"


def test_training_reads_only_the_train_text_of_a_table():
    Path("all.csv").write_text("audio,text,split\n1.wav,nilisoma,train\n2.wav,walipika,test\n")
    assert train_morphs("all.csv", "m.json").words == 1


@pytest.mark.parametrize(
    ("out", "code"), [("text.txt", "output_is_input"), ("out.docx", "unsupported_output_suffix")]
)
def test_invalid_output_is_rejected(out, code):
    with pytest.raises(UserError) as error:
        join_morph_file("text.txt", out, overwrite=True)
    assert (error.value.code, error.value.parameter) == (code, "out")


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ('{"version": 3}', "newer_format_version"),
        ('{"version": 1, "morphs": {"a": 0}}', "invalid_morph_model"),
    ],
)
def test_invalid_model_file_is_rejected(content, code):
    (path := Path("m.json")).write_text(content)
    with pytest.raises(UserError) as error:
        split_morph_file(path, "text.txt")
    assert (error.value.code, error.value.path) == (code, path)
