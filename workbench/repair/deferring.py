"""How much to defer: a threshold is fitted on one half of the labelled picks, and judged on the other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, check_share
from pickwatch.estimators.fixed_sample.deferral import cheapest_margin, margin_for_target
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.monitor.verdicts.wording import percent
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Records

DEFAULT_TARGET_EPS = 0.02


@dataclass(frozen=True)
class Costs:
    """Per held-out decision. `untuned` is the cost of the logged selector, were it to defer nothing."""

    deferral: float
    errors: float
    total: float
    untuned: float


@dataclass(frozen=True, kw_only=True)
class Deferral:
    """Every rate is from the held-out half. `eps` is among the accepted picks, and `coverage` their share."""

    threshold: float | None  # None defers every pick
    accepted: int
    defer_rate: float
    coverage: float
    eps: float | None
    eps_lo: float | None
    eps_hi: float | None
    target_eps: float | None
    meets_target: bool | None
    costs: Costs | None


class Goal:
    """To keep ε among the accepted picks within a target, or else to cost least."""

    def __init__(self, target_eps: float | None, defer_cost: float | None, error_cost: float | None) -> None:
        self._target = DEFAULT_TARGET_EPS if target_eps is None else target_eps
        self._prices: tuple[float, float] | None = None
        with as_bad_input():
            check_share("target_eps", self._target)
        if defer_cost is None and error_cost is None:
            return
        if defer_cost is None or error_cost is None or target_eps is not None:
            raise BadInputError("give --target-eps, or else both --defer-cost and --error-cost")
        if not (0 <= defer_cost < math.inf and 0 <= error_cost < math.inf):
            raise BadInputError(f"costs must be finite and at least 0, not {defer_cost} and {error_cost}")
        self._prices = defer_cost, error_cost

    def threshold(self, sureness: Floats, wrong: Floats, alpha: float) -> float | None:
        """`sureness` is a margin or a confidence for each pick, from 0 upward."""
        if self._prices:
            return cheapest_margin(sureness, wrong, defer_cost=self._prices[0], error_cost=self._prices[1])
        return margin_for_target(sureness, wrong, self._target, alpha=alpha)

    def judge(
        self, threshold: float | None, sureness: Floats, wrong: Floats, logged: Counts, alpha: float
    ) -> Deferral:
        accepted = Counts.of(wrong[sureness >= (math.inf if threshold is None else threshold)])
        eps, costs = wilson(accepted, alpha=alpha), None
        if self._prices:
            defer_cost, error_cost = self._prices
            deferral, errors = (
                defer_cost * (logged.n - accepted.n) / logged.n,
                error_cost * accepted.wrong / logged.n,
            )
            costs = Costs(deferral, errors, deferral + errors, error_cost * logged.wrong / logged.n)
        return Deferral(
            threshold=threshold,
            accepted=accepted.n,
            defer_rate=1 - accepted.n / logged.n,
            coverage=accepted.n / logged.n,
            eps=accepted.rate,
            eps_lo=eps.lo if eps else None,
            eps_hi=eps.hi if eps else None,
            target_eps=None if costs else self._target,
            meets_target=None if costs else eps is not None and eps.estimate <= self._target,
            costs=costs,
        )


def undeferred(records: Records, *, lower_is_better: bool = False) -> Iterator[Decision | Label]:
    """With what each deferral or shortlist would have picked. Accepted picks alone would mislead."""
    for each in records:
        if isinstance(each, Decision) and (each.deferred or each.shortlist):
            scores = each.scores or {}
            best = (min if lower_is_better else max)(scores, key=scores.__getitem__, default=None)
            chosen = each.chosen or next(iter(each.shortlist), best)
            wrong = each.wrong if each.chosen and each.target is None else None
            yield replace(each, chosen=chosen, deferred=False, wrong=wrong)
        else:
            yield each


def sentences_on(result: Deferral) -> list[str]:
    sentences = []
    if result.target_eps is not None:
        sentences.append(
            f"The target of {percent(result.target_eps)} is {'met' if result.meets_target else 'not met'}."
        )
    if costs := result.costs:
        sentences.append(
            f"A decision costs {costs.total:.3g}, against {costs.untuned:.3g} as logged:"
            f" {costs.deferral:.3g} in deferrals and {costs.errors:.3g} in mistakes."
        )
    if result.coverage < Rules.min_coverage:
        sentences.append(
            f"A gate blocks a coverage under {percent(Rules.min_coverage)}, unless you lower --min-coverage."
        )
    return sentences


def headline_of(result: Deferral) -> str:
    if result.eps is None:
        return "Every pick is deferred"
    return f"ε is {percent(result.eps)} with {percent(result.defer_rate)} of picks deferred"
