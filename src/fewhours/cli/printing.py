"""Printing tables, scores and error analyses."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from fewhours.messages import format_count, remove_control_characters

if TYPE_CHECKING:
    from fewhours.scoring import Analysis, Comparison, Score

MAX_PRINTED_ROWS = 8


def _measure_width(text: str) -> int:
    """Return the width in terminal cells: 0 for a nonspacing character, and 2 for a wide one."""
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print numeric columns right-aligned, floats with two decimals, and None as a dash.

    Terminals differ in the width of Indic conjuncts and reorder right-to-left runs, so users' text belongs in
    the last column, where it cannot misalign another.
    """
    row_list = list(rows)
    lines = [list(map(_format_cell, row)) for row in (header, *row_list)]
    widths = [max(map(_measure_width, column)) for column in zip(*lines, strict=True)]
    numeric_columns = {
        index for row in row_list for index, value in enumerate(row) if isinstance(value, int | float)
    }
    for line in lines:
        cells = []
        for index, cell in enumerate(line):
            padding = " " * (widths[index] - _measure_width(cell))
            cells.append(padding + cell if index in numeric_columns else cell + padding)
        print("  ".join(cells).rstrip())


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else remove_control_characters(str(value))


def _format_interval(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}"


def print_scores(scores: Mapping[str, Score]) -> None:
    """Print one row per system. All of `scores` must be on the same references."""
    first_score = next(iter(scores.values()))
    has_interval = first_score.utterances > 1
    print_table(
        ("WER", "95% interval", "CER", "95% interval", "sub", "del", "ins", ""),
        (
            (
                score.wer,
                _format_interval(score.wer_interval) if has_interval else None,
                score.cer,
                _format_interval(score.cer_interval) if has_interval else None,
                score.substitutions,
                score.deletions,
                score.insertions,
                name,
            )
            for name, score in scores.items()
        ),
    )
    size = f"{format_count(first_score.words, 'word')} in {format_count(first_score.utterances, 'utterance')}"
    interval_note = (
        f"; intervals resample {first_score.interval_over}" if has_interval else ", which gives no interval"
    )
    print(f"WER and CER are errors per 100 words and characters. {size}{interval_note}.")


def print_comparison(comparison: Comparison, first_name: str, second_name: str) -> None:
    print(remove_control_characters(f"{second_name} against {first_name}:"))
    for metric, difference in (("WER", comparison.wer_difference), ("CER", comparison.cer_difference)):
        print(
            f"  {metric} {difference.points:+.2f} ({_format_interval(difference.interval)}), "
            f"p = {difference.p_value:.2g}: {difference.verdict}"
        )


def print_analysis(analysis: Analysis) -> None:
    if analysis.known and analysis.unknown:
        print("\nKnown (in-vocabulary) and unknown (OOV) words, in points of WER")
        print_table(
            ("", "words", "WER", "substituted", "deleted", "inserted"),
            (
                (row.name, row.words, row.wer, row.substitutions, row.deletions, row.insertions)
                for row in (analysis.known, analysis.unknown)
            ),
        )
    print(f"\nWord boundary errors account for {analysis.boundary_wer:.2f} points of WER.")
    for title, confusions in (
        ("boundary error", analysis.moved_boundaries),
        ("word confusion", analysis.word_confusions),
        ("character confusion", analysis.letter_confusions),
    ):
        if confusions:
            print()
            # Between two right-to-left texts, an arrow would be displayed in the wrong direction.
            rows = [
                (confusion.count, "ref {}  hyp {}".format(*confusion.format_texts()))
                for confusion in confusions[:MAX_PRINTED_ROWS]
            ]
            print_table(("count", title), rows)
    print()
    print_table(
        ("words", "error %", "word length"),
        ((row.words, row.error_rate, row.name) for row in analysis.by_word_length),
    )
    for title, groups in analysis.get_groupings().items():
        print()
        if title == "speaker" and len(groups) > MAX_PRINTED_ROWS:
            title += f" (top {MAX_PRINTED_ROWS} of {len(groups):,} by word count)"
            groups = groups[:MAX_PRINTED_ROWS]
        print_table(
            ("words", "WER", "CER", title), ((row.words, row.wer, row.cer, row.name) for row in groups)
        )
