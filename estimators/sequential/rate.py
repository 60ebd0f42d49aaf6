"""The confidence sequence for one error rate, and the test against a fixed ceiling."""

from dataclasses import replace

import numpy as np

from pickwatch.estimators.counts import Counts, Interval, check_alpha, check_share
from pickwatch.estimators.labels_needed import window_spreads
from pickwatch.estimators.sequential.betting import TILTS, Books, bounds, interval_around, stretches
from pickwatch.estimators.verdict import Comparison, decide

# Most weight goes where a rate is told from one about 1.5 times as high or low. The tails are Student's, so
# that no sample size is starved.
_TILT_WEIGHTS = (1 + ((np.log2(TILTS) + 1.3) / 1.5) ** 2 / 3) ** -2
_EVERY_TILT = np.arange(len(TILTS))[None]


def rate_interval(counts: Counts, *, alpha: float) -> Interval | None:
    """Holds the true rate at every count at once, but for a chance of `alpha`/2 on each side."""
    check_alpha(alpha)
    return book_intervals(Books([counts]), alpha=alpha)[0] if counts.n else None


def against_ceiling(counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    """ALLOW when `rate_interval` lies below the ceiling and BLOCK when above. `change` is ε − ceiling."""
    return ceiling_verdict(rate_interval(counts, alpha=alpha), counts, ceiling, alpha=alpha)


def book_intervals(books: Books, *, alpha: float) -> list[Interval]:
    weights, windows = books.log_weights(_TILT_WEIGHTS), np.arange(len(books.n))
    lows, highs = [], []
    for some in stretches(len(windows), len(weights)):
        lows += bounds(books.bets(windows[some], _EVERY_TILT, +1).plus(weights), alpha, start=1.0, end=0.0)
        highs += bounds(books.bets(windows[some], _EVERY_TILT, -1).plus(weights), alpha, start=0.0, end=1.0)
    return list(map(interval_around, books.estimates, lows, highs))


def ceiling_verdict(rate: Interval | None, counts: Counts, ceiling: float, *, alpha: float) -> Comparison:
    check_share("ceiling", ceiling)
    comparison = decide(rate, window_spreads(counts), allow_below=ceiling, block_above=ceiling, alpha=alpha)
    return replace(comparison, change=rate.shifted(-ceiling) if rate else None)
