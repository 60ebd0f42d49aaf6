"""Says whether accuracy fell because the selector picks wrong, or because the skills got worse."""

from dataclasses import dataclass
from enum import StrEnum

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, Interval, Verdict, check_share
from pickwatch.estimators.forgetting import Attribution, Diagnosis, diagnosis
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.monitor.verdicts import describing
from pickwatch.monitor.verdicts.checks.guards import missing_evidence
from pickwatch.monitor.verdicts.evidence.question import Source
from pickwatch.monitor.verdicts.verdict import decide_each
from pickwatch.monitor.verdicts.wording import change_in_points, points
from pickwatch.workbench.analysis.compare import Comparison
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Log, Records


class NoCause(StrEnum):
    """Verdicts for a version that may not be called stable, although neither cause is shown."""

    UNEXPLAINED = "UNEXPLAINED FALL"
    NEED_MORE_DATA = "NEED MORE DATA"


_ADVICE: dict[Diagnosis | NoCause, str] = {
    NoCause.UNEXPLAINED: "Fewer runs succeed, and neither wrong picks nor probes are shown to explain it.",
    NoCause.NEED_MORE_DATA: "It looks worse, but no cause is shown beyond {tolerance}.",
    Diagnosis.STABLE: "Nothing is shown to have worsened by more than {tolerance}.",
    Diagnosis.MIS_SELECTION: "The selector picks wrong more often: fix the router, retriever or budget.",
    Diagnosis.FORGETTING: "Skills that existed at baseline got worse, even when they are picked.",
    Diagnosis.BOTH: "The selector picks wrong more often, and skills that existed at baseline got worse.",
}


@dataclass(frozen=True)
class Accuracies:
    """One window. Forced runs are those on candidates that existed at baseline."""

    labelled: int
    eps: float | None
    forced_runs: int
    a_forced: float | None
    a_routed: float | None
    a_wrong: float | None


@dataclass(frozen=True)
class DiagnosisResult:
    """`conclusive` is false while ε or forced accuracy is unmeasured, or could be either side of `tol`."""

    verdict: Diagnosis | NoCause
    conclusive: bool
    reason: str
    baseline: Accuracies
    current: Accuracies
    d_eps: Interval | None
    d_forced: Interval | None
    d_routed: Interval | None
    attribution: Attribution | None
    notes: list[str]


def diagnose(
    baseline: Log | Records,
    current: Log | Records,
    *,
    tol: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "fixed",
    paired: bool = False,
) -> DiagnosisResult:
    """A change counts only when its whole interval lies beyond `tol`."""
    with as_bad_input():
        check_share("tol", tol)
    rules = Rules(delta=tol, forced_tol=tol, alpha=alpha, paired=("*",) * paired)
    (question, result, notes), matcher = Comparison(baseline, current, rules, mode).decide()
    eps_rise, forced = result.found.change.change if result.found.change else None, result.found.forced
    failure_rise = forced.change if forced else None
    cause = diagnosis(eps_rise, failure_rise, tolerance=tol)
    sources = list(filter(None, (question.baseline, question.candidate)))
    routed_rise = compare_unpaired(*map(_routed_runs, sources), delta=tol, alpha=alpha, mode=mode).change
    if cause is None:
        raise BadInputError("nothing to diagnose: both windows need `target`, or both `forced_ok`")
    doubts = [
        *_doubts("mis-selection", "target", eps_rise, tol),
        *_doubts("forgetting", "forced_ok", failure_rise, tol),
    ]
    if has_gaps := any(missing_evidence(result.given, result.found)):
        doubts.append("Some runs show no pick, or have no label or result, and they may hide a fall.")
    verdict: Diagnosis | NoCause = cause
    if cause is Diagnosis.STABLE:
        # `gate` has the other mode by default, and either can block where the other does not.
        usual = replace(question, mode="anytime").evidence((lambda _: matcher) if matcher else None)
        blocks = [each for each in (*decide_each([usual]), result) if each.verdict is Verdict.BLOCK]
        verdict = _unless_worse((eps_rise, failure_rise), routed_rise, tol, in_doubt=has_gaps or bool(blocks))
        notes += [f"The gate says BLOCK: {each.reason}" for each in blocks[:1]]
    before, after = map(_accuracies, sources, result.given.compared, result.given.probes)
    attribution = describing.attribution(question, result.given)
    if attribution and before.a_wrong is None and after.a_wrong is None:
        notes.append("No wrong pick has `routed_ok`, so the attribution takes every wrong pick to fail.")
    return DiagnosisResult(
        verdict=verdict,
        conclusive=isinstance(verdict, Diagnosis) and not doubts,
        reason=" ".join([_ADVICE[verdict].format(tolerance=points(tol)), *doubts]),
        baseline=before,
        current=after,
        d_eps=eps_rise,
        d_forced=failure_rise.negated() if failure_rise else None,
        d_routed=routed_rise.negated() if routed_rise else None,
        attribution=attribution,
        notes=notes,
    )


def _unless_worse(
    causes: tuple[Interval | None, ...], routed: Interval | None, tol: float, *, in_doubt: bool
) -> Diagnosis | NoCause:
    """The verdict when no cause is shown. Each interval is on a rise in failures."""
    if routed and routed.lo > tol:
        return NoCause.UNEXPLAINED
    looks_worse = any(rise and rise.estimate > tol for rise in (*causes, routed))
    return NoCause.NEED_MORE_DATA if looks_worse or in_doubt else Diagnosis.STABLE


def _doubts(trouble: str, field: str, rise: Interval | None, tol: float) -> list[str]:
    if rise is None:
        return [f"Without `{field}` in both windows, {trouble} is not measured."]
    if rise.lo <= tol <= rise.hi:
        return [f"There is too little data to rule out {trouble}: {change_in_points(rise)}."]
    return []


def _routed_runs(source: Source) -> Counts:
    """Unforced runs, with their failures as `wrong`."""
    failed = source.counters.total("routed_failed")
    return Counts(source.counters.total("routed_ok") + failed, failed)


def _accuracies(source: Source, gold: Counts, forced: Counts) -> Accuracies:
    return Accuracies(
        labelled=gold.n,
        eps=gold.rate,
        forced_runs=forced.n,
        a_forced=describing.accuracy(forced),
        a_routed=describing.success_rate(source.counters, "routed"),
        a_wrong=describing.success_rate(source.counters, "wrong_pick"),
    )
