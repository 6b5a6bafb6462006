"""Paired significance tests of two systems on the same references."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fewhours.errors import UserError
from fewhours.scoring.analysis import Analysis
from fewhours.scoring.pairs import Column, NormalizerSettings, pair_systems
from fewhours.scoring.rates import ErrorCounts, compute_percentage, count_errors
from fewhours.scoring.resampling import ConfidenceInterval, CountSample
from fewhours.text import Normalizer

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Difference:
    """The second system's rate minus the first's, with its paired 95% interval and two-sided p-value."""

    points: float
    interval: ConfidenceInterval
    p_value: float
    significant: bool

    @property
    def verdict(self) -> str:
        if not self.significant:
            return "within chance"
        return "significantly better" if self.points < 0 else "significantly worse"


@dataclass(frozen=True)
class Comparison:
    wer_difference: Difference
    cer_difference: Difference

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    references: Column[str],
    first: Column[str],
    second: Column[str],
    lang: str = "und",
    *,
    normalizer: Normalizer | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    speakers: Column[str | None] | None = None,
    languages: Column[str | None] | None = None,
) -> Comparison:
    """Test the difference between the hypotheses `first` and `second`, normalized as in `score`."""
    settings = NormalizerSettings(lang, normalizer, letters, keep_case)
    first_pairs, second_pairs = pair_systems(references, [first, second], settings, languages, speakers)
    return compare_counts(count_errors(first_pairs), count_errors(second_pairs), first_pairs.speakers)


def compare_analyses(first: Analysis, second: Analysis) -> Comparison:
    """Test the difference between two systems that are already analyzed."""
    if not first.has_same_references(second):
        raise UserError(
            "`first` and `second` were scored on different references, so a paired test is impossible.",
            code="references_differ",
            parameter="second",
        )
    return compare_counts(first.counts, second.counts, [utterance.speaker for utterance in first.utterances])


def compare_counts(first: ErrorCounts, second: ErrorCounts, speakers: Sequence[str | None]) -> Comparison:
    word_differences = np.subtract(second.word_errors, first.word_errors)
    character_differences = np.subtract(second.character_errors, first.character_errors)
    sample = CountSample.from_columns(
        [word_differences, first.word_counts, character_differences, first.character_counts], speakers
    )
    return Comparison(_compute_difference(sample, 0, 1), _compute_difference(sample, 2, 3))


def _compute_difference(sample: CountSample, error_column: int, length_column: int) -> Difference:
    totals, p_value = sample.counts.sum(axis=0), sample.compute_p_value(error_column)
    points = compute_percentage(int(totals[error_column]), int(totals[length_column]))
    [interval] = sample.compute_intervals((error_column, length_column))
    return Difference(points, interval, p_value, p_value < SIGNIFICANCE_LEVEL)
