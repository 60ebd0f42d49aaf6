import pytest

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.trend import fit_trend


def test_two_pools_are_fitted_exactly():
    trend = fit_trend({10: Counts(1010, 10), 40: Counts(1090, 90), 1: Counts(500, 0)})
    assert trend.odds_per_doubling(alpha=0.05).estimate == pytest.approx(3)
    assert trend.eps_at(20, alpha=0.05).estimate == pytest.approx(3 / 103)
    assert (trend.smallest, trend.largest) == (10, 40)


def test_the_fit_settles_on_a_steep_rise_between_close_pools():
    trend = fit_trend({10_000: Counts(10**6, 1), 10_001: Counts(10, 9)})
    assert trend.eps_at(10_000, alpha=0.05).estimate == pytest.approx(1e-6, rel=1e-3)


@pytest.mark.parametrize(
    "pools",
    [{}, {8: Counts(99, 9)}, {8: Counts(99, 0), 16: Counts(99, 0)}, {8: Counts(99, 0), 16: Counts(99, 9)}],
)
def test_no_slope_is_made_up(pools):
    assert fit_trend(pools) is None
