"""Finds a rise in a rate inside one series, however long the good run before it.

The alarm is a Shiryaev-Roberts sum. At every second, a share of the stake starts to bet that the rate is
higher after that moment than before it, and the sum must reach the threshold whatever the steady rate is.

At a steady rate each second's bet is a martingale in the order of arrival, so late labels may land in their
own second. A start weighs as much as that second's labels, so over N labels the sum reaches 10⁶/(0.99 α)
with a chance of at most 0.99 α·N/10⁶. The last 1% of α covers a false fall, before which labels are set
aside. The sum that is computed is never larger than that one, so the bound survives any merging of buckets,
though not the dropping of old ones.

After an alarm, the labels since the likeliest start are split again to find the recent rate. Once that is
back down, the episode is set aside and the rest is tested again. Neither step can raise a first alarm.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.counts import check_alpha
from pickwatch.estimators.sequential.betting import Bets, Floats, log_threshold, log_weights, mix, tilted
from pickwatch.estimators.sequential.pick_mix import MixShift as MixShift
from pickwatch.estimators.sequential.pick_mix import mix_shift as mix_shift
from pickwatch.estimators.sequential.two_samples import log_likelihood_ratio

Integers = NDArray[np.int64]

# The chance of any false alarm is at most α in this many steady labels.
HORIZON = 1_000_000

# Each rise in log-odds is paired with each opposite tilt on the earlier labels, given as a share of it. The
# best share is the ratio of recent to earlier labels.
_RISES, _RISE_WEIGHTS = np.array([(0.08, 2), (0.18, 8), (0.37, 32), (0.75, 28), (1.4, 22), (2.8, 8)]).T
_COVERS, _COVER_WEIGHTS = np.array([(1e-5, 24), (0.002, 30), (0.02, 20), (0.08, 16), (0.3, 7), (1.2, 3)]).T
_AFTER, _BEFORE = np.repeat(_RISES, len(_COVERS)), np.outer(_RISES, _COVERS).ravel()
_WEIGHTS = log_weights(np.outer(_RISE_WEIGHTS, _COVER_WEIGHTS).ravel())
# Leaving out a start only loses evidence, and the likeliest ones hold nearly all of it.
_STARTS_KEPT = 800
_MAX_CUTS = 60

# The log likelihood ratio that splits the time since an alarm. It cannot raise one, so may be less sure.
_LATER_CHANGE = 12
# A rate is back once it has given up this share of its rise.
_BACK = 0.75
# With this much more than log(1/α), a fall in a steady million has a chance below α/400 over all splits.
_SURE_FALL = 39


@dataclass(frozen=True, slots=True)
class Drift:
    """The start of the bucket where the rise most likely began, the rate before it, and the rate now."""

    since: int
    eps_before: float
    eps_recent: float


def detect_drift(starts: Integers, n: Integers, wrong: Integers, *, alpha: float) -> Drift | None:
    """The rise that is under way, if any, from buckets in time order, a second wide or merged since."""
    check_alpha(alpha)
    _check_buckets(starts, n, wrong)
    while len(n) > 1:
        splits = _Splits.of(n, wrong)
        if not _alarm(splits, starts, n, alpha):
            # A bad start would hide a later rise, so try again without it.
            fall = splits.likeliest(~splits.rises, at_least=_SURE_FALL - math.log(alpha))
            if not fall:
                return None
            starts, n, wrong = starts[fall:], n[fall:], wrong[fall:]
            continue
        since = splits.likeliest(splits.rises)
        recent = _last_change(n, wrong, since)
        before, now = _rate(n, wrong, 0, since), _rate(n, wrong, recent, len(n))
        peak = _rate(n, wrong, since, recent) if recent > since else now
        if now > peak - _BACK * (peak - before):
            return Drift(int(starts[since]), before, now)
        starts, n, wrong = (np.delete(column, slice(since, recent)) for column in (starts, n, wrong))
    return None


@dataclass(frozen=True, slots=True)
class _Splits:
    """The counts before and after the end of each bucket but the last."""

    n_before: Floats
    wrong_before: Floats
    n_after: Floats
    wrong_after: Floats
    fit: Floats
    rises: NDArray[np.bool]

    @classmethod
    def of(cls, n: Integers, wrong: Integers) -> "_Splits":
        n0, wrong0 = np.cumsum(n[:-1], dtype=float), np.cumsum(wrong[:-1], dtype=float)
        n1, wrong1 = n.sum() - n0, wrong.sum() - wrong0
        return cls(
            n0, wrong0, n1, wrong1, log_likelihood_ratio(n0, wrong0, n1, wrong1), wrong1 * n0 > wrong0 * n1
        )

    def likeliest(self, among: NDArray[np.bool] | bool = True, *, at_least: float = 0) -> int:
        """The first bucket after the best split, or 0 if none fits that well."""
        fit = np.where(among, self.fit, -1)
        return int(fit.argmax()) + 1 if fit.max(initial=-1) >= at_least else 0


def _alarm(splits: _Splits, starts: Integers, n: Integers, alpha: float) -> bool:
    # HORIZON/α, as there is only one side. The reserve in `log_threshold` here pays for _SURE_FALL.
    threshold = log_threshold(alpha) + math.log(HORIZON / 2)
    at_most = np.where(splits.rises, splits.fit + np.log(n[:-1]), -1e9)
    if mix(at_most)[0].item() < threshold:
        return False
    kept = np.argpartition(-at_most, min(_STARTS_KEPT, len(at_most) - 1))[:_STARTS_KEPT, None]
    before = tilted(splits.n_before[kept], splits.wrong_before[kept], -_BEFORE)
    after = tilted(splits.n_after[kept], splits.wrong_after[kept], _AFTER)
    # A start weighs as much as the labels in the second before it. A merged bucket hides where its seconds
    # ended, so its last few labels are credited as if all were right, which costs `toll` × the rate for each.
    toll = after.slope + _BEFORE
    is_merged = np.diff(starts)[kept] > 1
    rate = (splits.wrong_before[kept] + 1) / (splits.n_before[kept] + 1)
    credited = np.where(is_merged, np.minimum(n[kept], np.ceil(2 / (toll * rate))), n[kept])
    linear = is_merged * toll * (credited - 1) / 2
    after = Bets(after.banked + np.log(credited) + _WEIGHTS, after.n, after.slope, linear)
    pooled = (splits.wrong_before[0] + splits.wrong_after[0]) / n.sum()
    return _stays_above(before, after, threshold, near=pooled)


def _stays_above(before: Bets, after: Bets, threshold: float, *, near: float) -> bool:
    """Whether two tangents prove that the log wealth, convex in the steady rate, is never below threshold."""

    def tangent(rate: float) -> tuple[float, float, float]:
        wealth, derivative = (np.ravel(a + b) for a, b in zip(before.at(rate), after.at(rate), strict=True))
        total, shares = mix(wealth)
        return rate, total.item(), float(shares @ derivative)

    left, right = tangent(0.0), tangent(1.0)
    for cut in range(_MAX_CUTS):
        (x0, y0, slope0), (x1, y1, slope1) = left, right
        if min(y0, y1) < threshold:
            return False
        if slope0 >= 0 or slope1 <= 0:
            return True
        meet = (y1 - y0 + slope0 * x0 - slope1 * x1) / (slope0 - slope1)
        if y0 + slope0 * (meet - x0) >= threshold:
            return True
        middle = tangent(meet if cut else near)
        left, right = (middle, right) if middle[2] < 0 else (left, middle)
    return False


def _last_change(n: Integers, wrong: Integers, first: int) -> int:
    while later := _Splits.of(n[first:], wrong[first:]).likeliest(at_least=_LATER_CHANGE):
        first += later
    return first


def _rate(n: Integers, wrong: Integers, first: int, end: int) -> float:
    return float(wrong[first:end].sum() / n[first:end].sum())


def _check_buckets(starts: Integers, n: Integers, wrong: Integers) -> None:
    if not len(starts) == len(n) == len(wrong):
        raise ValueError(
            f"starts, n and wrong must be equally long, not {len(starts)}, {len(n)}, {len(wrong)}"
        )
    if (np.diff(starts) <= 0).any():
        raise ValueError("buckets must be in time order, each with its own start")
    if ((n < 1) | (wrong < 0) | (wrong > n)).any():
        raise ValueError("each bucket needs n of at least 1, and wrong between 0 and n")
