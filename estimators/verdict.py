"""From an interval to a verdict, by one rule for every test."""

from dataclasses import dataclass

from pickwatch.estimators.counts import Interval, Verdict
from pickwatch.estimators.labels_needed import Mode as Mode
from pickwatch.estimators.labels_needed import Shortfall, Spread


@dataclass(frozen=True, slots=True)
class Comparison:
    """A verdict and the interval that it was read from. `labels_needed` comes with NEED MORE DATA."""

    verdict: Verdict
    change: Interval | None
    labels_needed: Shortfall | None


def decide(
    change: Interval | None,
    spreads: list[Spread],
    *,
    allow_below: float,
    block_above: float,
    alpha: float,
    mode: Mode = "anytime",
) -> Comparison:
    """The verdict on a change that was measured on samples with these spreads, the candidate's last."""
    if change is not None and change.hi < allow_below:
        return Comparison(Verdict.ALLOW, change, None)
    if change is not None and change.lo > block_above:
        return Comparison(Verdict.BLOCK, change, None)
    estimate = change.estimate if change else 0.0
    shortfall = Shortfall(spreads, allow_below - estimate, estimate - block_above, alpha, mode)
    return Comparison(Verdict.NEED_MORE_DATA, change, shortfall)
