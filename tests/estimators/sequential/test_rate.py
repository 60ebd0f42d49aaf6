import numpy as np
import pytest

from pickwatch.estimators.counts import Counts, Verdict
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.sequential.rate import against_ceiling, rate_interval


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_the_exact_chance_of_ever_missing_the_rate_is_within_alpha_a_side(rate):
    alpha, mass, missed = 0.2, np.ones(1), {"above": 0.0, "below": 0.0}
    for n in range(1, 400):
        mass = np.convolve(mass, [1 - rate, rate])
        for side, order in (("above", 1), ("below", -1)):
            for wrong in np.flatnonzero(mass)[::order].tolist():
                interval = rate_interval(Counts(n, wrong), alpha=alpha)
                if interval.lo <= rate <= interval.hi:
                    break
                missed[side] += mass[wrong]
                mass[wrong] = 0
    assert all(0.02 < chance <= alpha / 2 for chance in missed.values())


@pytest.mark.parametrize("n", [1, 30, 5000, 10**9])
@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_it_is_wider_than_one_look_needs_but_not_by_much(n, share):
    counts = Counts(n, int(n * share))
    anytime, once = rate_interval(counts, alpha=0.05), wilson(counts, alpha=0.05)
    assert 0 <= anytime.lo <= once.lo <= anytime.estimate <= once.hi <= anytime.hi <= 1
    assert anytime.hi - anytime.lo < 2.5 * (once.hi - once.lo)


def test_no_labels_give_no_interval_and_a_plan():
    assert rate_interval(Counts(), alpha=0.05) is None
    comparison = against_ceiling(Counts(), 0.1, alpha=0.05)
    assert (comparison.verdict, comparison.change) == (Verdict.NEED_MORE_DATA, None)
    assert 20 < comparison.labels_needed.cheapest().own < 2000


def test_the_ceiling_is_read_off_the_interval_shown():
    counts = Counts(2000, 100)
    shown = rate_interval(counts, alpha=0.05)
    ceilings = (shown.lo - 1e-9, shown.lo + 1e-9, shown.hi - 1e-9, shown.hi + 1e-9)
    verdicts = [against_ceiling(counts, ceiling, alpha=0.05).verdict for ceiling in ceilings]
    assert verdicts == ["BLOCK", "NEED MORE DATA", "NEED MORE DATA", "ALLOW"]
    assert against_ceiling(counts, 0.1, alpha=0.05).change == shown.shifted(-0.1)
