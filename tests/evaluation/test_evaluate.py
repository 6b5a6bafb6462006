"""The `evaluate` job, with the tone recognizer."""

import json
from pathlib import Path

import pytest
from inference.tones import make_tone_recognizer, write_recording
from tiny import WORDS, synthesize_tones

from fewhours.corpus import inspect, read_corpus
from fewhours.errors import UserError
from fewhours.model_store.directory import ModelDirectory
from fewhours.workflows.evaluate import evaluate


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write_table(path, texts):
    for text in texts:
        write_recording(Path(path).parent / f"{text}.wav", text)
    Path(path).write_text("audio,text\n" + "".join(f"{text}.wav,{text}\n" for text in texts))


def make_trained_recognizer(corpus, splits_by_text):
    """Return a recognizer whose model directory assigns the clips of `corpus` to splits."""
    recognizer = make_tone_recognizer()
    recognizer.directory = ModelDirectory(Path("model"))
    clips = inspect(read_corpus(corpus), recognizer.normalizer)
    recognizer.directory.write_clip_splits({clip.digest: splits_by_text[clip.text] for clip in clips})
    return recognizer


def test_loaded_model_is_scored_on_in_memory_rows():
    rows = [
        {"audio": {"array": synthesize_tones(spoken), "sampling_rate": 16_000}, "text": reference}
        for spoken, reference in [("kai muk", "Kai, muk."), ("amma umi", "amma aki")]
    ]
    recognizer = make_tone_recognizer()
    recognizer.runtime = "torch"
    evaluation = evaluate(recognizer, rows)
    assert (evaluation.texts, evaluation.wer) == (["kai muk", "amma umi"], 25)
    assert evaluation.to_dict()["runtime"] == "torch"


def test_letter_that_the_model_normalizer_drops_counts_as_error():
    texts = ["kai muk", "amma kai", "umi kai", "kai aki"]
    rows = [
        {
            "audio": {"array": synthesize_tones(text), "sampling_rate": 16_000},
            "text": text.replace("kai", "k!ai"),
        }
        for text in texts
    ]
    recognizer = make_tone_recognizer(labels=["a", "m", "i", "k", "u", " "])
    evaluation = evaluate(recognizer, rows)
    assert (evaluation.normalizer("k!ai"), evaluation.wer) == ("k!ai", 50)


@pytest.mark.parametrize(
    ("split", "expected"), [(None, ["muk"]), ("dev", ["ika"]), ("all", sorted(WORDS[:4]))]
)
@pytest.mark.parametrize("has_tables", [True, False])
def test_missing_corpus_split_falls_back_to_model_split(has_tables, split, expected):
    if has_tables:
        write_table("c/train.csv", WORDS[:3])
        write_table("c/dev.csv", ["ika"])
    else:
        write_table("c/clips.csv", WORDS[:4])
    recognizer = make_trained_recognizer("c", {"amma": "train", "kai": "train", "muk": "test", "ika": "dev"})
    assert sorted(evaluate(recognizer, "c", split).texts) == expected


def test_corpus_without_test_split_is_rejected_for_another_model():
    write_table("c/train.csv", WORDS[:3])
    write_table("c/dev.csv", ["ika"])
    with pytest.raises(UserError) as error:
        evaluate(make_tone_recognizer(), "c")
    assert (error.value.code, error.value.parameter) == ("empty_split", "split")
    assert evaluate(make_tone_recognizer(), "c/dev.csv").texts == ["ika"]


def test_training_recording_is_not_scored_as_unseen():
    write_recording("c/story.wav", "amma kai")
    Path("c/story.txt").write_text("amma kai")
    recognizer = make_trained_recognizer("c", {"amma kai": "train"})
    with pytest.raises(UserError) as error:
        evaluate(recognizer, "c/story.wav")
    assert error.value.code == "no_unseen_clips"
    assert len(evaluate(recognizer, "c/story.wav", "all").notes) == 1


@pytest.mark.parametrize(("suffix", "note_count"), [(".wav", 0), (".m4a", 1)])
def test_version_1_model_notes_formats_whose_digest_may_differ(suffix, note_count):
    write_recording(f"c/story{suffix}", "amma kai")
    Path("c/story.txt").write_text("amma kai")
    recognizer = make_tone_recognizer()
    recognizer.directory = ModelDirectory(Path(__file__).parents[1] / "stored/v1/ctc")
    assert len(evaluate(recognizer, "c").notes) == note_count


def test_missing_audio_counts_as_deletions_and_notes_hold_no_path(caplog):
    write_table("c/clips.csv", ["amma", "kai"])
    Path("c/kai.wav").write_text("not audio")
    evaluation = evaluate(make_tone_recognizer(), "c")
    assert (evaluation.wer, len(evaluation.notes)) == (50, 1)
    assert "kai.wav" in caplog.text and "kai.wav" not in evaluation.notes[0]


@pytest.mark.parametrize(
    ("corpus", "options", "code"),
    [
        ("c", {"csv": "c/t.csv"}, "output_is_input"),
        ("c/t.csv", {"csv": "c/t.csv"}, "output_is_input"),
        ("c", {"report": "c/notes.html"}, "output_is_input"),
        ("c", {"report": "c/t.csv"}, "unsupported_output_suffix"),
        ("c", {"csv": "s.xlsx"}, "unsupported_output_suffix"),
    ],
)
def test_output_never_replaces_input(corpus, options, code):
    write_table("c/t.csv", ["kai"])
    Path("c/notes.html").write_text("notes")
    expected = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(UserError) as error:
        evaluate(make_tone_recognizer(), corpus, overwrite=True, **options)
    assert (error.value.code, error.value.parameter) == (code, *options)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == expected


def test_command_writes_report_table_and_json(cli, monkeypatch):
    monkeypatch.setattr("fewhours.inference.loading.load", lambda *_, **__: make_tone_recognizer())
    write_table("c/t.csv", ["amma", "kai"])
    result = cli("evaluate", "m", "c", "--report", "r.html", "--csv", "r.csv", "--analyse", "--json")
    metrics = json.loads(result.out)
    assert (metrics["wer"], "analysis" in metrics) == (0, True)
    assert "m on c" in Path("r.html").read_text(encoding="utf-8") and "amma" in Path("r.csv").read_text(
        encoding="utf-8"
    )


def test_gates_and_morph_error_rate_are_measured_only_where_the_model_has_them():
    write_table("c/t.csv", ["amma"])
    stored = Path(__file__).parents[1] / "stored/v1"
    evaluation = evaluate(stored / "whisper", "c", gates=True)
    assert evaluation.morph_error_rate is not None
    assert evaluation.gates and all(0 < layer.cross_attention <= 1 for layer in evaluation.gates)
    with pytest.raises(UserError) as error:
        evaluate(stored / "ctc", "c", gates=True)
    assert (error.value.code, error.value.parameter) == ("no_attention_gates", "gates")
