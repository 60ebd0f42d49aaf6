"""The anytime-valid gate: did ε rise, and by less than δ?"""

from pickwatch.estimators.betting import Book, gold_book, interval_around
from pickwatch.estimators.counts import Counts, Interval, Pairs, check_alpha, check_share
from pickwatch.estimators.difference import Flips, Windows, highest_difference
from pickwatch.estimators.stakes import tables
from pickwatch.estimators.verdict import Comparison as Comparison
from pickwatch.estimators.verdict import decide, paired_variance, unpaired_variance


def compare_unpaired(before: Counts, after: Counts, *, delta: float, alpha: float) -> Comparison:
    """The verdict from two independent windows of any sizes."""
    change = book_change(gold_book(before), gold_book(after), delta=delta, alpha=alpha)
    return decide(change, delta=delta, alpha=alpha, n=after.n, variance=unpaired_variance(before, after))


def compare_paired(pairs: Pairs, *, delta: float, alpha: float) -> Comparison:
    """The verdict from the same queries put to both versions."""
    check_share("delta", delta)
    check_alpha(alpha)
    change = None
    if pairs.n:
        upper, lower = tables(delta, paired=True)
        hi = highest_difference(Flips(pairs.n, pairs.fixed, pairs.broken), upper, alpha)
        lo = -highest_difference(Flips(pairs.n, pairs.broken, pairs.fixed), lower, alpha)
        change = interval_around((pairs.broken - pairs.fixed) / pairs.n, lo, hi)
    return decide(change, delta=delta, alpha=alpha, n=pairs.n, variance=paired_variance(pairs))


def book_change(before: Book | None, after: Book | None, *, delta: float, alpha: float) -> Interval | None:
    check_share("delta", delta)
    check_alpha(alpha)
    if before is None or after is None:
        return None
    upper, lower = tables(delta, paired=False)
    hi = highest_difference(Windows(before, after), upper, alpha)
    lo = -highest_difference(Windows(after, before), lower, alpha)
    return interval_around(after.estimate - before.estimate, lo, hi)
