import numpy as np
import pytest
from scipy.stats import beta

from pickwatch import ConfidenceModel
from pickwatch.estimators.calibration.confidence import STATES, Table
from pickwatch.estimators.calibration.confidence_fit import (
    cell_counts,
    fitted_table,
    latent_axes,
    levels_of,
    plain_axes,
)
from pickwatch.estimators.calibration.signals import consensus, score_signals


def test_the_prior_is_monotone_for_every_state_on_every_axis():
    at_least = Table.prior().concentration.cumsum(axis=-1)[..., :-1]
    assert all((np.diff(at_least, axis=axis) < 0).all() for axis in range(3))


def test_each_confidence_has_its_own_beta_interval():
    table = Table.prior()
    worst, cell = table.resolve_conflict((4, 4, 4)), table.concentration[4, 4, 4]
    assert (worst.state, worst.effective_sample_size) == ("AMBIGUOUS", pytest.approx(13))
    assert (worst.confidence, worst.good_confidence) == pytest.approx((cell[4] / 13, 0.16), abs=0.001)
    assert worst.credible_interval == pytest.approx(beta.interval(0.95, cell[4], cell[:4].sum()))
    assert worst.good_credible_interval == pytest.approx(beta.interval(0.95, cell[:2].sum(), cell[2:].sum()))


def test_observing_a_state_adds_one_to_it_alone():
    table = Table.prior()
    table.observe((1, 2.2, 2.9), "LOW")
    added = table.concentration - Table.prior().concentration
    assert added[1, 2, 3, STATES.index("LOW")] == pytest.approx(1) == np.abs(added).sum()


def test_right_and_wrong_picks_give_the_conjugate_posterior():
    table = Table.prior()
    before = table.resolve_conflict((2, 2, 2))
    for right in [True] * 30 + [False] * 7:
        table.observe((2, 2, 2), right)
    after = table.resolve_conflict((2, 2, 2))
    assert after.effective_sample_size == pytest.approx(50)
    assert after.good_confidence == pytest.approx((13 * before.good_confidence + 30) / 50)
    assert np.diff(after.good_credible_interval) < np.diff(before.good_credible_interval) / 1.5


def test_a_level_between_two_cells_blends_them():
    low, middle, high = Table.prior().good_confidence(np.array([[1, 0, 4], [1.5, 0, 4], [2, 0, 4]]))
    assert middle == pytest.approx((low + high) / 2)


@pytest.mark.parametrize("levels", [(5, 0, 0), (-1, 0, 0), (0, 0), (float("nan"), 0, 0)])
def test_levels_off_the_table_are_refused(levels):
    with pytest.raises(ValueError, match="3 levels from 0 to 4"):
        Table.prior().observe(levels, True)


def test_a_fit_finds_the_true_chances_whichever_way_a_signal_points():
    rng = np.random.default_rng(0)
    signals = np.column_stack([rng.normal(size=(8000, 2)), np.ones(8000)])
    chance = 1 / (1 + np.exp(-(2 + signals @ [1.2, -0.8, 0])))
    right = rng.random(8000) < chance
    levels = levels_of(plain_axes(signals, right), signals)
    assert np.abs(fitted_table(levels, right).good_confidence(levels) - chance).mean() < 0.025


def test_the_fitted_prior_never_rewards_a_worse_level():
    levels = np.repeat([[0.0, 0], [1, 0], [2, 0]], 100, axis=0)
    right = np.arange(300) % 100 < np.repeat([80, 95, 50], 100)
    unvisited = fitted_table(levels, right).good_confidence(np.array([[level, 4.0] for level in range(5)]))
    assert (np.diff(unvisited) <= 1e-12).all()
    assert unvisited[0] > unvisited[2] + 0.2


def test_the_latent_form_fills_the_table_from_many_signals():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(3000, 3))
    signals = (causes @ rng.normal(size=(3, 8)) + 0.2 * rng.normal(size=(3000, 8))) * np.logspace(-3, 4, 8)
    right = causes[:, 0] + 0.3 * rng.normal(size=3000) > 0
    axes, variance_kept = latent_axes(signals, right)
    levels = levels_of(axes, signals)
    assert variance_kept > 0.95
    assert cell_counts(levels).min() > 0
    assert np.mean((fitted_table(levels, right).good_confidence(levels) > 0.5) == right) > 0.85


def test_score_signals():
    signals = score_signals({"c": 0, "a": 4, "b": 2}, "a")
    assert list(signals.values()) == pytest.approx([2, 4, np.std([0, 2, 4]), 4, 2, 2])
    assert score_signals({"a": 4, "b": 2}, "b")["margin"] == -2
    for scores, chosen in (({"a": 1}, "a"), ({"a": 1, "b": 0}, None), ({"a": 1e308, "b": -1e308}, "a")):
        assert score_signals(scores, chosen) is None


@pytest.mark.parametrize(
    ("samples", "answer", "signals"),
    [
        (["Paris", "paris.", "Paris"], "Paris", (1, 1, 0)),
        (["Lyon", "Paris", "Paris", "Nice"], "Paris", (1 / 6, 1, 2 / 3)),
        (["red car", "red bus", "blue bus"], "red car", (0, 1, 1)),
        (["It is Canberra.", "**Canberra**", "The capital is Canberra"], "It is Canberra.", (2 / 3, 1, 0.5)),
        (["x > y", "x < y", "y > x", "x >= y", "x != y", "x = y"], "x > y", (0, 1, 1)),
        (["x-5", "x - 5"], "x-5", (1, 1, 0)),
        (["safe", "not safe", "isn't safe"], "safe", (0, 1, 1)),
        (["The answer is A", "The answer is B"], "The answer is A", (0, 1, 1)),
        (["+"] * 5, "+", (1, 1, 0)),
        (["+", "-", "*", "?", "."], "+", (0, 1, 1)),
        (["5", "-5", "5.5"], "5", (0, 1, 1)),
        (["I don't know.", "I don't know.", "", "42"], "42", (0, 1 / 4, 1)),
        (["Sorry, I cannot say", "I'm not sure"], None, (0, 0, 1)),
    ],
)
def test_consensus(samples, answer, signals):
    found = consensus(samples)
    assert (found.answer, tuple(found.signals.values())) == (answer, pytest.approx(signals))


@pytest.mark.parametrize("last", ["The capital of Australia is Darwin", "Darwin"])
def test_sentences_that_differ_in_the_answer_alone_are_trusted_no_more_than_the_bare_answers(last):
    cities = ["Sydney", "Canberra", "Melbourne", "Perth"]
    signals = consensus([*(f"The capital of Australia is {city}" for city in cities), last]).signals
    assert signals == consensus([*cities, "Darwin"]).signals
    assert ConfidenceModel().should_defer(signals, below=0.6)


@pytest.mark.parametrize(
    "samples",
    ["ab", "aabb", "aabbc", "aabcd", "abcde", "aaabbb", "ab" * 10, "ab" * 500, "aaaaabcdef", "aa   "],
)
def test_an_answer_that_at_most_half_the_samples_give_is_more_likely_wrong_than_right(samples):
    resolution = ConfidenceModel().assess(consensus(list(samples)).signals)
    assert resolution.good_confidence < 0.5
    assert resolution.state not in ("CERTAIN", "HIGH")


@pytest.mark.parametrize(
    ("samples", "state"), [("aaaaa", "CERTAIN"), ("aaaab", "HIGH"), ("aaaaaaaaab", "HIGH")]
)
def test_only_samples_that_agree_are_certain(samples, state):
    assert ConfidenceModel().assess(consensus(list(samples)).signals).state == state
