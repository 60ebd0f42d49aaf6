"""Our intervals, sizes and fits beside those of statsmodels and ppi-python."""

import math

import numpy as np
import pytest

from pickwatch import Decision, gate_eps, ppi_rate
from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.trend import fit_trend
from pickwatch.estimators.planning import window_size
from pickwatch.workbench.analysis.report import report

pytestmark = pytest.mark.peers
SEEDS = range(40)


def closely(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def flags(rng):
    return rng.random(rng.integers(1, 3000)) < rng.choice([0, 0.01, 0.1, 0.5, 1])


@pytest.mark.parametrize("seed", SEEDS)
def test_wilson_and_newcombe(seed):
    from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

    rng = np.random.default_rng(seed)
    before, after, alpha = flags(rng), flags(rng), rng.choice([0.01, 0.05, 0.2])
    ours = report([Decision("a", wrong=wrong) for wrong in after.tolist()], alpha=alpha)
    assert (ours.eps_lo, ours.eps_hi) == closely(proportion_confint(after.sum(), len(after), alpha, "wilson"))
    ours = gate_eps(before, after, mode="fixed", alpha=alpha)
    counts = after.sum(), len(after), before.sum(), len(before)
    theirs = confint_proportions_2indep(*counts, method="newcomb", alpha=alpha)
    assert (ours.d_eps_lo, ours.d_eps_hi) == closely(theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_size_of_a_window(seed):
    from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

    rate, change, power = np.random.default_rng(seed).uniform([0, 0.005, 0.5], [0.5, 0.2, 0.99])
    theirs = samplesize_proportions_2indep_onetail(change, rate, power, alpha=0.05)
    assert window_size(rate, change, alpha=0.05, power=power) == math.ceil(theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_trend(seed):
    import statsmodels.api as sm

    rng, sizes = np.random.default_rng(seed), np.array([4, 9, 30, 200])
    n = rng.integers(300, 3000, size=len(sizes))
    wrong = rng.binomial(n, 0.02 * np.sqrt(sizes))
    ours = fit_trend(dict(zip(sizes.tolist(), map(Counts, n, wrong), strict=True)))
    model = sm.GLM(
        np.column_stack([wrong, n - wrong]), sm.add_constant(np.log(sizes)), sm.families.Binomial()
    )
    theirs = model.fit(method="newton", tol=1e-13)
    assert (ours.intercept, ours.slope) == closely(theirs.params)
    eps = ours.eps_at(400, alpha=0.05)
    assert (eps.lo, eps.hi) == closely(theirs.get_prediction([1, math.log(400)]).conf_int()[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_ppi(seed):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rng = np.random.default_rng(seed)
    wrong, n = (rng.random(3000) < 0.2).astype(float), rng.integers(100, 1000)
    judge = np.clip(rng.normal(0.3 + rng.uniform(-0.2, 0.7) * wrong, 0.15), 0, 1)
    ours, data = (
        ppi_rate(zip(wrong[:n], judge[:n], strict=True), judge[n:]),
        (wrong[:n], judge[:n], judge[n:]),
    )
    assert ours.eps == closely(ppi_mean_pointestimate(*data).item())
    assert (ours.eps_lo, ours.eps_hi) == closely(np.ravel(ppi_mean_ci(*data, alpha=0.05)))
