"""The accuracy of keeping the best-scored of N candidates: measured on a log, and under a model of scores."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pickwatch.estimators.sequential.betting import Floats

LARGEST_BUDGET = 10**6
# A right answer's score, in standard deviations from its mean. The integrand is smooth, so a sum is exact.
_STEP = 0.01
_SCORES = np.arange(-10, 10, _STEP)


def subset_accuracy(ranked: Floats, budgets: Sequence[int]) -> Floats:
    """For each problem and N, the chance that the best of N candidates, drawn without replacement, is right.

    Each row of `ranked` is a problem, with 1 for a right candidate and 0 for a wrong one, best score first.
    """
    size = ranked.shape[1]
    drawn, rank = np.minimum(budgets, size), np.arange(1, size)[:, None]
    # Rank r leads the draw with chance C(size − 1 − r, N − 1) / C(size, N), here as a running product.
    ratios = np.maximum(size - rank - drawn + 1, 0) / (size - rank)
    accuracy: Floats = ranked @ np.cumprod(np.vstack([drawn / size, ratios]), axis=0)
    return accuracy


def critical_eps(p: float) -> float | None:
    """ε*: past it, the wrong answers that outrank all outnumber the right answers."""
    return p / (1 - p) if p < 1 else None


@dataclass(frozen=True)
class ScoreModel:
    """A share `p` of answers is right and scores N(dprime, 1). The rest are N(0, 1), but `eps` beat all."""

    p: float
    dprime: float
    eps: float

    def __post_init__(self) -> None:
        if not 0 < self.p < 1:
            raise ValueError(f"p must be above 0 and below 1, not {self.p}")
        if not 0 <= self.eps <= 1:
            raise ValueError(f"eps must be between 0 and 1, not {self.eps}")
        if not 0 < self.dprime < math.inf:
            raise ValueError(f"dprime must be above 0, or the verifier is no help, not {self.dprime}")

    def accuracy(self, n: int) -> float:
        """One of the n is right and has some score, and none of the others beats it."""
        wrong_beats = self.eps + (1 - self.eps) * _above(_SCORES + self.dprime)
        beaten = self.p * _above(_SCORES) + (1 - self.p) * wrong_beats
        density = np.exp(-(_SCORES**2) / 2) / math.sqrt(2 * math.pi)
        return min(n * self.p * float(density @ np.maximum(1 - beaten, 0) ** (n - 1)) * _STEP, 1.0)

    def best_budget(self) -> int | None:
        """N*, the peak of accuracy. None if it still rises at `LARGEST_BUDGET`."""
        if not self.eps:
            return None
        budgets = range(1, LARGEST_BUDGET)
        peak = bisect_left(budgets, True, key=lambda n: self.accuracy(n + 1) <= self.accuracy(n))
        return budgets[peak] if peak < len(budgets) else None


def _above(scores: Floats) -> Floats:
    return np.fromiter(map(NormalDist().cdf, (-scores).tolist()), dtype=float)
