"""Whether two samples look like draws from one population.

These tests choose what is compared, or withhold a verdict. A false alarm costs labels, never correctness.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.estimators.sequential.two_samples import log_likelihood_ratio

# One look at one population passes this log likelihood ratio about once in 2,000.
_SURE = 6.0
# With enough data any two samples differ. Shares within this ratio of each other bias too little to matter.
_MATERIAL = 1.15


def surprise(one: Counts, other: Counts) -> float:
    """The log likelihood ratio of two rates against one, which is half the square of a z-score."""
    return float(log_likelihood_ratio(*np.array([[one.n], [one.wrong], [other.n], [other.wrong]], float))[0])


def rates_differ(one: Counts, other: Counts) -> bool:
    return surprise(one, other) > _SURE


def mixes_differ(one: Mapping[Any, int], other: Mapping[Any, int], *, is_ordered: bool = False) -> bool:
    """Whether some value, or for ordered values some range from the least, has another share."""
    values = sorted({*one, *other})
    if len(values) < 2 or not (any(one.values()) and any(other.values())):
        return False
    table = np.array([[each.get(value, 0) for value in values] for each in (one, other)], float)
    totals = table.sum(axis=1, keepdims=True)
    if is_ordered:
        below = table.cumsum(axis=1)[:, :-1]
        table = np.hstack([below, totals - below])
    fits = log_likelihood_ratio(totals[0], table[0], totals[1], table[1])
    shares = table / totals
    is_material = shares.max(axis=0) > _MATERIAL * shares.min(axis=0)
    if (fits[is_material] > _SURE + math.log(len(values))).any():
        return True
    # Many values may each differ a little. Where they are common enough, twice each fit averages 1.
    is_common = table.sum(axis=0) * totals.min() / totals.sum() >= 5
    k, moved = is_common.sum(), np.abs(shares[0] - shares[1]).sum() / 2
    return (
        not is_ordered
        and moved > _MATERIAL - 1
        and 2 * fits[is_common].sum() > k + 5 * math.sqrt(2 * k) + _SURE
    )


def steady_runs(one: Floats, other: Floats) -> list[int]:
    """The edges that cut two rows of counts into runs, in each of which their ratio is steady."""
    edges, pending = {0, len(one)}, [(0, len(one))]
    while pending:
        start, stop = pending.pop()
        n, hits = (one + other)[start:stop].cumsum(), one[start:stop].cumsum()
        fits = log_likelihood_ratio(n[:-1], hits[:-1], n[-1:] - n[:-1], hits[-1:] - hits[:-1])
        if fits.size and fits.max() > _SURE + math.log(fits.size):
            edges.add(cut := start + int(fits.argmax()) + 1)
            pending += [(start, cut), (cut, stop)]
    return sorted(edges)


def matching_weights(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """Weights of at most 1 that give each stratum the same share of both samples, and lose the least."""
    shared = (before > 0) & (after > 0)
    if not shared.any():
        return np.zeros(len(before)), np.zeros(len(after))
    ratios = np.quantile(after[shared] / before[shared], np.linspace(0, 1, 33), method="nearest")
    kept = np.minimum(after, ratios[:, None] * before)
    best = (kept.sum(axis=1) / (1 + ratios)).argmax()  # which is the precision of the difference
    return kept[best] / ratios[best] / np.maximum(before, 1), kept[best] / np.maximum(after, 1)
