"""A study's report in Chromium, its tables, and the format of its results."""

import csv
import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from reports.report_inputs import MARKUP, list_texts

from fewhours import reports
from fewhours.errors import UserError
from fewhours.scoring.comparison import Difference
from fewhours.scoring.experiments import (
    ArmErrorRate,
    ArmResult,
    CorpusProvenance,
    StudyProvenance,
    StudyResults,
)

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
BASELINE_RATE = ArmErrorRate(30.0, 1.0, [29.0, 31.0], None)
BETTER_RATE = ArmErrorRate(20.0, 0.5, [19.5, 20.5], Difference(-10.0, (-12.0, -8.0), 0.0002, True))
UNCERTAIN_RATE = replace(BETTER_RATE, difference=Difference(-10.0, (-21.0, 1.0), 0.25, False))
RESULTS = StudyResults(
    title="R&D | 100% \\input{x}",
    arms={"base": "encoder: dv 1 h", "joint_2": MARKUP},
    rows=[
        ArmResult("base", "dv", "with LM", [0, 1], 2000, None, BASELINE_RATE, BASELINE_RATE),
        ArmResult("joint_2", "dv", "with LM", [0, 1], 2000, "base", BETTER_RATE, UNCERTAIN_RATE),
    ],
    failures={"other, seed 0": MARKUP},
    notes=[MARKUP],
    provenance=StudyProvenance(
        study_file=MARKUP,
        overrides={"training.epochs": 7},
        versions={"torch": "9.8.7"},
        settings={"base": {"training.epochs": 7}},
        model_ids={"base": "c0ffee"},
        corpora={"dv": CorpusProvenance("dv", "ab" * 32, {"test": 200}, {"test": 900.0})},
    ),
)


def test_report_has_summary_corrected_p_values_and_collapsed_provenance(load_page, tmp_path):
    reports.write_study_report(tmp_path / "results.html", RESULTS)
    page = load_page(tmp_path / "results.html", width=390, color_scheme="dark")
    assert "other, seed 0 failed" in list_texts(page, "main > .warnings:first-child li")[0]
    assert "1 of 2 comparisons" in page.locator(".summary h2").inner_text()
    assert "2,000 words in 15 minutes" in page.locator(".summary").inner_text()
    assert list_texts(page, ".comparison li") == [
        "“joint_2” is better than “base”, by 10.0 errors per 100 words."
    ]
    assert "Holm-corrected" in page.locator(".difference.significant").inner_text()
    assert page.locator("pre").is_hidden()
    page.locator("summary").click()
    provenance = page.locator("details").inner_text()
    assert all(text in provenance for text in ("9.8.7", "ab" * 32, "c0ffee", "training.epochs", MARKUP))


def test_markdown_table(tmp_path):
    reports.write_study_markdown(tmp_path / "results.md", RESULTS)
    lines = (tmp_path / "results.md").read_text("utf-8").splitlines()
    assert lines[0] == r"# R\&D \| 100% \\input{x}"
    assert lines[4].count("p (Holm)") == 2
    assert lines[7] == (
        r"| joint\_2 | base | 2 | 20.0 ± 0.5 | −10.0 (−12.0, −8.0) | \<0.001† "
        "| 20.0 ± 0.5 | −10.0 (−21.0, +1.0) | 0.250 |"
    )
    assert "other, seed 0" in lines[-1]


def test_latex_table(tmp_path):
    reports.write_study_latex(tmp_path / "results.tex", RESULTS)
    text = (tmp_path / "results.tex").read_text("ascii")
    assert r"\caption{R\&D \textbar{} 100\% \textbackslash{}input\{x\}: dv" in text
    assert r"joint\_2 & base & 2 & 20.0 $\pm$ 0.5 & $-$10.0 ($-$12.0, $-$8.0) & $<$0.001$^\dagger$ & " in text
    assert "p (Holm)" in text and text.count("{") == text.count("}")


def test_csv_table_names_correction(tmp_path):
    reports.write_study_table(tmp_path / "results.csv", RESULTS)
    _, row = csv.DictReader((tmp_path / "results.csv").read_text("utf-8-sig").splitlines())
    assert (row["wer_p"], row["p_value_correction"]) == ("0.0002", "holm")


def test_results_round_trip_through_json(tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(asdict(RESULTS)))
    assert StudyResults.load(tmp_path / "results.json") == RESULTS


@pytest.mark.parametrize("name", ["v1/study/results/results.json", "v2/study-results.json"])
def test_stored_results_load_completely_and_render(load_page, tmp_path, name):
    path = STORED_DIRECTORY / name
    results = StudyResults.load(path)
    assert json.loads(path.read_text("utf-8")).items() <= json.loads(json.dumps(asdict(results))).items()
    reports.write_study_report(tmp_path / "results.html", results)
    page = load_page(tmp_path / "results.html")
    assert page.locator(".summary h2").inner_text() == "No difference between the arms is established"
    assert "one seed" in page.locator(".warnings").inner_text()


@pytest.mark.parametrize(
    ("content", "expected_code"),
    [
        ('{"version": 3}', "newer_format_version"),
        ('{"version": 2}', "invalid_study_results"),
        ("[]", "invalid_study_results"),
    ],
)
def test_load_rejects_unsupported_content(tmp_path, content, expected_code):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(UserError) as error:
        StudyResults.load(tmp_path / "results.json")
    assert error.value.code == expected_code
