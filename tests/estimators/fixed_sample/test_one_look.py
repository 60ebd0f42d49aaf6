import math

import numpy as np
import pytest

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.fixed_sample.intervals import newcombe, tango, wilson, z_score
from pickwatch.estimators.fixed_sample.ppi import prediction_powered


def ends(interval):
    return interval.lo, interval.hi


def test_wilson_and_newcombe_match_statsmodels():
    assert ends(wilson(Counts(263, 81), alpha=0.05)) == pytest.approx(
        (0.255288519878, 0.366209576983), abs=1e-11
    )
    change = newcombe(Counts(80, 48), Counts(70, 56), alpha=0.05)
    assert ends(change) == pytest.approx((0.052431472402, 0.333872654037), abs=1e-11)


def test_ppi_matches_ppi_python():
    scores = np.arange(40) * 7 % 40 / 40
    gold = (scores + np.arange(40) % 3 / 4 > 0.9).astype(float)
    powered = prediction_powered(gold, scores, np.arange(300) / 320, alpha=0.05)
    assert ends(powered.rate) == pytest.approx((0.214546177182, 0.444828822818), abs=1e-11)
    assert powered.effective_gold > 1.5 * len(gold)


@pytest.mark.parametrize("gold", [np.zeros(30), np.arange(30) % 2.0])
def test_ppi_falls_back_to_gold_when_the_judge_or_the_gold_says_nothing(gold):
    powered = prediction_powered(gold, np.full(30, 0.3), np.full(500, 0.3), alpha=0.05)
    assert (powered.weight, powered.rate) == (0, wilson(Counts(30, int(gold.sum())), alpha=0.05))


def test_the_paired_interval_keeps_its_width_with_no_flips():
    reach = z_score(0.05) ** 2 / (50 + z_score(0.05) ** 2)
    assert ends(tango(Pairs(50, 0, 0), alpha=0.05)) == pytest.approx((-reach, reach))


@pytest.mark.parametrize(("broken", "fixed"), [(0.02, 0), (0.05, 0.05), (0.15, 0.03)])
def test_the_paired_interval_covers_about_as_often_as_it_says(broken, fixed):
    n, covered = 100, 0
    for b, f in np.ndindex(40, 25):
        chance = (
            math.comb(n, b) * math.comb(n - b, f) * broken**b * fixed**f * (1 - broken - fixed) ** (n - b - f)
        )
        interval = tango(Pairs(n, b, f), alpha=0.05)
        covered += chance * (interval.lo <= broken - fixed <= interval.hi)
    assert 0.935 < covered < 0.99
