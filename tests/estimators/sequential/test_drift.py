import numpy as np
import pytest

from pickwatch.estimators.sequential import drift
from pickwatch.estimators.sequential.drift import detect_drift, mix_shift


def stream(*phases, size=50, seconds=1, seed=1):
    """Buckets of `size` labels, from phases of (labels, rate)."""
    rates = np.concatenate([np.full(labels // size, float(rate)) for labels, rate in phases])
    n = np.full(len(rates), size)
    return np.arange(len(n)) * seconds, n, np.random.default_rng(seed).binomial(n, rates)


def detect(*phases, **options):
    return detect_drift(*stream(*phases, **options), alpha=0.05)


@pytest.mark.parametrize("rate", [0, 0.002, 0.05, 0.5, 1])
def test_a_steady_million_raises_no_alarm(rate):
    columns = stream((10**6, rate), size=1000)
    assert not any(detect_drift(*(each[:end] for each in columns), alpha=0.05) for end in range(0, 1001, 2))


@pytest.mark.parametrize(
    ("steady", "size", "seconds"), [(20_000, 1, 360), (20_000, 10, 3600), (20_000, 1000, 1), (10**6, 100, 1)]
)
def test_a_rise_is_found_at_any_pace_and_after_any_run(steady, size, seconds):
    found = detect((steady, 0.05), (2000, 0.1), size=size, seconds=seconds)
    assert found.since / seconds * size == pytest.approx(steady, abs=300)
    assert (found.eps_before, found.eps_recent) == pytest.approx((0.05, 0.1), abs=0.015)


def test_a_fall_is_no_alarm_and_does_not_hide_a_later_rise():
    assert detect((20_000, 0.3), (20_000, 0.05)) is None
    assert detect((20_000, 0.3), (20_000, 0.05), (2000, 0.1)).eps_before == pytest.approx(0.05, abs=0.005)


def test_it_clears_when_the_rate_is_back_and_can_sound_again():
    episode = (20_000, 0.05), (5000, 0.15)
    assert detect(*episode, (100, 0.05)) is not None
    assert detect(*episode, (1000, 0.05)) is None
    assert detect(*episode, (20_000, 0.05), (2000, 0.12)).eps_recent == pytest.approx(0.12, abs=0.02)


@pytest.mark.parametrize("rates", [(0.07, 0.4), (0.2, 0.12)])
def test_the_recent_rate_is_the_latest_and_not_an_average(rates):
    found = detect((30_000, 0.05), (20_000, rates[0]), (2000, rates[1]))
    assert found.eps_recent == pytest.approx(rates[1], abs=0.03)


def test_it_stays_on_while_the_rate_stays_up():
    columns = stream((20_000, 0.05), (100_000, 0.1), size=500)
    assert all(detect_drift(*(each[:end] for each in columns), alpha=0.05) for end in range(46, 241))


@pytest.mark.parametrize("width", [1, 7, 60])
def test_merged_buckets_never_claim_more_than_the_sum_over_single_labels(width, monkeypatch):
    """The false-alarm bound is proven for that sum, so an alarm must imply that it passed the threshold."""
    _, _, wrong = stream((600, 0.1), (240, 0.3), size=1)
    k0, n0 = np.cumsum(wrong)[:-1, None], np.arange(1, len(wrong))[:, None]
    k1, n1 = wrong.sum() - k0, len(wrong) - n0
    banked = drift._WEIGHTS + k1 * drift._AFTER - k0 * drift._BEFORE

    def log_sum(rate):
        price = n0 * np.log1p(np.expm1(-drift._BEFORE) * rate) + n1 * np.log1p(np.expm1(drift._AFTER) * rate)
        return np.logaddexp.reduce(banked - price, axis=None)

    least = min(map(log_sum, np.linspace(0.08, 0.25, 60)))
    starts = np.arange(0, len(wrong), width)
    merged = starts, np.full(len(starts), width), np.add.reduceat(wrong, starts)
    for margin, alarms in ((0.01, False), (-4, True)):
        monkeypatch.setattr(drift, "HORIZON", np.exp(least + margin) * 0.05)
        assert (detect_drift(*merged, alpha=0.05) is not None) == alarms


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (([0, 1], [5], [1]), "equally long"),
        (([1, 0], [5, 5], [1, 1]), "time order"),
        (([0, 1], [5, 0], [1, 0]), "at least 1"),
        (([0, 1], [5, 5], [1, 6]), "between 0 and n"),
    ],
)
def test_bad_buckets_are_refused(columns, cause):
    with pytest.raises(ValueError, match=cause):
        detect_drift(*map(np.array, columns), alpha=0.05)


class TestMix:
    def test_a_large_shift_names_the_winners_and_losers(self):
        shift = mix_shift(
            {"search": 700, "refund": 100, "faq": 200}, {"search": 300, "refund": 500, "faq": 200}
        )
        assert (shift.distance, shift.gained, shift.lost) == (pytest.approx(0.4), ("refund",), ("search",))

    def test_a_sure_but_small_shift_does_not_matter(self):
        assert mix_shift({"a": 500_000, "b": 500_000}, {"a": 550_000, "b": 450_000}) is None

    def test_sampling_among_many_names_is_no_shift(self):
        earlier, recent = (dict(enumerate(row)) for row in np.random.default_rng(1).poisson(0.5, (2, 2000)))
        assert mix_shift(earlier, recent) is None
        assert mix_shift({}, recent) is None
