"""The labels that a gate needs."""

from dataclasses import dataclass

from pickwatch.estimators.counts import Verdict
from pickwatch.estimators.planning import anytime_size, paired_size, window_size
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.inputs import as_bad_input


@dataclass(frozen=True)
class Plan:
    """Sizes are for each window, or in queries if paired. `n` is for one look.

    The anytime gate typically reaches `anytime_verdict` at `n_anytime` if ε moves by `change`, and ALLOW at
    `n_anytime_unchanged` if it holds.
    """

    n: int
    n_anytime: int | None
    anytime_verdict: Verdict | None
    n_anytime_unchanged: int | None
    eps: float
    change: float
    flip_rate: float | None
    delta: float
    alpha: float
    power: float


def plan(
    eps: float,
    change: float,
    *,
    paired: bool = False,
    flip_rate: float | None = None,
    delta: float = 0.02,
    alpha: float = 0.05,
    power: float = 0.8,
) -> Plan:
    if flip_rate is not None and not paired:
        raise BadInputError("--flip-rate needs --paired")
    with as_bad_input():
        if paired:
            # By default no query is wrong in both versions, which is the most that can flip.
            flip_rate = min(1, 2 * eps + change) if flip_rate is None else flip_rate
            n = paired_size(eps, change, flip_rate, alpha=alpha, power=power)
        else:
            n = window_size(eps, change, alpha=alpha, power=power)
        moved, held = (
            anytime_size(eps, each, flip_rate, delta=delta, alpha=alpha) or (None, None)
            for each in (change, 0)
        )
    return Plan(n, moved[0], moved[1], held[0], eps, change, flip_rate, delta, alpha, power)
