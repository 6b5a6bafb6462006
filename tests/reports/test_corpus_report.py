"""The corpus report, in Chromium."""

import json
import math
import re
from itertools import combinations

import pytest
from reports.report_inputs import MARKUP, list_texts, make_tone

from fewhours import reports
from fewhours.audio import encode_audio
from fewhours.corpus import inspect, read_corpus
from fewhours.corpus.checks import collect_findings
from fewhours.corpus.findings import FINDING_TYPES, Finding
from fewhours.corpus.stats import StatsInput, compute_corpus_stats
from fewhours.text import Normalizer


@pytest.fixture
def write_check_report(tmp_path):
    def write_report():
        texts = ["ބަސް ދިވެހި", "Covid ބަސް 25 ދިވެހި", "ދިވެހި 25", "25 ރާއްޖެ", MARKUP]
        for index in range(4):
            (tmp_path / f"{index}.wav").write_bytes(encode_audio(make_tone(220 + index)))
        rows = [{"audio": f"{index}.wav", "text": text} for index, text in enumerate(texts)]
        (tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
        normalizer = Normalizer.for_language("dv")
        clips = inspect(read_corpus(tmp_path / "clips.jsonl"), normalizer)
        inputs = [StatsInput(MARKUP, "dv", [clip.text for clip in clips], clips)]
        reports.write_corpus_report(
            tmp_path / "corpus.html",
            compute_corpus_stats(inputs),
            title="dv",
            clips=clips,
            findings=collect_findings(clips, normalizer),
            mismatches=[(clips[0], 1.5)],
        )
        return tmp_path / "corpus.html"

    return write_report


def test_check_lists_and_marks_every_occurrence_after_summary(load_page, write_check_report):
    page = load_page(write_check_report(), width=390, color_scheme="dark")
    assert list_texts(page, "h2")[:4] == [
        "Read this first",
        "The corpus has 1 error to correct",
        "What to correct",
        "Findings",
    ]
    assert "4 seconds of speech" in page.locator(".summary").inner_text()
    assert "--audio-dir" in list_texts(page, "code")
    rows = page.locator(".filterable tr", has=page.locator("mark", has_text="25"))
    assert [text[-1] for text in rows.locator(".location").all_inner_texts()] == ["2", "3", "4"]
    assert rows.first.locator(".transcript").get_attribute("dir") == "rtl"
    assert rows.first.locator(".transcript").bounding_box()["width"] > 320
    assert (
        page.locator(".filterable tr", has_text="Missing audio").locator(".transcript").inner_text() == MARKUP
    )
    assert page.locator("tr", has_text="1.50").locator(".play-button").count() == 1


def test_truncated_findings_table_is_followed_by_all_locations(load_page, write_check_report, monkeypatch):
    monkeypatch.setattr("fewhours.reports.corpus.MAX_ROWS", 1)
    page = load_page(write_check_report())
    page.locator("summary").click()
    text = page.locator("details").inner_text()
    assert all(f"clips.jsonl:{line_number}" in text for line_number in (2, 3, 4, 5))


def test_remedies_name_existing_options(cli, load_page, tmp_path):
    findings = [Finding(finding_type, "message", locations=["a.tsv:1"]) for finding_type in FINDING_TYPES]
    reports.write_corpus_report(tmp_path / "corpus.html", [], title="all types", findings=findings)
    page = load_page(tmp_path / "corpus.html")
    remedies, options = page.locator("main").inner_text(), list_texts(page, ".message code")
    help_text = cli("corpus", "check", "--help").out
    assert "`" not in remedies and options and all(option in help_text for option in options)


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_eight_inputs_have_distinct_names_and_colors(load_page, tmp_path, color_scheme):
    names = [f"transcripts-of-the-dry-season-field-trip-{index}.txt" for index in range(8)]
    inputs = [
        StatsInput(str(tmp_path / name), "und", ["a b c"] * (index + 1)) for index, name in enumerate(names)
    ]
    stats = compute_corpus_stats(inputs)
    reports.write_corpus_report(tmp_path / "stats.html", stats, title="texts")
    page = load_page(tmp_path / "stats.html", 390, color_scheme)
    assert list_texts(page, ".name") == list_texts(page, ".legend bdi") == names
    assert page.locator(".name").evaluate_all(
        "cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)"
    )
    styles = page.locator(".plot .series").evaluate_all(
        "lines => lines.map(line => getComputedStyle(line).color)"
    )
    colors = [list(map(int, re.findall(r"\d+", style))) for style in styles]
    assert len(colors) == 8 and min(math.dist(*pair) for pair in combinations(colors, 2)) > 60
