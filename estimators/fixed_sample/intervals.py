"""The usual intervals for one look at a sample whose size was fixed in advance. They are approximate."""

import math
from statistics import NormalDist

from pickwatch.estimators.counts import Counts, Interval, Pairs, check_alpha

_BISECTIONS = 60


def z_score(alpha: float) -> float:
    check_alpha(alpha)
    return -NormalDist().inv_cdf(alpha / 2)


def wilson(counts: Counts, *, alpha: float) -> Interval | None:
    z = z_score(alpha)
    if counts.rate is None:
        return None
    centre = (counts.wrong + z**2 / 2) / (counts.n + z**2)
    radius = z * math.sqrt(counts.wrong * (1 - counts.rate) + z**2 / 4) / (counts.n + z**2)
    lo = centre - radius if counts.wrong else 0.0
    hi = centre + radius if counts.wrong < counts.n else 1.0
    return Interval(counts.rate, lo, hi)


def newcombe(before: Counts, after: Counts, *, alpha: float) -> Interval | None:
    """The rise from one window to another, from their Wilson intervals."""
    old, new = wilson(before, alpha=alpha), wilson(after, alpha=alpha)
    if old is None or new is None:
        return None
    rise = new.estimate - old.estimate
    below = math.hypot(new.estimate - new.lo, old.hi - old.estimate)
    above = math.hypot(new.hi - new.estimate, old.estimate - old.lo)
    return Interval(rise, rise - below, rise + above)


def tango(pairs: Pairs, *, alpha: float) -> Interval | None:
    """The score interval for a paired rise. Unlike the normal interval, it keeps its width with no flips."""
    z = z_score(alpha)
    if not pairs.n:
        return None
    lo = -_highest_rise(pairs.n, pairs.fixed, pairs.broken, z)
    return Interval(
        (pairs.broken - pairs.fixed) / pairs.n, lo, _highest_rise(pairs.n, pairs.broken, pairs.fixed, z)
    )


def _highest_rise(n: int, broken: int, fixed: int, z: float) -> float:
    inside, outside = (broken - fixed) / n, 1.0
    for _ in range(_BISECTIONS):
        rise = (inside + outside) / 2
        # The likeliest share of fixed queries, were this the rise, is the root of a quadratic.
        linear = (2 * n - broken + fixed) * rise - broken - fixed
        share = (math.sqrt(max(linear**2 + 8 * n * fixed * rise * (1 - rise), 0)) - linear) / (4 * n)
        is_plausible = (n * rise - broken + fixed) ** 2 <= z**2 * n * (2 * share + rise * (1 - rise))
        inside, outside = (rise, outside) if is_plausible else (inside, rise)
    return outside
