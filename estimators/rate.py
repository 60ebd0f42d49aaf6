"""The confidence sequence for one error rate, and the test against a fixed ceiling."""

import numpy as np

from pickwatch.estimators.betting import TILTS, bell, bound, log_weights, tilted
from pickwatch.estimators.counts import Counts, Interval, check_alpha, check_share
from pickwatch.estimators.verdict import Comparison, decide, planning_variance

# Most weight goes where a rate is told from one about 1.5 times as high or low.
RATE_PRIOR = log_weights(bell(np.log2(TILTS), centre=-1.3, width=1.5))


def rate_interval(counts: Counts, *, alpha: float) -> Interval | None:
    """Holds the true rate at every count at once, but for a chance of `alpha`/2 on each side."""
    check_alpha(alpha)
    if counts.rate is None:
        return None
    lo = bound(tilted(counts, +1).plus(RATE_PRIOR), alpha, start=1, end=0)
    hi = bound(tilted(counts, -1).plus(RATE_PRIOR), alpha, start=0, end=1)
    return Interval(counts.rate, lo, hi)


def against_ceiling(counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    """ALLOW when `rate_interval` lies below the ceiling and BLOCK when above. `change` is ε − ceiling."""
    return ceiling_verdict(rate_interval(counts, alpha=alpha), counts, ceiling, alpha=alpha)


def ceiling_verdict(rate: Interval | None, counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    check_share("ceiling", ceiling)
    excess = rate.shifted(-ceiling) if rate else None
    return decide(excess, delta=0, alpha=alpha, n=counts.n, variance=planning_variance(counts))
