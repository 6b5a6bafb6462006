"""The training report, in Chromium."""

from dataclasses import replace
from pathlib import Path

import pytest
from reports.report_inputs import HYPOTHESES, MARKUP, REFERENCES, list_texts

from fewhours import reports
from fewhours.corpus import Clip, Split, Utterance
from fewhours.evaluation.model_metrics import ModelMetrics
from fewhours.scoring import analyse, score
from fewhours.training.history import Epoch, History, Validation

EPOCHS = [
    Epoch(number, 10 * number, 60.0 * number, 3 / number, Validation(float("inf"), 100, cer))
    for number, cer in enumerate([90.0, 20.0, 30.0], 1)
]


def make_clips(count, text):
    utterance = Utterance(id="private-id", audio=Path("/private/a.wav"), text=text, speaker="Amina")
    return [Clip(utterance, text, sample_count=160_000, digest="")] * count


@pytest.fixture
def open_training(load_page, tmp_path):
    def open_report(history, systems=None, width=1200, color_scheme="light", **options):
        systems = systems or {"test": analyse(REFERENCES, HYPOTHESES, "ml", speakers=["Amina", "Bindu", "x"])}
        splits = {"ml": Split(make_clips(120, "private"), make_clips(2, "dev"), make_clips(3, "test"))}
        path = tmp_path / "report.html"
        reports.write_training_report(
            path, history, systems, title="ml", settings={"a.b": MARKUP}, splits=splits, **options
        )
        return load_page(path, width, color_scheme)

    return open_report


def test_summary_states_verdict_language_and_amount_of_speech(open_training):
    page = open_training(History(EPOCHS), width=390, color_scheme="dark")
    assert "usable as drafts" in page.locator(".summary h2").inner_text()
    summary = page.locator(".summary").inner_text()
    assert "finished normally" in summary and "language ml from 20 minutes of speech" in summary
    assert any("new speakers" in warning for warning in list_texts(page, ".warnings li"))
    assert page.locator(".settings").is_hidden()
    page.get_by_text("Settings", exact=True).click()
    assert list_texts(page, ".settings :is(dt, dd)") == ["a.b", MARKUP]


@pytest.mark.parametrize(
    ("history", "expected_warning", "expected_summary"),
    [
        (History(EPOCHS, "at step 31, because the loss is not finite"), "step 31", "training.learning_rate="),
        (
            History([replace(EPOCHS[0], dev=Validation(3, 100, 100, collapse_reason="only blanks"))]),
            "only blanks",
            "Training failed",
        ),
    ],
)
def test_failure_warning_is_first(open_training, history, expected_warning, expected_summary):
    page = open_training(history)
    assert expected_warning in list_texts(page, "main > .warnings:first-child li")[0]
    summary = page.locator(".summary").inner_text()
    assert expected_summary in summary and "finished normally" not in summary


def test_summary_has_each_forecast(open_training):
    page = open_training(History(EPOCHS), forecasts=["ml: WER 30", "dv: WER 50"])
    assert [text[-10:] for text in list_texts(page, ".summary .forecast")] == ["ml: WER 30", "dv: WER 50"]


def test_teacher_comparison_fits_narrow_viewport(open_training):
    comparison = [
        ModelMetrics(role, "ml", 40.0, 9.0, 13.0, 17.0, 396.0, 76.0) for role in ("teacher", "student")
    ]
    page = open_training(History(EPOCHS), width=390, comparison=comparison)
    assert list_texts(page, ".summary .name") == ["teacher", "student"]


def test_dots_mark_best_epoch(open_training):
    page = open_training(History(EPOCHS))
    assert "Epoch 2 of 3" in page.locator("main").inner_text()
    tick_x = page.locator(".plot").first.locator("text", has_text="2").last.get_attribute("x")
    marker_offsets = [float(marker.get_attribute("cx")) for marker in page.locator(".plot circle").all()]
    assert marker_offsets == pytest.approx([float(tick_x)] * 3)


def test_error_free_small_test_has_nonempty_interval(open_training):
    texts = ["a b c d"] * 5
    # The Wilson upper bound for 0 errors in 20 trials is 3.84 / 23.84.
    assert score(texts, texts).wer_interval == pytest.approx((0, 16.11), abs=0.01)
    page = open_training(History(EPOCHS), {"test": analyse(texts, texts)})
    assert "0.0 to 16.1" in page.locator(".metric").first.inner_text()
    assert "only 20 words" in page.locator(".warnings").inner_text()


def test_each_language_has_summary_of_its_first_system(open_training):
    systems = {
        f"{language}, {name}": analyse(["a b"] * 3, [hypothesis] * 3, language)
        for language in ("ml", "ta")
        for name, hypothesis in (("with LM", "a x"), ("without LM", "a b"))
    }
    page = open_training(History(EPOCHS), systems)
    assert [heading[:3] for heading in list_texts(page, ".summary h2")] == ["ml:", "ta:"]
    assert page.locator(".summary").inner_text().count("50 in 100 words") == 2
    assert page.locator("nav [aria-pressed=true] bdi").inner_text() == "ml, with LM"


def test_report_omits_paths_ids_words_and_speakers(open_training):
    html = open_training(History(EPOCHS)).content()
    words = [*REFERENCES["ml"].split(), *REFERENCES["dv"].split(), *HYPOTHESES["dv"].split()]
    assert [text for text in ("private", "Amina", "Bindu", "<audio", *words) if text in html] == []
