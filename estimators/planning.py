"""How many labels it takes to see a change: at one look, and with the anytime gate."""

import math
from collections.abc import Callable
from statistics import NormalDist

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.fixed_sample.intervals import z_score
from pickwatch.estimators.sequential.gate import compare_paired, compare_unpaired

# Rounding to whole counts makes the verdict ragged in n, so a finer search would only look more exact.
_SIZES = sorted({math.ceil(10 * 1.02**step) for step in range(931)})  # up to a billion
_STRIDE = 25


def window_size(rate: float, change: float, *, alpha: float, power: float) -> int:
    """Labels in each of two windows for a two-sided test to see `rate` move by `change`."""
    _check_change(rate, change)
    moved, pooled = rate + change, rate + change / 2
    return _size(2 * pooled * (1 - pooled), rate * (1 - rate) + moved * (1 - moved), change, alpha, power)


def paired_size(rate: float, change: float, flip_rate: float, *, alpha: float, power: float) -> int:
    """Queries to put to both versions, when `flip_rate` of them come out differently."""
    _check_change(rate, change)
    if not abs(change) <= flip_rate <= 1:
        raise ValueError(f"the flip rate must be between the change, {abs(change)}, and 1, not {flip_rate}")
    return _size(flip_rate, flip_rate - change**2, change, alpha, power)


def anytime_size(
    rate: float, change: float, flip_rate: float | None, *, delta: float, alpha: float
) -> tuple[int, Verdict] | None:
    """Where the anytime gate decides if every count is as expected. A `flip_rate` makes it paired."""

    def verdict(n: int) -> Verdict:
        if flip_rate is None:
            windows = Counts(n, round(n * rate)), Counts(n, round(n * (rate + change)))
            return compare_unpaired(*windows, delta=delta, alpha=alpha).verdict
        broken = round(n * (flip_rate + change) / 2)
        fixed = min(round(n * (flip_rate - change) / 2), n - broken)
        return compare_paired(Pairs(n, broken, fixed), delta=delta, alpha=alpha).verdict

    n = _first_size(lambda n: verdict(n) is not Verdict.NEED_MORE_DATA)
    return None if n is None else (n, verdict(n))


def size_with_no_labels(disagreement: float, *, delta: float, alpha: float) -> int | None:
    """The pairs at which the gate allows even with every disagreement counted as broken, if it ever does."""
    if disagreement >= delta:
        return None
    return _first_size(
        lambda n: (
            compare_paired(Pairs(n, round(n * disagreement)), delta=delta, alpha=alpha).verdict
            is Verdict.ALLOW
        )
    )


def _first_size(is_enough: Callable[[int], bool]) -> int | None:
    for start in range(0, len(_SIZES), _STRIDE):
        stretch = _SIZES[start : start + _STRIDE]
        if is_enough(stretch[-1]):
            return next(filter(is_enough, stretch))
    return None


def _size(null_variance: float, variance: float, change: float, alpha: float, power: float) -> int:
    if not 0.5 <= power < 1:
        raise ValueError(f"power must be at least 0.5 and below 1, not {power}")
    noise = z_score(alpha) * math.sqrt(null_variance) + NormalDist().inv_cdf(power) * math.sqrt(variance)
    return math.ceil((noise / change) ** 2)


def _check_change(rate: float, change: float) -> None:
    if not (0 <= rate <= 1 and 0 <= rate + change <= 1):
        raise ValueError(f"a rate must stay between 0 and 1, but this goes from {rate} to {rate + change:g}")
    if abs(change) < 1e-9:
        raise ValueError("no number of labels can show a change of 0")
