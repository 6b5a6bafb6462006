"""The evaluation report, in Chromium."""

import csv

import pytest
from playwright.sync_api import expect
from reports.report_inputs import HYPOTHESES, MARKUP, REFERENCES, list_texts, make_tone

from fewhours import reports
from fewhours.errors import UserError
from fewhours.reports.summary import classify_quality
from fewhours.scoring import analyse


def load_unreadable():
    raise UserError("unreadable", code="broken")


def list_visible_ids(page):
    return list_texts(page, ".location:visible bdi:first-child")


def sort_utterances(page, column_name):
    page.locator(".filterable:visible").get_by_role("button", name=column_name).click()


@pytest.fixture
def open_evaluation(load_page, tmp_path):
    def open_report(systems, width=1200, **options):
        reports.write_evaluation_report(tmp_path / "report.html", systems, title=MARKUP, **options)
        return load_page(tmp_path / "report.html", width)

    return open_report


@pytest.fixture
def systems():
    return {
        MARKUP: analyse(REFERENCES, dict.fromkeys(REFERENCES, "")),
        "good": analyse(
            REFERENCES, HYPOTHESES, known=["a b"], speakers=["x", "y", MARKUP], seconds=[2, 3, 4]
        ),
    }


def test_warnings_precede_summary_of_best_system(open_evaluation, systems):
    page = open_evaluation(systems, notes=[MARKUP, "Set `tiers` or `audio_dir`, not `abc`."])
    assert page.locator("h1").inner_text() == MARKUP
    first_warning, remedy, size_warning = list_texts(page, "main > .warnings:first-child li")
    assert (first_warning, remedy) == (MARKUP, "Set --tier or --audio-dir, not `abc`.")
    assert "only 10 words" in size_warning
    summary = page.locator(".warnings + .summary").inner_text()
    for expected in ("10 words in 9 seconds", "40 in 100 words", "no error: 1 of 3", "What to do next"):
        assert expected in summary
    assert list_texts(page, ".metric:visible strong")[0] == "40.0%"
    page.locator("nav button").first.click()
    assert list_texts(page, ".metric:visible strong")[0] == "100.0%"


@pytest.mark.parametrize(
    ("wer", "cer", "expected"),
    [(10, 2, "good"), (40, 4, "usable"), (55, 12, "usable"), (70, 20, "rough"), (100, 30, "unusable")],
)
def test_quality_grade(wer, cer, expected):
    assert classify_quality(wer, cer) == expected


def test_comparison_names_both_systems_and_headline_is_default_system(open_evaluation):
    references = ["aaaaa bbbbb"] * 30
    # "first" has more word errors than "second", and fewer character errors.
    systems = {
        "first": analyse(references, ["aaaax bbbbx"] * 30),
        "second": analyse(references, ["aaaaa"] * 30),
    }
    page = open_evaluation(systems, default_system="first")
    assert "“first”, which is what fewhours transcribe gives" in page.locator(".summary").inner_text()
    assert list_texts(page, ".metric:visible strong")[0] == "100.0%"
    word_sentence, character_sentence = list_texts(page, ".comparison li")
    assert word_sentence.startswith("“second” has fewer word errors than “first”: 50.0% against 100.0%.")
    assert "is significant" in word_sentence and "interval 50.0 to 50.0" in word_sentence
    assert character_sentence.startswith("“first” has fewer character errors than “second”: 18.2% against")
    assert not any("significant" in text for text in page.locator("nav, .system").all_text_contents())


def test_transcripts_fill_narrow_viewport(open_evaluation, systems):
    page = open_evaluation(systems, width=390, audio={"ml": make_tone})
    boxes = [alignment.bounding_box() for alignment in page.locator(".alignment:visible").all()]
    assert len(boxes) == 3 and all(box["width"] > 320 and box["x"] + box["width"] <= 390 for box in boxes)


@pytest.mark.parametrize(
    ("reference", "expected_visual_order"),
    [
        ("അമ്മ വീട്ടിൽ വന്നു", [0, 1, 2]),
        ("covid ބަސް ދިވެހި ރާއްޖެ", [3, 2, 1, 0]),
        ("ބަސް new york 21 ދިވެހި 7 ރާއްޖެ", [6, 5, 4, 1, 2, 3, 0]),
        ("he said ބަސް ދިވެހި to her mother", [0, 1, 3, 2, 4, 5, 6]),
    ],
)
def test_words_follow_bidirectional_order(open_evaluation, reference, expected_visual_order):
    substituted = " ".join(word + word[-1] for word in reference.split())
    page = open_evaluation({"system": analyse([reference] * 2, [reference, substituted])})
    rows = page.locator(".alignment").evaluate_all(
        """rows => rows.map(row =>
            [...row.querySelectorAll("bdi > span")].map(column => column.getBoundingClientRect().x))"""
    )
    visual_orders = [sorted(range(len(offsets)), key=offsets.__getitem__) for offsets in rows]
    assert visual_orders == [expected_visual_order] * 2


def test_filter_matches_raw_lines_and_reports_no_match(open_evaluation):
    references = {
        "u1": "Mako tuna, “Rikchari”!",
        "u2": "Ñuka [laughs] wasiman rini.",
        "u3": "അവന്\u200d വീട്ടിൽ വന്നു.",
        "u4": "ބަސް، ދިވެހި",
    }
    page = open_evaluation({"system": analyse(references, dict.fromkeys(references, "x"), lang="ml")})
    queries = [(text, [clip_id]) for clip_id, text in references.items()]
    queries += [("N\u0303UKA", ["u2"]), (f"audio/first.wav\tAmina\t{references['u1']}", ["u1"]), ("zzzz", [])]
    for query, expected_ids in queries:
        page.locator("input").fill(query)
        assert list_visible_ids(page) == expected_ids, query
    assert page.get_by_role("status").inner_text() == "No row matches."
    page.locator("input").fill("")
    assert len(list_visible_ids(page)) == 4


def test_worst_utterance_by_each_rate_is_listed_with_audio(open_evaluation, monkeypatch):
    monkeypatch.setattr("fewhours.reports.evaluation.MAX_ROWS", 10)
    monkeypatch.setattr("fewhours.reports.page.MAX_AUDIO_SECONDS", 3)
    pairs = {f"long{index}": ("abcdefghij " * 9, "abcdefghij " * 7) for index in range(20)}
    pairs |= {"worst-wer": ("abcdefgh", "ab cd ef gh"), "worst-cer": ("a", "xyz")}
    references, hypotheses = ({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
    page = open_evaluation({"system": analyse(references, hypotheses)}, audio=dict.fromkeys(pairs, make_tone))
    for column_name, expected_id in [(None, "long0"), ("WER", "worst-wer"), ("CER", "worst-cer")]:
        if column_name:
            sort_utterances(page, column_name)
        assert list_visible_ids(page)[0] == expected_id
        assert page.locator(".filterable tbody tr:first-child .play-button").count() == 1
    caption = page.locator(".toolbar .caption").inner_text()
    assert "10 worst of 22" in caption and "have audio" in caption
    sort_utterances(page, "CER")
    assert list_visible_ids(page)[-1] == "worst-cer"


def test_audio_plays_and_unreadable_clip_has_no_button(open_evaluation, systems):
    page = open_evaluation(systems, audio={"ml": make_tone, "dv": load_unreadable, MARKUP: make_tone})
    buttons = page.locator(".play-button:visible")
    assert buttons.count() == 2
    buttons.first.click()
    page.wait_for_function("() => document.querySelector('audio[data-clip=ml]').ended")
    expect(buttons.first).to_have_attribute("aria-pressed", "false")
    assert page.locator("audio[data-clip=ml]").evaluate("player => player.duration") == pytest.approx(
        1, abs=0.2
    )


def test_score_writes_report_and_escapes_csv_formulas(cli, tmp_path):
    references = tmp_path / "references.tsv"
    references.write_text("=1+1\t@home now\nu2\t=SUM(A1)\n")
    report, table = tmp_path / "report.html", tmp_path / "errors.csv"
    arguments = ["score", references, references, "--report", report, "--csv", table]
    assert cli(*arguments).status == 0
    assert "Word error rate" in report.read_text("utf-8")
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == ["'=1+1", "u2"]
    assert not any(row["reference"].startswith(("=", "@")) for row in rows)
    assert cli(*arguments).status != 0
    assert cli(*arguments, "--overwrite").status == 0
