import pytest

from fewhours.workflows.train.forecast import PRIOR_EXPONENT, forecast_wer
from fewhours.workflows.train.summary import CurvePoint


def make_curve(subset_wer, wer, word_count=2000):
    return [CurvePoint(450, subset_wer, word_count), CurvePoint(1800, wer, word_count)]


@pytest.mark.parametrize("curve", [[], make_curve(100, 40), make_curve(10, 0)])
def test_forecast_without_usable_curve_is_the_prior(curve):
    forecast = forecast_wer(40, 2000, 1800, curve)
    assert forecast.wer == pytest.approx(40 * 2**-PRIOR_EXPONENT, abs=0.01)
    assert forecast.speech_seconds == 3600 and not forecast.is_measured


@pytest.mark.parametrize("exponent", [0.1, 0.2, 0.3, 0.4])
def test_interval_contains_power_law(exponent):
    forecast = forecast_wer(40, 2000, 1800, make_curve(40 * 4**exponent, 40))
    assert forecast.is_measured and forecast.interval[0] < 40 * 2**-exponent < forecast.interval[1]


def test_steeper_curve_lowers_forecast_which_never_exceeds_current_wer():
    wers = [forecast_wer(40, 2000, 1800, make_curve(subset_wer, 40)).wer for subset_wer in (10, 45, 70)]
    assert 40 >= wers[0] > wers[1] > wers[2]


def test_fewer_words_widen_interval():
    small, large = (
        forecast_wer(40, count, 1800, make_curve(55, 40, count)).interval for count in (100, 5000)
    )
    assert small[0] < large[0] < large[1] < small[1]


def test_zero_errors_leave_positive_upper_bound():
    assert forecast_wer(0, 100, 1800, []).interval == (0, 3)
