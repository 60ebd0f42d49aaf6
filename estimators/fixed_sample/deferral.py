"""The least margin, or the least confidence, at which a pick is accepted, and not deferred."""

from collections.abc import Iterator

import numpy as np

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.sequential.betting import Floats


def margin_for_target(margins: Floats, wrong: Floats, target_eps: float, *, alpha: float) -> float | None:
    """The least margin whose accepted picks have a Wilson upper bound within the target, if there is one."""
    for margin, accepted in _choices(margins, wrong):
        if accepted.wrong <= target_eps * accepted.n:
            bounds = wilson(accepted, alpha=alpha)
            if bounds is not None and bounds.hi <= target_eps:
                return margin
    return None


def cheapest_margin(margins: Floats, wrong: Floats, *, defer_cost: float, error_cost: float) -> float | None:
    """The margin that costs least in deferrals and accepted mistakes. None defers every pick."""
    choices: list[tuple[float | None, Counts]] = [*_choices(margins, wrong), (None, Counts())]
    return min(choices, key=lambda choice: error_cost * choice[1].wrong - defer_cost * choice[1].n)[0]


def _choices(margins: Floats, wrong: Floats) -> Iterator[tuple[float, Counts]]:
    """Each threshold that makes a difference, rising from 0, with the picks that it accepts."""
    thresholds, level = np.unique(margins, return_inverse=True)
    n, mistakes = (np.bincount(level, weights)[::-1].cumsum()[::-1] for weights in (None, wrong))
    thresholds[0] = 0
    counts = map(Counts, n.tolist(), mistakes.astype(int).tolist())
    return zip(thresholds.tolist(), counts, strict=True)
