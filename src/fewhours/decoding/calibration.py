"""The logistic regression from a word's features to the probability that it is correct."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NEWTON_STEP_COUNT = 500


class WordFeatures(NamedTuple):
    """The features of a word, or one coefficient per feature. The field names are serialized.

    Each feature except the intercept is near 0 for a typical word, which suits independent priors.
    """

    intercept: float
    posterior_log_odds: float
    is_in_vocabulary: float
    lm_log_prob_per_character: float
    boundary_probability: float
    log_length: float
    acoustic_log_prob: float


# Fitted on the dev sets of Kichwa and Malayalam together.
DEFAULT_WITH_LM = WordFeatures(-0.26, 0.89, 0.24, 0.63, -0.57, 0.09, 0.03)
DEFAULT_WITHOUT_LM = WordFeatures(1.88, 2.04, 0.0, 0.0, 0.1, 0.55, 0.37)
# The standard deviation of the Gaussian prior around the defaults. The intercept depends most on the model.
PRIOR_STD = WordFeatures(0.7, 0.2, 0.4, 0.4, 0.4, 0.3, 0.2)


def get_default_coefficients(has_lm: bool) -> WordFeatures:
    return DEFAULT_WITH_LM if has_lm else DEFAULT_WITHOUT_LM


def parse_coefficients(values: Mapping[str, float]) -> WordFeatures:
    coefficients = WordFeatures(**values)
    if not np.isfinite(coefficients).all():
        raise ValueError("a calibration coefficient is not finite")
    return coefficients


def compute_sigmoid(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -log_odds))


def fit_coefficients(
    features: NDArray[np.float64], is_correct: NDArray[np.bool_], prior_mean: WordFeatures
) -> WordFeatures:
    """Return the maximum a posteriori coefficients, which stay near `prior_mean` if there are few words."""
    mean, precision = np.array(prior_mean, np.float64), np.diag(np.array(PRIOR_STD) ** -2.0)
    # This upper bound of the Hessian makes every step an improvement, even if all words are correct.
    inverse_hessian = np.linalg.inv(features.T @ features / 4 + precision)
    coefficients = mean.copy()
    for _ in range(NEWTON_STEP_COUNT):
        residuals = compute_sigmoid(features @ coefficients) - is_correct
        coefficients -= inverse_hessian @ (features.T @ residuals + precision @ (coefficients - mean))
    return WordFeatures(*coefficients.round(4).tolist())
