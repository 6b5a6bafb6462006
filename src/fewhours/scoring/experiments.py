"""Statistics of a study, whose results vary with both the test sample and the training seed.

The field names of these classes are keys of a study's `results.json`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.scoring.comparison import SIGNIFICANCE_LEVEL, Difference
from fewhours.scoring.rates import ErrorCounts, compute_percentage
from fewhours.scoring.resampling import PERMUTATION_COUNT, SEED, CountSample

FORMAT_VERSION = 2


@dataclass(frozen=True)
class ArmErrorRate:
    """One error rate of one arm, over its seeds."""

    mean: float
    spread: float | None
    """The standard deviation over the seeds; None for a single seed."""
    by_seed: list[float]
    difference: Difference | None
    """The difference from the baseline, on the seeds that both arms completed."""

    @property
    def verdict(self) -> str:
        if not self.difference:
            return ""
        if not self.difference.significant:
            return "no difference established"
        return "better" if self.difference.points < 0 else "worse"


@dataclass(frozen=True)
class ArmResult:
    """The result of one arm on one corpus with one decoding method."""

    arm: str
    corpus: str
    decoding: str
    seeds: list[int]
    words: int
    baseline: str | None
    wer: ArmErrorRate
    cer: ArmErrorRate


@dataclass(frozen=True)
class CorpusProvenance:
    language: str
    sha256: str
    """The hash of each split's audio and raw transcripts, and of the language model's extra text."""
    clip_counts: dict[str, int]
    duration_seconds: dict[str, float]
    """Both by split name, before an arm's `hours` applies."""


@dataclass(frozen=True)
class StudyProvenance:
    """The inputs that determine a study's results."""

    study_file: str
    """The text of the study file."""
    overrides: dict[str, Any]
    versions: dict[str, str]
    """Of Python and the packages that computed the results. A run's `training.json` has its own."""
    settings: dict[str, dict[str, Any]]
    """Each arm's complete recipe, with dotted keys, for the first seed."""
    model_ids: dict[str, str]
    """The commit hash of each arm's starting model, or the hash of its local files."""
    corpora: dict[str, CorpusProvenance]


@dataclass(frozen=True)
class StudyResults:
    title: str
    arms: dict[str, str]
    """A description of each arm's encoder and training stages."""
    rows: list[ArmResult]
    failures: dict[str, str]
    notes: list[str]
    version: int = FORMAT_VERSION
    runtime: str = ""
    """The inference runtime that produced the hypotheses."""
    revisions: dict[str, str | None] = field(default_factory=dict)
    """The commit hash of each pretrained model; None for a local one."""
    p_value_correction: str = "holm"
    provenance: StudyProvenance | None = None
    """None in version 1."""

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a study's `results.json` of any format version."""
        from pydantic import TypeAdapter, ValidationError  # Slow to import, and only needed here.

        content = read_json(Path(path))
        if isinstance(content, dict) and "version" in content:
            check_format_version(content["version"], FORMAT_VERSION, path)
        try:
            return TypeAdapter(cls).validate_python(content)
        except ValidationError as error:
            raise UserError(
                "is not the results.json of a study. Check the path, or run the study again.",
                code="invalid_study_results",
                path=path,
            ) from error

    def group_rows(self) -> dict[str, list[ArmResult]]:
        """Return the rows, grouped by corpus and decoding method."""
        tables: dict[str, list[ArmResult]] = {}
        for row in self.rows:
            tables.setdefault(f"{row.corpus}, {row.decoding}", []).append(row)
        return tables


def compute_arm_result(
    arm: str,
    corpus: str,
    decoding: str,
    counts: Mapping[int, ErrorCounts],
    baseline: str | None,
    baseline_counts: Mapping[int, ErrorCounts],
    speakers: Sequence[str | None],
) -> ArmResult:
    """Return the arm's result. `counts` and `baseline_counts` are keyed by seed."""

    def compute_rate(error_field: str, lengths: list[int]) -> ArmErrorRate:
        errors = {seed: getattr(seed_counts, error_field) for seed, seed_counts in counts.items()}
        rates = [compute_percentage(sum(seed_errors), sum(lengths)) for seed_errors in errors.values()]
        error_differences = [
            np.subtract(errors[seed], getattr(baseline_counts[seed], error_field))
            for seed in counts
            if seed in baseline_counts
        ]
        difference = (
            compute_seed_difference(error_differences, lengths, speakers) if error_differences else None
        )
        return ArmErrorRate(fmean(rates), stdev(rates) if len(rates) > 1 else None, rates, difference)

    first_counts = next(iter(counts.values()))
    wer = compute_rate("word_errors", first_counts.word_counts)
    cer = compute_rate("character_errors", first_counts.character_counts)
    return ArmResult(arm, corpus, decoding, list(counts), sum(first_counts.word_counts), baseline, wer, cer)


def compute_seed_difference(
    error_differences: Sequence[NDArray[np.int64]], lengths: Sequence[int], speakers: Sequence[str | None]
) -> Difference:
    """Test `error_differences`, which holds for each seed each utterance's errors minus the baseline's.

    The mean over the seeds is resampled over speakers or utterances. That omits a seed effect common to all
    utterances, so the between-seed variance in excess of the residual variance is added to each resample.
    """
    seed_count = len(error_differences)
    sample = CountSample.from_columns(
        [np.mean(error_differences, axis=0), lengths, *error_differences], speakers
    )
    seed_noise = None
    if seed_count > 1:
        unit_lengths, unit_differences = sample.counts[:, 1], sample.counts[:, 2:]
        totals = unit_differences.sum(axis=0)
        residuals = unit_differences - np.outer(unit_lengths / unit_lengths.sum(), totals)
        excess_variance = max(totals.var(ddof=1) - residuals.var(axis=1, ddof=1).sum(), 0) / seed_count
        t_samples = np.random.default_rng(SEED + 1).standard_t(seed_count - 1, PERMUTATION_COUNT)
        seed_noise = np.sqrt(excess_variance) * t_samples
    total_difference, total_length = sample.counts[:, :2].sum(axis=0)
    p_value = sample.compute_p_value(0, seed_noise)
    [interval] = sample.compute_intervals((0, 1), noise=seed_noise)
    points = float(100 * total_difference / total_length)
    return Difference(points, interval, p_value, p_value < SIGNIFICANCE_LEVEL)


def apply_holm_correction(rows: Sequence[ArmResult]) -> list[ArmResult]:
    """Return `rows` with p-values adjusted for multiple comparisons by Holm's method."""
    wers, cers = _adjust_p_values([row.wer for row in rows]), _adjust_p_values([row.cer for row in rows])
    return [replace(row, wer=wer, cer=cer) for row, wer, cer in zip(rows, wers, cers, strict=True)]


def _adjust_p_values(rates: list[ArmErrorRate]) -> list[ArmErrorRate]:
    differences = {index: rate.difference for index, rate in enumerate(rates) if rate.difference}
    p_value = 0.0
    for rank, (index, difference) in enumerate(sorted(differences.items(), key=lambda item: item[1].p_value)):
        p_value = min(max(p_value, difference.p_value * (len(differences) - rank)), 1.0)
        adjusted_difference = replace(difference, p_value=p_value, significant=p_value < SIGNIFICANCE_LEVEL)
        rates[index] = replace(rates[index], difference=adjusted_difference)
    return rates
