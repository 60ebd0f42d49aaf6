"""The gate: did ε rise, and by less than δ?

In `anytime` mode a verdict may be asked for after every label. In `fixed` mode it holds for one look only.
"""

from typing import get_args

import numpy as np

from pickwatch.estimators.counts import Counts, Interval, Pairs, check_alpha, check_share
from pickwatch.estimators.fixed_sample.intervals import newcombe, tango
from pickwatch.estimators.labels_needed import pair_spreads, window_spreads
from pickwatch.estimators.sequential.betting import Books, interval_around
from pickwatch.estimators.sequential.difference import Flips, Windows, highest_differences
from pickwatch.estimators.sequential.stakes import tables
from pickwatch.estimators.verdict import Comparison as Comparison
from pickwatch.estimators.verdict import Mode, decide


def compare_unpaired(
    before: Counts, after: Counts, *, delta: float, alpha: float, mode: Mode = "anytime"
) -> Comparison:
    """The verdict from two independent windows of any sizes."""
    check_gate(delta=delta, alpha=alpha, mode=mode)
    if mode == "fixed":
        change = newcombe(before, after, alpha=alpha)
    elif before.n and after.n:
        (change,) = book_changes(Books([before]), Books([after]), delta=delta, alpha=alpha)
    else:
        change = None
    return unpaired_verdict(change, before, after, delta=delta, alpha=alpha, mode=mode)


def unpaired_verdict(
    change: Interval | None,
    before: Counts,
    after: Counts,
    *,
    delta: float,
    alpha: float,
    mode: Mode = "anytime",
) -> Comparison:
    spreads = window_spreads(before, after)
    return decide(change, spreads, allow_below=delta, block_above=0, alpha=alpha, mode=mode)


def compare_paired(pairs: Pairs, *, delta: float, alpha: float, mode: Mode = "anytime") -> Comparison:
    """The verdict from the same queries put to both versions."""
    check_gate(delta=delta, alpha=alpha, mode=mode)
    change = paired_change(pairs, delta, alpha, mode)
    return decide(change, pair_spreads(pairs), allow_below=delta, block_above=0, alpha=alpha, mode=mode)


def check_gate(*, delta: float, alpha: float, mode: Mode = "anytime") -> None:
    check_share("delta", delta)
    check_alpha(alpha)
    if mode not in get_args(Mode):
        raise ValueError(f"mode must be 'anytime' or 'fixed', not {mode!r}")


def book_changes(before: Books, after: Books, *, delta: float, alpha: float) -> list[Interval]:
    """From each window of one to the same window of the other."""
    upper, lower = tables(delta, paired=False)
    highs = highest_differences(Windows(before, after), upper, alpha)
    lows = -highest_differences(Windows(after, before), lower, alpha)
    estimates = np.subtract(after.estimates, before.estimates)
    return list(map(interval_around, estimates.tolist(), lows.tolist(), highs.tolist()))


def paired_change(pairs: Pairs, delta: float, alpha: float, mode: Mode) -> Interval | None:
    if mode == "fixed" or not pairs.n:
        return tango(pairs, alpha=alpha)
    lo, hi = (paired_bound(pairs, side, delta, alpha, mode) for side in (-1, +1))
    return interval_around((pairs.broken - pairs.fixed) / pairs.n, lo, hi)


def paired_bound(pairs: Pairs, side: int, delta: float, alpha: float, mode: Mode) -> float:
    """The upper (+1) or the lower (−1) end of the change, from at least one pair."""
    if mode == "fixed" and (change := tango(pairs, alpha=alpha)):
        return change.hi if side > 0 else change.lo
    upper, lower = tables(delta, paired=True)
    n, broken, fixed = np.array([[pairs.n], [pairs.broken], [pairs.fixed]], float)
    if side > 0:
        return float(highest_differences(Flips(n, low=fixed, high=broken), upper, alpha).item())
    return -float(highest_differences(Flips(n, low=broken, high=fixed), lower, alpha).item())
