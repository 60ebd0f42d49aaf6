"""PPI++ (Angelopoulos, Duchi and Zrnic, 2023): one look at a rate, from some gold labels and many scores."""

import math
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.counts import Counts, Interval
from pickwatch.estimators.fixed_sample.intervals import wilson, z_score
from pickwatch.estimators.sequential.betting import Floats


@dataclass(frozen=True, slots=True)
class Powered:
    """The interval, that of gold alone, the judge's weight λ, and the gold labels that would do as well."""

    rate: Interval
    gold_only: Interval
    weight: float
    effective_gold: float


def prediction_powered(gold: Floats, scores: Floats, judge_only: Floats, *, alpha: float) -> Powered:
    """`gold` is 1 where a pick was wrong and 0 elsewhere, and `scores` the judge's view of those picks."""
    n, n_only = len(gold), len(judge_only)
    gold_only = wilson(Counts(n, int(gold.sum())), alpha=alpha)
    if gold_only is None or n < 2:
        raise ValueError(
            f"PPI needs at least 2 decisions with both a gold label and a judge's score, not {n}"
        )
    spread = float(np.concatenate([scores, judge_only]).var(ddof=1))
    # With one kind of gold label the normal interval would have no width at all.
    if not n_only or spread < 1e-18 or not gold.var():
        return Powered(gold_only, gold_only, 0.0, n)
    covariance = float(np.mean((gold - gold.mean()) * (scores - scores.mean())))
    weight = min(max(covariance / ((1 + n / n_only) * spread), 0.0), 1.0)
    residual = gold - weight * scores
    estimate = float(residual.mean() + weight * judge_only.mean())
    variance = float(residual.var() / n + weight**2 * judge_only.var() / n_only)
    if not variance:
        return Powered(gold_only, gold_only, 0.0, n)
    radius = z_score(alpha) * math.sqrt(variance)
    rate = Interval(*np.clip([estimate, estimate - radius, estimate + radius], 0, 1).tolist())
    return Powered(rate, gold_only, weight, float(gold.var()) / variance)
