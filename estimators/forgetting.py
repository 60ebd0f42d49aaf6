"""Tells a skill that got worse (forgetting) from a selector that picks it less often (mis-selection).

Forced results are counted as failures, on the candidates that existed at baseline, so a rise is bad here as
it is for ε.
"""

from dataclasses import dataclass, fields
from enum import StrEnum

from pickwatch.estimators.counts import Counts, Interval, Pairs
from pickwatch.estimators.labels_needed import Spread, pair_spreads, window_spreads
from pickwatch.estimators.sequential.gate import check_gate, compare_paired, compare_unpaired
from pickwatch.estimators.verdict import Comparison, Mode, decide


class Diagnosis(StrEnum):
    STABLE = "STABLE"
    MIS_SELECTION = "MIS-SELECTION"
    FORGETTING = "FORGETTING"
    BOTH = "FORGETTING + MIS-SELECTION"


@dataclass(frozen=True, slots=True)
class Window:
    """ε, the accuracy when the right candidate is forced, and the accuracy after a wrong pick."""

    eps: float
    a_forced: float
    a_wrong: float

    def __post_init__(self) -> None:
        for field in fields(self):
            if not 0 <= (value := getattr(self, field.name)) <= 1:
                raise ValueError(f"{field.name} must be between 0 and 1, not {value}")

    @property
    def a_routed(self) -> float:
        return (1 - self.eps) * self.a_forced + self.eps * self.a_wrong


@dataclass(frozen=True, slots=True)
class Attribution:
    """The change in modelled routed accuracy, and the two parts that add up to it."""

    total: float
    selection: float
    capability: float


def attribute(before: Window, after: Window) -> Attribution:
    """Splits the change in routed accuracy, exactly, between the selector and the skills."""
    eps = (before.eps + after.eps) / 2
    cost_of_a_wrong_pick = (before.a_forced + after.a_forced - before.a_wrong - after.a_wrong) / 2
    return Attribution(
        total=after.a_routed - before.a_routed,
        selection=(before.eps - after.eps) * cost_of_a_wrong_pick,
        capability=(1 - eps) * (after.a_forced - before.a_forced) + eps * (after.a_wrong - before.a_wrong),
    )


def forced_check(
    before: Counts, after: Counts, *, tolerance: float, alpha: float, mode: Mode = "anytime"
) -> Comparison | None:
    """BLOCK if forced failures rose by more than `tolerance`, ALLOW if by less; None without both windows."""
    check_gate(delta=tolerance, alpha=alpha, mode=mode)
    if not (before.n and after.n):
        return None
    rise = compare_unpaired(before, after, delta=tolerance, alpha=alpha, mode=mode).change
    return _beyond(tolerance, rise, window_spreads(before, after), alpha, mode)


def forced_check_paired(
    pairs: Pairs, *, tolerance: float, alpha: float, mode: Mode = "anytime"
) -> Comparison | None:
    rise = compare_paired(pairs, delta=tolerance, alpha=alpha, mode=mode).change
    return _beyond(tolerance, rise, pair_spreads(pairs), alpha, mode)


def _beyond(
    tolerance: float, rise: Interval | None, spreads: list[Spread], alpha: float, mode: Mode
) -> Comparison | None:
    if rise is None:
        return None
    return decide(rise, spreads, allow_below=tolerance, block_above=tolerance, alpha=alpha, mode=mode)


def diagnosis(
    eps_rise: Interval | None, forced_rise: Interval | None, *, tolerance: float
) -> Diagnosis | None:
    """What is shown to have risen by more than `tolerance`. STABLE says only that nothing is."""
    if eps_rise is None and forced_rise is None:
        return None
    misselects, forgets = (rise is not None and rise.lo > tolerance for rise in (eps_rise, forced_rise))
    if forgets:
        return Diagnosis.BOTH if misselects else Diagnosis.FORGETTING
    return Diagnosis.MIS_SELECTION if misselects else Diagnosis.STABLE
