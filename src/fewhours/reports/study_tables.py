"""A study's results as CSV, and as Markdown and LaTeX tables for a paper."""

import re
from collections.abc import Sequence
from pathlib import Path

from fewhours.fileio.tables import write_table
from fewhours.fileio.writing import write_text
from fewhours.scoring.comparison import SIGNIFICANCE_LEVEL
from fewhours.scoring.experiments import ArmErrorRate, ArmResult, StudyResults

_RATE_SUFFIXES = ("", "_spread", "_difference", "_difference_low", "_difference_high", "_p", "_verdict")
_HEADER = (
    "Arm",
    "Baseline",
    "Seeds",
    *(name for rate in ("WER", "CER") for name in (f"{rate} (%)", "Δ (95% CI)", "p (Holm)")),
)
_LEGEND = (
    "Rates are the mean ± standard deviation over seeds. Δ is the difference from the baseline in percentage "
    "points, with its uncorrected 95% confidence interval. P-values are Holm-corrected; "
    f"† marks p < {SIGNIFICANCE_LEVEL}."
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "±": r"$\pm$", "Δ": r"$\Delta$", "†": r"$^\dagger$", "−": "$-$", "–": "--"}
)


def write_study_table(path: Path, results: StudyResults) -> None:
    """Write one CSV row per arm, corpus and decoding method."""
    rate_names = [rate + suffix for rate in ("wer", "cer") for suffix in _RATE_SUFFIXES]
    header = ["arm", "corpus", "decoding", "seeds", "words", "baseline", *rate_names, "p_value_correction"]
    rows = (
        (
            *(row.arm, row.corpus, row.decoding, len(row.seeds), row.words, row.baseline),
            *_list_rate_values(row.wer),
            *_list_rate_values(row.cer),
            results.p_value_correction,
        )
        for row in results.rows
    )
    write_table(Path(path), header, rows)


def write_study_markdown(path: Path, results: StudyResults) -> None:
    """Write one Markdown table per corpus and decoding method."""

    def escape_text(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#$~]", r"\\\g<0>", " ".join(text.split()))

    def format_row(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escape_text, cells))} |"

    lines = [f"# {escape_text(results.title)}", ""]
    for name, rows in results.group_rows().items():
        lines += [f"## {escape_text(_format_title(name, rows))}", "", format_row(_HEADER)]
        lines.append("|---|---|" + "--:|" * (len(_HEADER) - 2))
        lines += [*(format_row(_format_cells(row)) for row in rows), ""]
    write_text(Path(path), "\n".join([*lines, escape_text(_format_legend(results)), ""]))


def write_study_latex(path: Path, results: StudyResults) -> None:
    """Write one LaTeX table environment per corpus and decoding method."""

    def escape_text(text: str) -> str:
        return " ".join(text.split()).translate(_LATEX_ESCAPES)

    def format_row(cells: Sequence[str]) -> str:
        return " & ".join(map(escape_text, cells)) + r" \\"

    lines = [r"% Requires \usepackage{booktabs,graphicx}."]
    for name, rows in results.group_rows().items():
        caption = f"{results.title}: {_format_title(name, rows)}. {_format_legend(results)}"
        lines += [
            r"\begin{table*}",
            rf"\caption{{{escape_text(caption)}}}",
            r"\resizebox{\textwidth}{!}{%",
            rf"\begin{{tabular}}{{ll{'r' * (len(_HEADER) - 2)}}}",
            r"\toprule",
            format_row(_HEADER),
            r"\midrule",
            *(format_row(_format_cells(row)) for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
            "",
        ]
    write_text(Path(path), "\n".join(lines))


def _list_rate_values(rate: ArmErrorRate) -> list[object]:
    difference = rate.difference
    statistics = (difference.points, *difference.interval, difference.p_value) if difference else [None] * 4
    values = [rate.mean, rate.spread, *statistics]
    return [*(None if value is None else round(value, 4) for value in values), rate.verdict]


def _format_title(name: str, rows: Sequence[ArmResult]) -> str:
    return f"{name} ({rows[0].words:,} test words)"


def _format_legend(results: StudyResults) -> str:
    return _LEGEND + (
        f" Failed runs are excluded: {'; '.join(results.failures)}." if results.failures else ""
    )


def _format_cells(row: ArmResult) -> list[str]:
    return [row.arm, row.baseline or "–", str(len(row.seeds)), *_format_rate(row.wer), *_format_rate(row.cer)]


def _format_rate(rate: ArmErrorRate) -> tuple[str, str, str]:
    mean = f"{rate.mean:.1f}" + ("" if rate.spread is None else f" ± {rate.spread:.1f}")
    if not (difference := rate.difference):
        return mean, "–", "–"
    low, high = difference.interval
    points = f"{difference.points:+.1f} ({low:+.1f}, {high:+.1f})".replace("-", "−")
    p_value = "<0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}"
    return mean, points, p_value + "†" * difference.significant
