"""Bootstrap confidence intervals of pooled rates, and the paired permutation test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

ConfidenceInterval = tuple[float, float]
ResamplingUnit = Literal["speakers", "utterances"]

RESAMPLE_COUNT = 2000
PERMUTATION_COUNT = 10_000
MIN_SPEAKERS = 10
MAX_BLOCKS = 1000
SEED = 0


@dataclass(frozen=True)
class CountSample:
    """A matrix with one row per independent sampling unit and one column per count."""

    counts: NDArray[np.float64]
    unit: ResamplingUnit

    @classmethod
    def from_columns(cls, columns: Sequence[Sequence[int] | NDArray], speakers: Sequence[str | None]) -> Self:
        """Sum per-utterance `columns` by speaker, given enough speakers, because their errors correlate."""
        counts = np.column_stack(columns).astype(np.float64)
        unit: ResamplingUnit = "speakers" if len(set(speakers) - {None}) >= MIN_SPEAKERS else "utterances"
        if unit == "speakers":
            indices: dict[str | None, int] = {}
            counts = _sum_by_group(
                np.array([indices.setdefault(name, len(indices)) for name in speakers]), counts
            )
        # Sorting makes the result independent of the input order.
        counts = counts[np.lexsort(counts.T)]
        if len(counts) > MAX_BLOCKS:
            # Sums over random blocks of equal size are also independent, and cheaper to resample.
            block_size = -(-len(counts) // MAX_BLOCKS)
            counts = _sum_by_group(np.random.default_rng(SEED).permutation(len(counts)) // block_size, counts)
        return cls(counts, unit)

    def compute_intervals(
        self, *ratios: tuple[int, int], noise: NDArray[np.float64] | None = None
    ) -> list[ConfidenceInterval]:
        """Return the 95% bootstrap interval, in percent, of each (numerator, denominator) pair of columns.

        `noise` holds `PERMUTATION_COUNT` samples of numerator variation that the bootstrap does not capture.
        """
        unit_count = len(self.counts)
        resamples = np.random.default_rng(SEED).integers(
            unit_count, size=(RESAMPLE_COUNT, unit_count), dtype=np.uint16
        )
        weights = np.array([np.bincount(row, minlength=unit_count) for row in resamples], dtype=np.float32)
        resampled_totals, totals = (
            np.einsum("ru,cu->cr", weights, self.counts.T.copy()),
            self.counts.sum(axis=0),
        )
        intervals = []
        for numerator, denominator in ratios:
            rate = totals[numerator] / totals[denominator]
            resampled_rates = resampled_totals[numerator] / np.maximum(resampled_totals[denominator], 1)
            deviations = _compute_small_sample_factor(unit_count) * (resampled_rates - rate)
            if noise is not None:
                deviations += noise[:RESAMPLE_COUNT] / totals[denominator]
            tail_count = RESAMPLE_COUNT // 40
            low, high = 100 * (rate + np.sort(deviations)[[tail_count, -tail_count - 1]])
            intervals.append((float(low), float(high)))
        return intervals

    def compute_p_value(self, column: int, noise: NDArray[np.float64] | None = None) -> float:
        """Return the two-sided p-value of a sign-flip permutation test that `column` has mean zero.

        Unlike the bootstrap, this test controls the false-positive rate for any number of units.
        """
        differences = self.counts[:, column]
        flips = np.random.default_rng(SEED).integers(
            2, size=(PERMUTATION_COUNT, len(differences)), dtype=np.int8
        )
        totals = np.einsum("ru,u->r", 2 * flips - 1, differences) + (0 if noise is None else noise)
        return float((np.sum(np.abs(totals) >= abs(differences.sum())) + 1) / (len(totals) + 1))


def _sum_by_group(group_indices: NDArray[np.int64], counts: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([np.bincount(group_indices, weights=column) for column in counts.T])


def _compute_small_sample_factor(unit_count: int) -> float:
    """Return the factor that widens a percentile interval: Student's t over z, times Bessel's correction."""
    z, degrees = 1.96, max(unit_count - 1, 1)
    t_over_z = 1 + (z**2 + 1) / (4 * degrees) + (5 * z**4 + 16 * z**2 + 3) / (96 * degrees**2)
    return t_over_z * (unit_count / degrees) ** 0.5
