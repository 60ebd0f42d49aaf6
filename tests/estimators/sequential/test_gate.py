import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.sequential import betting, difference
from pickwatch.estimators.sequential.betting import TILTS
from pickwatch.estimators.sequential.gate import compare_paired, compare_unpaired
from pickwatch.estimators.sequential.stakes import BAND_EDGES, tables

USUAL = {"delta": 0.02, "alpha": 0.05}
BILLION = 10**9
sizes = st.sampled_from([1, 3, 20, 300, 4000, 10**5, BILLION])
shares = st.sampled_from([0, 0.001, 0.05, 0.5, 0.97, 1]) | st.floats(0, 1)
windows = st.builds(lambda n, share: Counts(n, int(n * share)), sizes, shares)
pairs = st.builds(lambda w, share: Pairs(w.n, w.wrong, int((w.n - w.wrong) * share)), windows, shares)
deltas = st.sampled_from([0, 0.005, 0.02, 0.3])


def least_log_wealth(table, low_counts, high_counts, gap, *, paired):
    """The definition, by brute force: the least wealth on a fine grid of rates that differ by `gap`."""
    centre = low_counts.rate, high_counts.rate - gap
    error = 1 / math.sqrt(min(low_counts.n, high_counts.n))
    near = np.linspace(min(centre) - error, max(centre) + error, 800)
    low = np.concatenate([np.linspace(0, 1, 200), near, BAND_EDGES, BAND_EDGES - 1e-12, [-gap, 1 - gap]])
    low = low[(low >= max(0, -gap)) & (low <= min(1, 1 - gap))]
    band = np.searchsorted(BAND_EDGES[1:-1], low, side="right")
    up, down = TILTS[table.low[band]], -TILTS[table.high[band]]
    fair_low, fair_high = np.expm1(up) * low[:, None], np.expm1(down) * (low[:, None] + gap)
    if paired:
        price = low_counts.n * np.log1p(fair_low + fair_high)
    else:
        price = low_counts.n * np.log1p(fair_low) + high_counts.n * np.log1p(fair_high)
    wealth = low_counts.wrong * up + high_counts.wrong * down - price + np.log(table.weights)
    return np.logaddexp.reduce(wealth, axis=1).min()


def assert_sound(change, before, after, delta, *, paired):
    upper, lower = tables(delta, paired=paired)
    assert -1 <= change.lo <= change.estimate <= change.hi <= 1
    for table, low, high, end in ((upper, before, after, change.hi), (lower, after, before, -change.lo)):
        assert table.weights.sum() == pytest.approx(1)
        for gap in (end + 1e-13, (end + 1) / 2) if end < 1 - 1e-9 else ():
            assert least_log_wealth(table, low, high, gap, paired=paired) >= math.log(40)


@settings(max_examples=80)
@given(windows, windows, deltas)
def test_every_pair_of_rates_outside_the_interval_is_rejected(before, after, delta):
    change = compare_unpaired(before, after, delta=delta, alpha=0.05).change
    assert_sound(change, before, after, delta, paired=False)


@settings(max_examples=60)
@given(pairs, deltas)
def test_every_share_of_flips_outside_the_interval_is_rejected(flips, delta):
    change = compare_paired(flips, delta=delta, alpha=0.05).change
    assert_sound(change, Counts(flips.n, flips.fixed), Counts(flips.n, flips.broken), delta, paired=True)


@pytest.mark.parametrize("before", [Counts(2000, 100), Counts(50_000, 2400), Counts(40, 0)])
def test_the_bound_is_tight_and_cutting_the_search_short_only_widens_it(before, monkeypatch):
    after = Counts(1500, 80)
    change = compare_unpaired(before, after, **USUAL).change
    upper, _ = tables(0.02, paired=False)
    assert least_log_wealth(upper, before, after, change.hi - 2e-4, paired=False) < math.log(40)
    monkeypatch.setattr(betting, "_NEWTON_STEPS", 1)
    monkeypatch.setattr(difference, "_MAX_ROUNDS", 1)
    rough = compare_unpaired(before, after, **USUAL).change
    assert rough.lo < change.lo < change.hi < rough.hi


@pytest.mark.parametrize(("wrong", "rise"), [(Verdict.ALLOW, 0.1), (Verdict.BLOCK, 0)])
@pytest.mark.parametrize(
    ("rate", "sizes"), [(0.001, (1, 1)), (0.3, (1, 1)), (0.1, (100, 1)), (0.1, (1, 100))]
)
def test_stopping_at_the_first_wrong_verdict_seldom_succeeds(wrong, rise, rate, sizes):
    rng, runs, alpha = np.random.default_rng(1), 200, 0.2
    n = np.outer(sizes, np.unique(np.geomspace(5, 3000, 40).astype(int)))
    rates = np.array([[rate], [rate + rise]])
    error, fooled = np.sqrt((rates * (1 - rates) / n).sum(axis=0)), 0
    for _ in range(runs):
        k = np.cumsum(rng.binomial(np.diff(n, prepend=0), rates), axis=1)
        luck = (k[1] / n[1] - k[0] / n[0] - rise) / error * (1 if wrong is Verdict.BLOCK else -1)
        looks = (map(Counts, n[:, look], k[:, look]) for look in np.flatnonzero(luck > 1.7))
        fooled += any(compare_unpaired(*look, delta=0.1, alpha=alpha).verdict is wrong for look in looks)
    assert fooled / runs <= alpha / 2


@pytest.mark.parametrize("mode", ["anytime", "fixed"])
@settings(max_examples=40)
@given(windows, windows, pairs, deltas)
def test_the_verdict_agrees_with_its_interval(mode, before, after, flips, delta):
    options = {"delta": delta, "alpha": 0.05, "mode": mode}
    for comparison in (compare_unpaired(before, after, **options), compare_paired(flips, **options)):
        change = comparison.change
        expected = "ALLOW" if change.hi < delta else "BLOCK" if change.lo > 0 else "NEED MORE DATA"
        assert comparison.verdict == expected
        assert bool(comparison.labels_needed) == (expected == "NEED MORE DATA")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (Counts(2500, 125), Counts(2500, 125), "ALLOW"),
        (Counts(1400, 70), Counts(1400, 112), "BLOCK"),
        (Counts(300, 0), Counts(300, 0), "ALLOW"),
        (Counts(100, 0), Counts(100, 0), "NEED MORE DATA"),
        (Counts(3, 0), Counts(BILLION, BILLION // 20), "NEED MORE DATA"),
        (Counts(BILLION, BILLION), Counts(BILLION, BILLION), "ALLOW"),
        (Counts(BILLION, 0), Counts(BILLION, BILLION), "BLOCK"),
        (Counts(BILLION, BILLION // 20), Counts(BILLION, BILLION * 701 // 10_000), "BLOCK"),
    ],
)
def test_known_verdicts(before, after, verdict):
    assert compare_unpaired(before, after, **USUAL).verdict == verdict


def test_pairs_that_seldom_flip_need_few_labels():
    assert compare_paired(Pairs(250, 0, 0), **USUAL).verdict == "ALLOW"
    assert compare_paired(Pairs(150, 0, 0), **USUAL).verdict == "NEED MORE DATA"
    assert compare_paired(Pairs(300, 12, 1), **USUAL).verdict == "BLOCK"


@pytest.mark.parametrize("mode", ["anytime", "fixed"])
@pytest.mark.parametrize("rates", [(0.05, 0.05), (0.05, 0.09), (0, 0), (0.3, 0.3)])
@pytest.mark.parametrize("paired", [False, True])
def test_labels_needed_is_about_right(rates, paired, mode):
    def compare(n):
        before, after = (round(n * rate) for rate in rates)
        if paired:
            return compare_paired(Pairs(n, after, before), **USUAL, mode=mode)
        return compare_unpaired(Counts(n, before), Counts(n, after), **USUAL, mode=mode)

    total = 100 + compare(100).labels_needed.cheapest().own
    assert compare(int(total * 0.6)).verdict is Verdict.NEED_MORE_DATA
    assert compare(int(total * 1.1)).verdict is not Verdict.NEED_MORE_DATA


def test_an_empty_window_gives_no_interval():
    for comparison in (compare_unpaired(Counts(), Counts(50, 1), **USUAL), compare_paired(Pairs(), **USUAL)):
        assert (comparison.verdict, comparison.change) == (Verdict.NEED_MORE_DATA, None)
        assert comparison.labels_needed.cheapest().own > 100


@pytest.mark.parametrize(
    "setting", [{"delta": -0.1}, {"delta": 2}, {"alpha": 0}, {"alpha": math.nan}, {"mode": "x"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        compare_unpaired(Counts(), Counts(), **USUAL | setting)
