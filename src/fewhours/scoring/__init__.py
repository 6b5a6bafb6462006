"""Error rates with confidence intervals, paired significance tests, and error analysis."""

from fewhours.scoring.analysis import Analysis, analyse
from fewhours.scoring.comparison import Comparison, compare, compare_analyses
from fewhours.scoring.rates import Score, compute_error_rates, score

__all__ = [
    "Analysis",
    "Comparison",
    "Score",
    "analyse",
    "compare",
    "compare_analyses",
    "compute_error_rates",
    "score",
]
