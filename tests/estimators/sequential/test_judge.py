from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged
from pickwatch.estimators.sequential import judge
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.estimators.sequential.judge import (
    compare_judged,
    gold_looks_random,
    judged_against_ceiling,
    judged_interval,
)
from pickwatch.estimators.sequential.rate import against_ceiling, rate_interval

USUAL = {"delta": 0.02, "alpha": 0.05}
# The chance of each level for a right pick, and for a wrong one.
GOOD = np.array([[0.9, 0.04, 0.02, *[0] * 7, 0.04], [0.1, 0.02, 0.03, *[0] * 7, 0.85]])
JUDGES = {"good": GOOD, "useless": GOOD[[0, 0]], "inverted": GOOD[:, ::-1]}
histograms = st.tuples(*[st.sampled_from([0, 0, 1, 7, 300, 10**8])] * JUDGE_LEVELS)


def expected(shares, n, rate=0.1, per_gold=20):
    gold = shares * [[1 - rate], [rate]] * n
    judged = Judged(*(tuple(map(round, row)) for row in (*gold, gold.sum(axis=0) * per_gold)))
    return judged.gold, judged


def width(interval):
    return interval.hi - interval.lo


def test_without_scores_it_is_the_plain_test():
    before, after = Counts(3000, 150), Counts(1000, 60)
    assert astuple(judged_interval(after, Judged(), alpha=0.05)) == pytest.approx(
        astuple(rate_interval(after, alpha=0.05))
    )
    assert astuple(compare_judged(before, Judged(), after, Judged(), **USUAL).change) == pytest.approx(
        astuple(compare_unpaired(before, after, **USUAL).change)
    )


@pytest.mark.parametrize(("name", "most"), [("good", 0.85), ("useless", 1.08), ("inverted", 1.08)])
def test_a_good_judge_narrows_the_interval_and_a_bad_one_costs_little(name, most):
    counts, judged = expected(JUDGES[name], 2000)
    assert width(judged_interval(counts, judged, alpha=0.05)) < most * width(
        rate_interval(counts, alpha=0.05)
    )


def test_a_good_judge_decides_where_gold_alone_cannot():
    counts, judged = expected(GOOD, 3000)
    assert compare_unpaired(counts, counts, **USUAL).verdict == "NEED MORE DATA"
    assert compare_judged(counts, judged, counts, judged, **USUAL).verdict == "ALLOW"
    assert against_ceiling(counts, 0.115, alpha=0.05).verdict == "NEED MORE DATA"
    assert judged_against_ceiling(counts, judged, 0.115, alpha=0.05).verdict == "ALLOW"


def test_gold_without_a_score_counts_and_so_does_a_window_without_a_judge():
    counts, judged = expected(GOOD, 500)
    more = judged_interval(counts + Counts(5000, 500), judged, alpha=0.05)
    assert width(more) < width(judged_interval(counts, judged, alpha=0.05)) / 2
    assert compare_judged(Counts(9000, 360), Judged(), counts, judged, **USUAL).verdict == "BLOCK"


@pytest.mark.parametrize("n", [500, 5_000, 500_000])
@pytest.mark.parametrize(("share", "rate"), [(0.05, 1.0), (0.3, 0.4), (0.5, 0.0), (0.9, 0.0)])
def test_a_judge_that_skips_picks_by_their_outcome_does_not_move_the_interval_off_the_rate(n, share, rate):
    scored, judged = expected(GOOD, n * (1 - share))
    counts = scored + Counts(round(n * share), round(n * share * rate))
    interval = judged_interval(counts, judged, alpha=0.05)
    assert interval.lo < counts.rate < interval.hi
    change = compare_judged(counts, Judged(), counts, judged, **USUAL).change
    assert change.lo < 0 < change.hi


@settings(max_examples=40)
@given(histograms, histograms, histograms)
def test_the_floor_is_below_the_wealth_at_every_mean_score(right, wrong, only):
    judged = Judged(right, wrong, only)
    stakes = np.array([[-0.7], [-0.1], [-1e-4], [1e-4], [0.1], [0.85]])
    mean = np.linspace(0, 1, 501)[:, None, None]
    cover = stakes * judge._COVERS
    wealth = np.log1p(cover[..., None] * judge._SCORES) @ only - sum(only) * np.log1p(cover * mean)
    least = np.logaddexp.reduce(judge._COVER_WEIGHTS + wealth + judged.gold.n * stakes * mean, axis=-1).min(
        axis=0
    )
    assert (judge._least_over_mean_score(stakes, judged.gold.n, judged)[:, 0] <= least + 1e-6).all()
    interval = judged_interval(judged.gold + Counts(1, 0), judged, alpha=0.05)
    assert 0 <= interval.lo <= interval.estimate <= interval.hi <= 1


@pytest.mark.parametrize("name", JUDGES)
def test_it_seldom_misses_the_rate_whatever_the_judge(name):
    rng, rate, runs, alpha = np.random.default_rng(1), 0.1, 100, 0.2
    joint, missed = JUDGES[name] * [[1 - rate], [rate]], 0
    for _ in range(runs):
        counts, intervals = np.zeros((3, JUDGE_LEVELS), int), []
        for new in 20 * 2 ** np.arange(8):
            counts[:2] += rng.multinomial(new, joint.ravel()).reshape(2, -1)
            counts[2] += rng.multinomial(10 * new, joint.sum(axis=0))
            judged = Judged(*map(tuple, counts.tolist()))
            assert gold_looks_random(judged)
            intervals.append(judged_interval(judged.gold, judged, alpha=alpha))
        missed += any(not each.lo <= rate <= each.hi for each in intervals)
    assert missed / runs <= alpha


def test_gold_taken_from_what_the_judge_flagged_is_noticed():
    _, fair = expected(GOOD, 200)
    _, flagged = expected(GOOD, 200, rate=0.5)
    assert gold_looks_random(fair)
    assert gold_looks_random(Judged())
    assert not gold_looks_random(Judged(flagged.gold_right, flagged.gold_wrong, fair.judge_only))


def test_scored_gold_must_be_part_of_all_gold():
    counts, judged = expected(GOOD, 200)
    with pytest.raises(ValueError, match="must be among"):
        judged_interval(Counts(counts.n, 0), judged, alpha=0.05)
    assert judged_interval(Counts(), Judged(judge_only=judged.judge_only), alpha=0.05) is None
