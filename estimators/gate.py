"""The gate: did ε rise, and by less than δ?

In `anytime` mode a verdict may be asked for after every label. In `fixed` mode it holds for one look only.
"""

from typing import get_args

from pickwatch.estimators.betting import Book, gold_book, interval_around
from pickwatch.estimators.counts import Counts, Interval, Pairs, check_alpha, check_share
from pickwatch.estimators.difference import Flips, Windows, highest_difference
from pickwatch.estimators.one_look import newcombe, tango
from pickwatch.estimators.stakes import tables
from pickwatch.estimators.verdict import Comparison as Comparison
from pickwatch.estimators.verdict import Mode, decide, pair_spreads, window_spreads


def compare_unpaired(
    before: Counts, after: Counts, *, delta: float, alpha: float, mode: Mode = "anytime"
) -> Comparison:
    """The verdict from two independent windows of any sizes."""
    check_gate(delta=delta, alpha=alpha, mode=mode)
    if mode == "fixed":
        change = newcombe(before, after, alpha=alpha)
    else:
        change = book_change(gold_book(before), gold_book(after), delta=delta, alpha=alpha)
    spreads = window_spreads(before, after)
    return decide(change, spreads, allow_below=delta, block_above=0, alpha=alpha, mode=mode)


def compare_paired(pairs: Pairs, *, delta: float, alpha: float, mode: Mode = "anytime") -> Comparison:
    """The verdict from the same queries put to both versions."""
    check_gate(delta=delta, alpha=alpha, mode=mode)
    change = tango(pairs, alpha=alpha) if mode == "fixed" else _paired_change(pairs, delta, alpha)
    return decide(change, pair_spreads(pairs), allow_below=delta, block_above=0, alpha=alpha, mode=mode)


def check_gate(*, delta: float, alpha: float, mode: Mode = "anytime") -> None:
    check_share("delta", delta)
    check_alpha(alpha)
    if mode not in get_args(Mode):
        raise ValueError(f"mode must be 'anytime' or 'fixed', not {mode!r}")


def book_change(before: Book | None, after: Book | None, *, delta: float, alpha: float) -> Interval | None:
    if before is None or after is None:
        return None
    upper, lower = tables(delta, paired=False)
    hi = highest_difference(Windows(before, after), upper, alpha)
    lo = -highest_difference(Windows(after, before), lower, alpha)
    return interval_around(after.estimate - before.estimate, lo, hi)


def _paired_change(pairs: Pairs, delta: float, alpha: float) -> Interval | None:
    if not pairs.n:
        return None
    upper, lower = tables(delta, paired=True)
    hi = highest_difference(Flips(pairs.n, low=pairs.fixed, high=pairs.broken), upper, alpha)
    lo = -highest_difference(Flips(pairs.n, low=pairs.broken, high=pairs.fixed), lower, alpha)
    return interval_around((pairs.broken - pairs.fixed) / pairs.n, lo, hi)
