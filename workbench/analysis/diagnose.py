"""Says whether accuracy fell because the selector picks wrong, or because the skills got worse."""

from dataclasses import dataclass

from pickwatch.estimators.counts import Counts, Interval, check_share
from pickwatch.estimators.forgetting import Attribution, Diagnosis, diagnosis
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.monitor.verdicts import describing
from pickwatch.monitor.verdicts.evidence.question import Source
from pickwatch.monitor.verdicts.wording import change_in_points, points
from pickwatch.workbench.analysis.compare import compare
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Log, Records

_ADVICE = {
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

    verdict: Diagnosis
    conclusive: bool
    reason: str
    baseline: Accuracies
    current: Accuracies
    d_eps: Interval | None
    d_forced: Interval | None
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
    question, result, notes = compare(baseline, current, rules, mode)
    eps_rise, forced = result.found.change.change if result.found.change else None, result.found.forced
    failure_rise = forced.change if forced else None
    verdict = diagnosis(eps_rise, failure_rise, tolerance=tol)
    if verdict is None:
        raise BadInputError("nothing to diagnose: both windows need `target`, or both `forced_ok`")
    doubts = [
        *_doubts("mis-selection", "target", eps_rise, tol),
        *_doubts("forgetting", "forced_ok", failure_rise, tol),
    ]
    sources = filter(None, (question.baseline, question.candidate))
    before, after = map(_accuracies, sources, result.given.compared, result.given.probes)
    attribution = describing.attribution(question, result.given)
    if attribution and before.a_wrong is None and after.a_wrong is None:
        notes.append("No wrong pick has `routed_ok`, so the attribution takes every wrong pick to fail.")
    return DiagnosisResult(
        verdict=verdict,
        conclusive=not doubts,
        reason=" ".join([_ADVICE[verdict].format(tolerance=points(tol)), *doubts]),
        baseline=before,
        current=after,
        d_eps=eps_rise,
        d_forced=failure_rise.negated() if failure_rise else None,
        attribution=attribution,
        notes=notes,
    )


def _doubts(trouble: str, field: str, rise: Interval | None, tol: float) -> list[str]:
    if rise is None:
        return [f"Without `{field}` in both windows, {trouble} is not measured."]
    if rise.lo <= tol <= rise.hi:
        return [f"There is too little data to rule out {trouble}: {change_in_points(rise)}."]
    return []


def _accuracies(source: Source, gold: Counts, forced: Counts) -> Accuracies:
    return Accuracies(
        labelled=gold.n,
        eps=gold.rate,
        forced_runs=forced.n,
        a_forced=describing.accuracy(forced),
        a_routed=describing.success_rate(source.counters, "routed"),
        a_wrong=describing.success_rate(source.counters, "wrong_pick"),
    )
