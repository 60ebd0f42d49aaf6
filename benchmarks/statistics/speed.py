"""The time that one answer takes, at ordinary counts and extreme ones."""

from functools import partial
from itertools import product
from timeit import repeat

import numpy as np
from labels import ALPHA

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, Pairs
from pickwatch.estimators.sequential.drift import detect_drift
from pickwatch.estimators.sequential.gate import compare_paired, compare_unpaired
from pickwatch.estimators.sequential.judge import compare_judged
from pickwatch.estimators.sequential.rate import rate_interval
from pickwatch.estimators.sequential.targets import regressed_targets

WINDOWS = [Counts(n, int(n * rate)) for n in (10, 2000, 10**6, 10**9) for rate in (0, 0.05, 0.5, 1)]
GATE = {"delta": 0.02, "alpha": ALPHA}


def with_judge(counts):
    """A judge that is right nine times in ten, and sees 19 more decisions for each gold label."""

    def histogram(low, high):
        return (low, *[0] * (JUDGE_LEVELS - 2), high)

    right, wrong = counts.n - counts.wrong, counts.wrong
    gold = histogram(right - right // 10, right // 10), histogram(wrong // 10, wrong - wrong // 10)
    return counts, Judged(*gold, tuple(19 * (a + b) for a, b in zip(*gold, strict=True)))


def drift_calls():
    n = np.full(20_000, 50)
    for recent in (0.05, 0.06, 0.1):
        wrong = np.random.default_rng(1).binomial(n, np.repeat([0.05, recent], [19_800, 200]))
        yield partial(detect_drift, np.arange(len(n)), n, wrong, alpha=ALPHA)


def calls():
    both = list(product(WINDOWS, repeat=2))
    targets = [{str(i): Counts(100, 5 + rise * (i % 2)) for i in range(2000)} for rise in (0, 60)]
    flips = [Pairs(a.n, a.wrong, int((a.n - a.wrong) * share)) for a in WINDOWS for share in (0, 0.05, 1)]
    return {
        "Interval for ε": [partial(rate_interval, counts, alpha=ALPHA) for counts in WINDOWS],
        "Unpaired gate": [partial(compare_unpaired, a, b, **GATE) for a, b in both],
        "Paired gate": [partial(compare_paired, pairs, **GATE) for pairs in flips],
        "Judge-assisted gate": [
            partial(compare_judged, *with_judge(a), *with_judge(b), **GATE) for a, b in both
        ],
        "2,000 targets": [partial(regressed_targets, *targets, alpha=ALPHA)],
        "Drift, 20,000 buckets": list(drift_calls()),
    }


def milliseconds(call):
    return 1000 * min(repeat(call, number=1, repeat=5))
