"""How ε grows with the pool: a logistic regression of the wrong picks on the logarithm of its size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.counts import Counts, Interval
from pickwatch.estimators.fixed_sample.intervals import z_score
from pickwatch.estimators.sequential.betting import Floats

_MAX_STEPS = 200
_SETTLED = 1e-11


@dataclass(frozen=True, slots=True)
class Trend:
    """logit ε = `intercept` + `slope` · ln K, fitted on pools from `smallest` to `largest`."""

    intercept: float
    slope: float
    covariance: list[list[float]]
    smallest: int
    largest: int

    def eps_at(self, pool_size: float, *, alpha: float) -> Interval:
        at = np.array([1, math.log(pool_size)])
        radius = z_score(alpha) * math.sqrt(max(at @ self.covariance @ at, 0))
        logits = self.intercept + self.slope * at[1] + np.array([0, -radius, radius])
        return Interval(*_logistic(logits).tolist())

    def odds_per_doubling(self, *, alpha: float) -> Interval:
        radius = z_score(alpha) * math.sqrt(self.covariance[1][1])
        return Interval(*np.exp2(np.minimum(self.slope + np.array([0, -radius, radius]), 1000)).tolist())


def fit_trend(by_pool_size: Mapping[int, Counts]) -> Trend | None:
    """None when the pool size alone separates right picks from wrong, as no finite slope then fits best."""
    # A pool of one leaves nothing to choose.
    pools = {size: counts for size, counts in by_pool_size.items() if size > 1 and counts.n}
    erring = [size for size, counts in pools.items() if counts.wrong]
    sound = [size for size, counts in pools.items() if counts.wrong < counts.n]
    if not (erring and sound and min(erring) < max(sound) and min(sound) < max(erring)):
        return None
    logs = np.log(list(pools))
    design = np.column_stack([np.ones(len(pools)), logs - logs.mean()])  # centred, for pools that are close
    n, wrong = np.array([(counts.n, counts.wrong) for counts in pools.values()], dtype=float).T
    fit = np.zeros(2)
    for _ in range(_MAX_STEPS):
        eps = _logistic(design @ fit)
        covariance = np.linalg.pinv(design.T * (n * eps * (1 - eps)) @ design)
        step = covariance @ design.T @ (wrong - n * eps)
        reach = np.abs(design @ step).max()
        fit += step / max(reach, 1)  # a full Newton step can overshoot from afar
        if reach < _SETTLED:
            break
    uncentre = np.array([[1, -logs.mean()], [0, 1]])
    intercept, slope = (uncentre @ fit).tolist()
    return Trend(intercept, slope, (uncentre @ covariance @ uncentre.T).tolist(), min(pools), max(pools))


def _logistic(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))
