"""The labels that a gate needs."""

import math
from dataclasses import dataclass, replace

from pickwatch.estimators.counts import Verdict
from pickwatch.estimators.planning import anytime_size, paired_size, size_with_no_labels, window_size
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.inputs import as_bad_input


@dataclass(frozen=True)
class Plan:
    """Sizes are for each window, or in queries if paired. `n` is for one look.

    The anytime gate typically reaches `anytime_verdict` at `n_anytime` if ε moves by `change`, and ALLOW at
    `n_anytime_unchanged` if it holds. With a `disagreement`, the `labels` are what these sizes take when
    only disagreements are answered, and `n_no_labels` queries give ALLOW with none.
    """

    n: int
    n_anytime: int | None
    anytime_verdict: Verdict | None
    n_anytime_unchanged: int | None
    eps: float | None
    change: float
    flip_rate: float | None
    delta: float
    alpha: float
    power: float
    disagreement: float | None = None
    labels: int | None = None
    labels_unchanged: int | None = None
    n_no_labels: int | None = None


def plan(
    eps: float | None,
    change: float,
    *,
    paired: bool = False,
    flip_rate: float | None = None,
    disagreement: float | None = None,
    delta: float = 0.02,
    alpha: float = 0.05,
    power: float = 0.8,
) -> Plan:
    if flip_rate is not None and not paired and disagreement is None:
        raise BadInputError("--flip-rate needs --paired")
    if disagreement is not None:
        if not 0 <= (flip_rate or 0) <= disagreement <= 1:
            raise BadInputError(f"--disagreement must be between the flip rate and 1, not {disagreement}")
        # By default each disagreement has one right pick. ε cannot move by more than the share that flips.
        flip_rate = disagreement if flip_rate is None else flip_rate
    elif eps is None:
        raise BadInputError("plan requires an argument: --eps, or --disagreement for a paired gate")
    rate = max(-change, 0) if eps is None else eps  # pairs do not depend on it
    if paired and flip_rate is None:
        flip_rate = min(1, 2 * rate + change)  # no query is wrong in both versions, which is the most
    moving = flip_rate if disagreement is None else max(flip_rate or 0, abs(change))
    with as_bad_input():
        if moving is None:
            n = window_size(rate, change, alpha=alpha, power=power)
        else:
            n = paired_size(rate, change, moving, alpha=alpha, power=power)
        moved, held = (
            anytime_size(rate, each, flips, delta=delta, alpha=alpha) or (None, None)
            for each, flips in ((change, moving), (0, flip_rate))
        )
    result = Plan(n, moved[0], moved[1], held[0], eps, change, flip_rate, delta, alpha, power)
    if disagreement is None:
        return result
    return replace(
        result,
        disagreement=disagreement,
        labels=moved[0] and math.ceil(moved[0] * max(disagreement, abs(change))),
        labels_unchanged=held[0] and math.ceil(held[0] * disagreement),
        n_no_labels=size_with_no_labels(disagreement, delta=delta, alpha=alpha),
    )
