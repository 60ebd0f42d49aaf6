import numpy as np
import pytest

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.fixed_sample.intervals import newcombe
from pickwatch.estimators.planning import anytime_size, paired_size, window_size
from pickwatch.estimators.sequential.gate import compare_paired


def test_the_published_sizes():
    assert window_size(0.05, 0.02, alpha=0.05, power=0.8) == 2213
    assert paired_size(0.05, 0.02, 0.04, alpha=0.05, power=0.8) == 783


def test_the_window_size_has_its_power():
    n, rng = window_size(0.1, -0.05, alpha=0.05, power=0.9), np.random.default_rng(0)
    runs = rng.binomial(n, [0.1, 0.05], size=(3000, 2)).tolist()
    seen = [newcombe(Counts(n, old), Counts(n, new), alpha=0.05).hi < 0 for old, new in runs]
    assert np.mean(seen) == pytest.approx(0.9, abs=0.025)


def test_about_half_of_real_gates_have_decided_at_the_anytime_size():
    n, verdict = anytime_size(0.05, 0, 0.04, delta=0.02, alpha=0.05)
    runs = np.random.default_rng(0).multinomial(n, [0.02, 0.02, 0.96], size=60).tolist()
    found = [compare_paired(Pairs(n, *run[:2]), delta=0.02, alpha=0.05).verdict for run in runs]
    assert verdict is Verdict.ALLOW
    assert 20 <= found.count(verdict) <= 40


def test_no_size_allows_an_unchanged_version_without_a_tolerance():
    assert anytime_size(0.05, 0, None, delta=0, alpha=0.05) is None
