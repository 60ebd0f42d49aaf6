from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickwatch.estimators.fixed_sample.best_of_n import ScoreModel, subset_accuracy


@settings(max_examples=40)
@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_the_curve_equals_trying_every_subset(ranked):
    budgets = range(1, 10)
    tried = [np.mean([subset[0] for subset in combinations(ranked, min(n, len(ranked)))]) for n in budgets]
    assert subset_accuracy(np.array([ranked], dtype=float), budgets)[0] == pytest.approx(tried)


@pytest.mark.parametrize("model", [ScoreModel(0.1, 2, 0.01), ScoreModel(0.4, 0.7, 0.05)])
def test_the_model_and_its_peak_match_a_simulation(model):
    rng, shape = np.random.default_rng(0), (20_000, 64)
    right = rng.random(shape) < model.p
    scores = rng.normal(model.dprime * right) + 100 * (~right & (rng.random(shape) < model.eps))
    budgets = range(1, shape[1] + 1)
    simulated = [np.take_along_axis(right, scores[:, :n].argmax(1)[:, None], 1).mean() for n in budgets]
    modelled = list(map(model.accuracy, budgets))
    assert modelled == pytest.approx(simulated, abs=0.012)
    assert model.best_budget() == budgets[np.argmax(modelled)]
    assert simulated[model.best_budget() - 1] > max(simulated) - 0.005


def test_the_extremes_of_the_model():
    assert ScoreModel(0.1, 2, 0).best_budget() is None
    assert ScoreModel(0.1, 2, 1).best_budget() == 1
