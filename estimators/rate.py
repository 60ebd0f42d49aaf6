"""The confidence sequence for one error rate, and the test against a fixed ceiling."""

from dataclasses import replace

import numpy as np

from pickwatch.estimators.betting import TILTS, Book, bound, gold_book, interval_around
from pickwatch.estimators.counts import Counts, Interval, check_alpha, check_share
from pickwatch.estimators.verdict import Comparison, decide, window_spreads

# Most weight goes where a rate is told from one about 1.5 times as high or low. The tails are Student's, so
# that no sample size is starved.
_TILT_WEIGHTS = (1 + ((np.log2(TILTS) + 1.3) / 1.5) ** 2 / 3) ** -2
_EVERY_TILT = np.arange(len(TILTS))


def rate_interval(counts: Counts, *, alpha: float) -> Interval | None:
    """Holds the true rate at every count at once, but for a chance of `alpha`/2 on each side."""
    return book_interval(gold_book(counts), alpha=alpha)


def against_ceiling(counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    """ALLOW when `rate_interval` lies below the ceiling and BLOCK when above. `change` is ε − ceiling."""
    return ceiling_verdict(rate_interval(counts, alpha=alpha), counts, ceiling, alpha=alpha)


def book_interval(book: Book | None, *, alpha: float) -> Interval | None:
    check_alpha(alpha)
    if book is None:
        return None
    weights = book.log_weights(_TILT_WEIGHTS)
    lo = bound(book.up.pick(_EVERY_TILT).plus(weights), alpha, start=1, end=0)
    hi = bound(book.down.pick(_EVERY_TILT).plus(weights), alpha, start=0, end=1)
    return interval_around(book.estimate, lo, hi)


def ceiling_verdict(rate: Interval | None, counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    check_share("ceiling", ceiling)
    comparison = decide(rate, window_spreads(counts), allow_below=ceiling, block_above=ceiling, alpha=alpha)
    return replace(comparison, change=rate.shifted(-ceiling) if rate else None)
