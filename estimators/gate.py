"""The anytime-valid gate: did ε rise, and by less than δ?"""

import numpy as np

from pickwatch.estimators.betting import Book, bell, bets_on, bound, gold_book, interval_around, log_weights
from pickwatch.estimators.counts import Counts, Interval, Pairs, check_alpha, check_share
from pickwatch.estimators.difference import Prior, highest_difference, table_for
from pickwatch.estimators.verdict import Comparison as Comparison
from pickwatch.estimators.verdict import decide, planning_variance

# Bets are sized to δ, and to this when δ is smaller still.
_LEAST_SCALE = 1e-3

_SPLITS = ((0.001, 0.08), (0.05, 0.12), (0.2, 0.12), (0.5, 0.58), (0.8, 0.05), (0.95, 0.03), (0.999, 0.02))
_TAILS = ((1 / 64, 0.003), (1 / 16, 0.004), (1 / 4, 0.01), (10, 0.02), (25, 0.01))
ALLOW_PRIOR = Prior((*_TAILS, (0.6, 0.08), (1.2, 0.62), (2.3, 0.2), (4.5, 0.05)), _SPLITS)
BLOCK_PRIOR = Prior(
    (*_TAILS, (0.6, 0.05), (1.3, 0.35), (2.5, 0.43), (5, 0.12)),
    tuple((1 - share, weight) for share, weight in _SPLITS),
)

_PAIRED_LOG_ODDS = np.arange(-11, 4.1, 0.5)
_PAIRED_SLOPES = 1 / (1 + np.exp(-_PAIRED_LOG_ODDS))
_USUAL_FLIP_RATE = 0.03


def compare_unpaired(before: Counts, after: Counts, *, delta: float, alpha: float) -> Comparison:
    """The verdict from two independent windows of any sizes."""
    change = book_change(gold_book(before), gold_book(after), delta=delta, alpha=alpha)
    return decide(change, delta=delta, alpha=alpha, n=after.n, variance=unpaired_variance(before, after))


def book_change(before: Book | None, after: Book | None, *, delta: float, alpha: float) -> Interval | None:
    scale = _scale(delta, alpha)
    if before is None or after is None:
        return None
    hi = highest_difference(before, after, table_for(ALLOW_PRIOR, tested=delta, scale=scale), alpha)
    lo = -highest_difference(after, before, table_for(BLOCK_PRIOR, tested=0.0, scale=scale), alpha)
    return interval_around(after.estimate - before.estimate, lo, hi)


def unpaired_variance(before: Counts, after: Counts) -> float:
    size_ratio = after.n / before.n if before.n and after.n else 1.0
    return planning_variance(after if after.n else before) + planning_variance(before) * size_ratio


def compare_paired(pairs: Pairs, *, delta: float, alpha: float) -> Comparison:
    """The verdict from the same queries put to both versions."""
    scale = _scale(delta, alpha)
    change = None
    if pairs.n:
        # The best stake has odds of about δ to the share of queries that flip.
        prior = log_weights(bell(_PAIRED_LOG_ODDS, centre=np.log(scale / _USUAL_FLIP_RATE) + 0.5, width=1.1))
        up, down = (bets_on(side * _PAIRED_SLOPES, pairs.n, pairs.broken, pairs.fixed) for side in (1, -1))
        lo = bound(up.plus(prior), alpha, start=1, end=-1)
        hi = bound(down.plus(prior), alpha, start=-1, end=1)
        change = Interval((pairs.broken - pairs.fixed) / pairs.n, lo, hi)
    return decide(change, delta=delta, alpha=alpha, n=pairs.n, variance=paired_variance(pairs))


def paired_variance(pairs: Pairs) -> float:
    flips = (pairs.broken + pairs.fixed + _USUAL_FLIP_RATE) / (pairs.n + 1)
    return flips - ((pairs.broken - pairs.fixed) / (pairs.n + 1)) ** 2


def _scale(delta: float, alpha: float) -> float:
    check_share("delta", delta)
    check_alpha(alpha)
    return max(delta, _LEAST_SCALE)
