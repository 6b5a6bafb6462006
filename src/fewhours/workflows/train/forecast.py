"""The forecast of the test WER for twice the speech, from a power law: WER ~ duration ** -exponent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fewhours.workflows.train.summary import CurvePoint

# The Gaussian prior of the exponent. At its mean, twice the speech removes 14% of the errors.
PRIOR_EXPONENT, PRIOR_STD = 0.22, 0.09
# The measured exponent is too high: the curve flattens, and the subset's head has a shorter schedule.
EXPONENT_DECAY, EXTRAPOLATION_STD = 0.75, 0.08
# The variance of the difference between two similar models' error counts, per error.
PAIRED_VARIANCE_PER_ERROR = 0.8
# Above this WER, the subset's head has not learned to recognize words, so its point is not on the curve.
MAX_CURVE_WER = 90
Z_95 = 1.96


@dataclass(frozen=True)
class Forecast:
    speech_seconds: float
    """Twice the duration of train."""
    wer: float
    """On the same test clips, in percent."""
    interval: tuple[float, float]
    """The 95% interval, which covers the errors of sampling and of extrapolation."""
    is_measured: bool
    """False if the run was too short for a learning curve, so that only the prior was used."""

    def __str__(self) -> str:
        source = "the learning curve on dev" if self.is_measured else "a typical learning curve"
        return (
            f"Forecast for twice the speech ({self.speech_seconds / 60:.0f} min): WER {self.wer:.1f} "
            f"(95% interval {self.interval[0]:.1f} to {self.interval[1]:.1f}), from {source}."
        )


def forecast_wer(wer: float, word_count: int, speech_seconds: float, curve: Sequence[CurvePoint]) -> Forecast:
    """Extrapolate `wer`, that of a model trained on `speech_seconds`, on `word_count` test words."""
    exponent, variance = PRIOR_EXPONENT, PRIOR_STD**2
    if is_measured := _is_usable(curve):
        first, last = curve[0], curve[-1]
        log_ratio = math.log(last.speech_seconds / first.speech_seconds)
        measured_exponent = EXPONENT_DECAY * math.log(first.wer / last.wer) / log_ratio
        noise = EXTRAPOLATION_STD**2 + _estimate_log_variance(last.wer, last.word_count) / log_ratio**2
        weight = variance / (variance + noise)
        exponent, variance = (
            max(exponent + weight * (measured_exponent - exponent), 0),
            (1 - weight) * variance,
        )
    expected_wer = wer * 2**-exponent
    margin = Z_95 * math.sqrt(math.log(2) ** 2 * variance + _estimate_log_variance(wer, word_count))
    # With no error in n words, the 95% upper bound of the rate is 3 / n.
    upper_bound = min(max(expected_wer * math.exp(margin), 300 / max(word_count, 1)), max(wer, 100))
    interval = round(expected_wer * math.exp(-margin), 2), round(upper_bound, 2)
    return Forecast(round(2 * speech_seconds, 1), round(expected_wer, 2), interval, is_measured)


def _is_usable(curve: Sequence[CurvePoint]) -> bool:
    has_range = len(curve) > 1 and 0 < curve[0].speech_seconds < curve[-1].speech_seconds
    return has_range and all(0 < point.wer < MAX_CURVE_WER for point in curve)


def _estimate_log_variance(wer: float, word_count: int) -> float:
    """Return the sampling variance of the log ratio of two models' WERs on the same words."""
    return PAIRED_VARIANCE_PER_ERROR / max(wer / 100 * word_count, 1)
