"""How many candidates a verifier can safely choose among, and how large a library may grow."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from pickwatch.estimators.counts import Interval
from pickwatch.estimators.fixed_sample.best_of_n import ScoreModel, critical_eps
from pickwatch.estimators.forgetting import Window
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.analysis.report import report
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Log, Records

_BUDGETS_SHOWN = [2**power for power in range(11)]


@dataclass(frozen=True)
class CandidateBudget:
    """`n_star` is None when more candidates never hurt."""

    n_star: int | None
    accuracy: float | None
    eps_star: float | None
    best_of_n: dict[int, float]


@dataclass(frozen=True)
class LibraryBudget:
    """`max_pool_size` follows the fit, and `safe_pool_size` the worse end of its interval.

    Either is None if no size within a doubling of those measured will do. `capped` means that the search
    stopped at twice the largest pool, and not at the target.
    """

    max_pool_size: int | None
    safe_pool_size: int | None
    capped: bool
    target: float
    a_forced: float
    a_wrong: float
    largest_measured: int
    eps_by_pool_size: dict[int, Interval]
    notes: list[str]

    def routed_accuracy(self, eps: float) -> float:
        return Window(eps, self.a_forced, self.a_wrong).a_routed


def candidate_budget(p: float, dprime: float, eps: float) -> CandidateBudget:
    with as_bad_input():
        model = ScoreModel(p, dprime, eps)
    peak = model.best_budget()
    curve = {n: model.accuracy(n) for n in sorted({*_BUDGETS_SHOWN, peak or 1})}
    return CandidateBudget(peak, curve[peak] if peak else None, critical_eps(p), curve)


def library_budget(
    decisions: Log | Records,
    target: float,
    *,
    a_forced: float | None = None,
    a_wrong: float | None = None,
    alpha: float = 0.05,
) -> LibraryBudget:
    """The largest pool at which modelled routed accuracy is at least `target`."""
    if not 0 < target < 1:
        raise BadInputError(f"the target accuracy must be above 0 and below 1, not {target}")
    found = report(decisions, alpha=alpha)
    if found.trend is None:
        raise BadInputError("a library budget needs right and wrong labelled picks at two or more pool sizes")
    fit, notes = found.trend.fit, found.notes
    if a_forced is None:
        # Skills may decay as a library grows, so the largest pool that has results speaks for them.
        results = (each.a_forced or each.a_right for each in reversed(found.by_pool_size.values()))
        a_forced = _measured(next(filter(None, results), None), 1.0, "a right pick succeeds", notes)
    if a_wrong is None:
        a_wrong = _measured(found.a_wrong, 0.0, "a wrong pick fails", notes)
    sizes = range(max(math.ceil(fit.smallest / 2), 2), 2 * fit.largest + 1)

    def largest(eps_of: Callable[[Interval], float]) -> int | None:
        def falls_short(size: int) -> bool:
            with as_bad_input():
                return Window(eps_of(fit.eps_at(size, alpha=alpha)), a_forced, a_wrong).a_routed < target

        first_short = bisect_left(sizes, True, key=falls_short) if falls_short(sizes[-1]) else len(sizes)
        return sizes[first_short - 1] if first_short else None

    best, safe = largest(lambda eps: eps.estimate), largest(lambda eps: eps.hi)
    shown = sorted({fit.smallest, fit.largest, sizes[-1], *filter(None, (best, safe))})
    curve = {size: fit.eps_at(size, alpha=alpha) for size in shown}
    return LibraryBudget(best, safe, best == sizes[-1], target, a_forced, a_wrong, fit.largest, curve, notes)


def _measured(accuracy: Interval | None, assumed: float, assumption: str, notes: list[str]) -> float:
    if accuracy is None:
        notes.append(f"The log does not say how often {assumption}, so this assumes that it always does.")
    return accuracy.estimate if accuracy else assumed
