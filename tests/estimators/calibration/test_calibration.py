import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickwatch.estimators.calibration.metrics import Bootstrap, Bucket, Forecasts, Kept

ROWS = st.lists(
    st.tuples(st.sampled_from([0, 0.1, 0.35, 0.9, 1]), st.booleans(), st.integers(1, 3)), min_size=1
)


def test_a_worked_example():
    forecasts = Forecasts([1, 0.9, 0.25, 0.25], [True, False, True, False])
    assert forecasts.buckets() == [Bucket(2, 0.2, 0.3, 2, 0.25, 0.5), Bucket(9, 0.9, 1, 2, 0.95, 0.5)]
    assert forecasts.ece() == pytest.approx((0.25 + 0.45) / 2)
    assert forecasts.brier() == pytest.approx((0.9**2 + 0.75**2 + 0.25**2) / 4)
    assert forecasts.risk_coverage([1, 0.75, 0.5, 0.25]) == [
        Kept(0.25, 1, 0.5),
        Kept(0.9, 0.5, 0.5),
        Kept(1, 0.25, 0),
    ]


@given(ROWS)
def test_auroc_is_the_share_of_pairs_in_order(rows):
    pairs = [(np.sign(a - b) + 1) / 2 for a, hit, _ in rows if hit for b, other, _ in rows if not other]
    confidence, came_true, _ = zip(*rows, strict=True)
    assert Forecasts(confidence, came_true).auroc() == (pytest.approx(np.mean(pairs)) if pairs else None)


@given(ROWS, st.sampled_from(["ece", "brier", "auroc"]))
def test_a_weight_is_a_number_of_copies(rows, metric):
    confidence, came_true, copies = zip(*rows, strict=True)
    copied = Forecasts(np.repeat(confidence, copies), np.repeat(came_true, copies))
    weighted = getattr(Forecasts(confidence, came_true), metric)(np.array(copies, float))
    assert weighted == pytest.approx(getattr(copied, metric)())


def test_what_is_undefined_is_none():
    empty, unbounded = Forecasts([], []), Forecasts([-3, 2], [False, True])
    assert (empty.ece(), empty.brier(), empty.auroc(), empty.label_worth()) == (None,) * 4
    assert (unbounded.ece(), unbounded.brier(), unbounded.auroc()) == (None, None, 1)
    assert Bootstrap({"ece": empty.ece}, 0).interval("ece") is None


def test_the_bootstrap_matches_the_normal_interval_on_a_mean_and_pairs_its_differences():
    values = np.random.default_rng(0).normal(size=400)
    means = {
        shift: lambda weights, shift=shift: np.average(values + shift, weights=weights) for shift in (0, 0.01)
    }
    bootstrap = Bootstrap(means, len(values))
    mean, gap = bootstrap.interval(0), bootstrap.difference(0.01, 0)
    assert mean.hi - mean.lo == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert (gap.lo, gap.hi) == pytest.approx((0.01, 0.01))


def test_label_worth_follows_the_correlation():
    rng = np.random.default_rng(0)
    chance = rng.beta(0.3, 1, 5000)
    came_true = rng.random(5000) < chance
    explained = np.corrcoef(chance, came_true)[0, 1] ** 2
    assert Forecasts(chance, came_true).label_worth() == pytest.approx(
        1 / (1 - explained * 20 / 21), rel=0.01
    )
    assert Forecasts(1 - chance, came_true).label_worth() == pytest.approx(1)
