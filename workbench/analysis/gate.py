"""The gate on logs and on lists of flags."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from numpy.typing import ArrayLike

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.forgetting import with_forced_check
from pickwatch.estimators.sequential.gate import Comparison, compare_paired, compare_unpaired
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.monitor.verdicts.wording import change_in_points, names, points, violated
from pickwatch.workbench.analysis.matchup import Matchup
from pickwatch.workbench.inputs import as_bad_input, flags


@dataclass(frozen=True, kw_only=True)
class GateResult:
    """`d_eps` is the rise in ε, and `d_forced` the rise in forced accuracy. What is unknown is None."""

    decision: Verdict
    reason: str
    labels_needed: int | None
    d_eps: float | None
    d_eps_lo: float | None
    d_eps_hi: float | None
    eps_before: float | None
    eps_after: float | None
    n_before: int
    n_after: int
    method: str
    mode: Mode
    delta: float
    alpha: float
    d_forced: float | None = None
    d_forced_lo: float | None = None
    d_forced_hi: float | None = None
    regressed_targets: list[str] = field(default_factory=list)
    confusions: tuple[Confusion, ...] = ()
    notes: list[str] = field(default_factory=list)


def gate_eps(
    before_flags: ArrayLike,
    after_flags: ArrayLike,
    *,
    delta: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "anytime",
    paired: bool = False,
) -> GateResult:
    """The verdict from one flag for each decision, true where it was wrong. Pairs go by position."""
    before, after = flags("before_flags", before_flags), flags("after_flags", after_flags)
    if paired and len(before) != len(after):
        raise BadInputError(f"paired flags must be equally many, not {len(before):,} and {len(after):,}")
    counts = Counts.of(before), Counts.of(after)
    with as_bad_input():
        if paired:
            pairs = Pairs(len(after), broken=int((after > before).sum()), fixed=int((after < before).sum()))
            comparison = compare_paired(pairs, delta=delta, alpha=alpha, mode=mode)
        else:
            comparison = compare_unpaired(*counts, delta=delta, alpha=alpha, mode=mode)
    return _on_eps(comparison, counts, "paired" if paired else "unpaired", mode, delta, alpha)


def gate(
    before: Iterable[Decision],
    after: Iterable[Decision],
    *,
    delta: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "anytime",
    paired: bool = False,
    forced_tol: float = 0.02,
    block_regressed_targets: bool = False,
) -> GateResult:
    """The verdict from two windows of decisions: on ε, and on forced accuracy if both have `forced_ok`."""
    matchup = Matchup(
        before, after, delta=delta, forced_tol=forced_tol, alpha=alpha, mode=mode, paired=paired
    )
    result = _on_eps(matchup.eps(), matchup.counts, matchup.method, mode, delta, alpha)
    result = replace(
        result,
        regressed_targets=matchup.regressed(),
        confusions=matchup.after.confusions(),
        notes=matchup.notes,
    )
    result = _with_forced(result, matchup, forced_tol)
    if matchup.after.violations:
        result = _amended(result, Verdict.BLOCK, violated(matchup.after.violations))
    if result.regressed_targets:
        decision = Verdict.BLOCK if block_regressed_targets else result.decision
        result = _amended(result, decision, f"Worse on {names(list(map(repr, result.regressed_targets)))}.")
    if result.decision is Verdict.ALLOW and (skipped := matchup.skipped_that_matter()):
        why = f"ALLOW is withheld: it fails if the candidate's {skipped:,} skipped queries count as wrong."
        return _amended(result, Verdict.NEED_MORE_DATA, why, labels_needed=skipped)
    return result


def _on_eps(
    comparison: Comparison, counts: tuple[Counts, Counts], method: str, mode: Mode, delta: float, alpha: float
) -> GateResult:
    change = comparison.change
    if change is None:
        reason = "Each window needs gold labels: a `target` or `wrong` on its decisions."
    else:
        meaning = {
            Verdict.ALLOW: f"That rules out a rise of {points(delta)}.",
            Verdict.BLOCK: "That is a rise.",
            Verdict.NEED_MORE_DATA: f"It may have held, or risen by {points(delta)}.",
        }
        reason = f"ε changed by {change_in_points(change)}. {meaning[comparison.verdict]}"
    return GateResult(
        decision=comparison.verdict,
        reason=reason,
        labels_needed=comparison.labels_needed,
        d_eps=change.estimate if change else None,
        d_eps_lo=change.lo if change else None,
        d_eps_hi=change.hi if change else None,
        eps_before=counts[0].rate,
        eps_after=counts[1].rate,
        n_before=counts[0].n,
        n_after=counts[1].n,
        method=method,
        mode=mode,
        delta=delta,
        alpha=alpha,
    )


def _with_forced(result: GateResult, matchup: Matchup, tolerance: float) -> GateResult:
    forced = matchup.forced()
    if forced is None or forced.change is None:
        if matchup.before.has_probes or matchup.after.has_probes:
            note = (
                "Forgetting is not checked: that needs `forced_ok` on the baseline's candidates in both logs."
            )
            return replace(result, notes=[*result.notes, note])
        return result
    change = forced.change.negated()
    meaning = {
        Verdict.ALLOW: "The old skills hold.",
        Verdict.BLOCK: "Old skills were forgotten.",
        Verdict.NEED_MORE_DATA: f"It may have fallen by {points(tolerance)}: probe more.",
    }
    return _amended(
        replace(result, d_forced=change.estimate, d_forced_lo=change.lo, d_forced_hi=change.hi),
        with_forced_check(result.decision, forced),
        f"Forced accuracy changed by {change_in_points(change)}. {meaning[forced.verdict]}",
        labels_needed=forced.labels_needed or 0,
    )


def _amended(result: GateResult, decision: Verdict, sentence: str, *, labels_needed: int = 0) -> GateResult:
    needed = max(result.labels_needed or 0, labels_needed) if decision is Verdict.NEED_MORE_DATA else None
    return replace(result, decision=decision, reason=f"{result.reason} {sentence}", labels_needed=needed)
