import numpy as np
import pytest

from fewhours.scoring.comparison import Difference
from fewhours.scoring.experiments import (
    ArmErrorRate,
    ArmResult,
    apply_holm_correction,
    compute_seed_difference,
)


def simulate_comparison(rng, speaker_count, seed_deviation, improvement=0.0):
    """Compare two arms of three seeds each, with random speaker and seed effects."""
    word_counts, speaker_ids = rng.integers(3, 15, 120), rng.integers(speaker_count or 120, size=120)
    base_rates = 0.35 + rng.normal(0, 0.05, 120)

    def sample_errors(offset):
        rates = base_rates + offset + rng.normal(0, 0.02, 120)[speaker_ids]
        return np.array([rng.binomial(word_counts, rates + rng.normal(0, seed_deviation)) for _ in range(3)])

    speakers = list(map(str, speaker_ids)) if speaker_count else [None] * 120
    return compute_seed_difference(
        list(sample_errors(-improvement) - sample_errors(0)), word_counts, speakers
    )


@pytest.mark.parametrize(("speaker_count", "seed_deviation"), [(0, 0), (15, 0), (0, 0.03), (15, 0.015)])
def test_false_positive_rate_is_near_significance_level(speaker_count, seed_deviation):
    rng = np.random.default_rng(0)
    differences = [simulate_comparison(rng, speaker_count, seed_deviation) for _ in range(300)]
    assert 5 <= sum(difference.significant for difference in differences) <= 25


def test_large_improvement_is_significant_and_inside_its_interval():
    difference = simulate_comparison(np.random.default_rng(0), 15, 0.002, improvement=0.1)
    assert difference.significant and difference.interval[0] < -10 < difference.interval[1] < 0


def test_p_values_are_adjusted_by_holm_method():
    def make_row(p_value):
        rate = ArmErrorRate(10.0, None, [10.0], p_value and Difference(-1.0, (-2.0, 0.0), p_value, True))
        return ArmResult("arm", "corpus", "decoding", [0], 100, "baseline", rate, rate)

    rows = apply_holm_correction([make_row(p_value) for p_value in (None, 0.04, 0.01, 0.03)])
    assert [row.wer.difference.p_value for row in rows[1:]] == pytest.approx([0.06, 0.03, 0.06])
    not_significant = "no difference established"
    assert [row.wer.verdict for row in rows] == ["", not_significant, "better", not_significant]
