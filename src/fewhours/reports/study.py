"""The HTML report of a study."""

from pathlib import Path

from fewhours.messages import format_count
from fewhours.reports.page import write_page
from fewhours.reports.plots import Axis
from fewhours.reports.summary import MIN_RELIABLE_WORDS, classify_quality
from fewhours.scoring.experiments import ArmResult, StudyResults


def write_study_report(path: Path, results: StudyResults) -> None:
    tables = results.group_rows()
    # A corpus's first table has the default decoding method.
    default_tables: dict[str, list[ArmResult]] = {}
    for rows in tables.values():
        default_tables.setdefault(rows[0].corpus, rows)
    write_page(
        path,
        "study.html",
        title=results.title,
        warnings=_list_warnings(results),
        results=results,
        default_tables=default_tables,
        tables=[(name, rows, _compute_axis_limits(rows)) for name, rows in tables.items()],
        classify_quality=classify_quality,
    )


def _list_warnings(results: StudyResults) -> list[str]:
    warnings = [f"The run {run} failed and is excluded: {error}" for run, error in results.failures.items()]
    if any(len(row.seeds) == 1 and row.wer.difference for row in results.rows):
        warnings.append(
            "A comparison with one seed applies only to those two models: training again may reverse it."
        )
    return warnings + [
        f"The test of {corpus} has only {format_count(word_count, 'word')}, so its figures are uncertain."
        for corpus, word_count in {row.corpus: row.words for row in results.rows}.items()
        if word_count < MIN_RELIABLE_WORDS
    ]


def _compute_axis_limits(rows: list[ArmResult]) -> dict[str, float]:
    """Return the symmetric axis limit of the WER and CER difference plots."""
    limits = {}
    for name, rates in (("WER", [row.wer for row in rows]), ("CER", [row.cer for row in rows])):
        bounds = [abs(bound) for rate in rates if rate.difference for bound in rate.difference.interval]
        limits[name] = Axis.from_maximum(name, max(bounds, default=0), is_integer=False).ticks[-1]
    return limits
