"""The search report, in Chromium."""

import pytest
from playwright.sync_api import expect
from reports.report_inputs import MARKUP, list_texts, make_tone

from fewhours.audio import encode_audio
from fewhours.keyword_search.hits import Hit
from fewhours.reports.search import SearchScope, write_search_report


@pytest.fixture
def recording(tmp_path):
    (path := tmp_path / "talk.wav").write_bytes(encode_audio(make_tone(duration_seconds=4)))
    return path


@pytest.fixture
def open_search(load_page, tmp_path):
    def open_report(scope, hits, width=1200):
        write_search_report(tmp_path / "hits.html", scope, hits)
        return load_page(tmp_path / "hits.html", width)

    return open_report


def test_warnings_precede_summary_with_counts_by_query(open_search, recording):
    word_counts = {recording: 1200, recording.with_name("silent.wav"): 0}
    hits = [Hit("kai", recording, 3725.04, 3726, 0.9, MARKUP), Hit("kai", recording, 59.97, 61, 0.2, "kay")]
    page = open_search(SearchScope(["kai", MARKUP], 0.1, word_counts, ["broken.wav: no audio"]), hits)
    assert page.locator("main > section").first.get_attribute("class") == "card warnings"
    assert [text.split()[-1] for text in list_texts(page, ".warnings li")] == ["audio", "silent.wav."]
    assert list_texts(page, ".summary h2") == ["1 likely hit, and 1 doubtful"]
    assert "2 recordings, with about 1,200 words" in page.inner_text(".summary")
    assert list_texts(page, ".queries td") == ["kai", "1", "1", "1", MARKUP, "0", "0", "0"]
    assert list_texts(page, ".filterable td.number") == ["1:02:05.0", "0.90", "0:01:00.0", "0.20"]
    assert list_texts(page, ".location") == ["talk.wav"] * 2


def test_search_without_hits_has_no_table(open_search, recording):
    page = open_search(SearchScope(["kai"], 0.1, {recording: 5}), [])
    assert (list_texts(page, "h2"), page.locator("table").count()) == (["Nothing was found"], 0)


def test_best_hit_of_each_query_is_playable(open_search, recording, monkeypatch):
    monkeypatch.setattr("fewhours.reports.search.MAX_ROWS", 2)
    scores = [("kai", 0.9), ("kai", 0.8), ("muk", 0.3)]
    hits = [Hit(query, recording, 0.5, 3, score, query) for query, score in scores]
    page = open_search(SearchScope(["kai", "muk"], 0.1, {recording: 3}), hits)
    assert list_texts(page, "tr:has(.play-button) .query") == ["kai", "muk"]
    page.locator(".play-button").last.click()
    expect(page.locator(".play-button").last).to_have_attribute("aria-pressed", "true")


def test_right_to_left_transcript_fills_narrow_viewport(open_search, recording):
    hits = [Hit("ބަސް", recording, 1, 2, 0.9, "covid ބަސް ދިވެހި ރާއްޖެ")]
    cell = open_search(SearchScope(["ބަސް"], 0.1, {recording: 4}), hits, 390).locator(".transcript")
    assert cell.evaluate("cell => getComputedStyle(cell).direction") == "rtl"
    assert cell.bounding_box()["width"] > 300
