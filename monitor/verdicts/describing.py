"""A series' tallies and ruling, as the status shows them."""

from collections.abc import Callable
from functools import partial
from heapq import nsmallest

from msgspec.structs import replace

from pickwatch.estimators import forgetting
from pickwatch.estimators.calibration.judge_quality import judge_quality
from pickwatch.estimators.counts import Counts, Interval
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts.changes import JUDGE_SCALE, Family
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.verdicts.memo import Memo
from pickwatch.monitor.verdicts.status import Confusion, SeriesStatus
from pickwatch.monitor.verdicts.verdict import Ruling, VerdictInput
from pickwatch.monitor.verdicts.warnings import judge_warning, margin_warning, mix_warning

CONFUSIONS_SHOWN = 5
# What each sign is read from, and how.
_EARLY_SIGNS: dict[str, tuple[tuple[Family, ...], Callable[[Counters, float], str | None]]] = {
    "judge": (("counted",), judge_warning),
    "margin": (("margins",), margin_warning),
    "mix": (("picks", "selections"), mix_warning),
}


def describe(
    series: Series,
    tally: Counters,
    other: Counters,
    case: VerdictInput,
    ruling: Ruling,
    rules: Rules,
    memo: Memo,
) -> SeriesStatus:
    """`other` is the baseline's tally, and empty if there is none."""
    # Most decisions have no label, and change only what is filled in here.
    inputs = ruling, case, tally.version("shown", "heard", "confusions"), other.version("shown")
    status = memo("labelled", inputs, lambda: _from_labels(series, tally, other, case, ruling, rules))
    selections = tally.timeline("selections").total
    return replace(
        status,
        selections=selections,
        coverage=_ratio(status.labelled, selections - status.forced),
        warnings=_warnings(tally, rules.alpha, memo),
    )


def _from_labels(
    series: Series, tally: Counters, other: Counters, case: VerdictInput, ruling: Ruling, rules: Rules
) -> SeriesStatus:
    shown, evidence, drift = tally.shown, case.candidate.evidence, case.drift
    effects = _attribution(case, other, tally)
    judge = judge_quality(evidence.scored)
    eps, eps_lo, eps_hi = _unpacked(ruling.rate)
    d_eps, d_eps_lo, d_eps_hi = _unpacked(ruling.change)
    return SeriesStatus(
        selector=series[0],
        tag=series[1],
        baseline=case.baseline.tag if case.baseline else series[1] if case.is_baseline else None,
        decision=ruling.verdict,
        reason=ruling.reason,
        labels_needed=ruling.labels_needed,
        method=ruling.method,
        forced=shown("forced"),
        labelled=shown("right") + shown("wrong"),
        wrong=shown("wrong"),
        counted=evidence.gold.n,
        held=evidence.held,
        unmatched=case.candidate.unmatched,
        violations=case.violations,
        last_label=heard - 1 if (heard := tally.timeline("heard").last()) else None,
        eps=eps,
        eps_lo=eps_lo,
        eps_hi=eps_hi,
        d_eps=d_eps,
        d_eps_lo=d_eps_lo,
        d_eps_hi=d_eps_hi,
        drift=drift is not None if evidence.gold.n and not rules.pairs(series[0]) else None,
        drift_since=drift.since if drift else None,
        drift_eps=drift.eps_recent if drift else None,
        regressed_targets=ruling.regressed,
        confusions=_confusions(tally),
        diagnosis=_diagnosis(ruling, rules.delta),
        routed_accuracy=_ratio(shown("routed_ok"), shown("routed_ok") + shown("routed_failed")),
        forced_accuracy=_accuracy(sum(evidence.probes.values(), Counts())),
        wrong_pick_accuracy=_wrong_pick_accuracy(tally),
        selection_effect=effects.selection if effects else None,
        capability_effect=effects.capability if effects else None,
        judged=shown("judged"),
        judge_eps=_ratio(shown("judge_sum"), shown("judged") * JUDGE_SCALE),
        judged_wrong=evidence.scored.gold.wrong,
        judge_recall=judge.recall,
        judge_false_block=judge.false_block,
        judge_ece=judge.ece,
        feedback=shown("feedback_right") + shown("feedback_wrong"),
        feedback_wrong=shown("feedback_wrong"),
    )


def _warnings(tally: Counters, alpha: float, memo: Memo) -> dict[str, str]:
    return {
        name: text
        for name, (families, check) in _EARLY_SIGNS.items()
        if (text := memo(name, tally.version(*families), partial(check, tally, alpha)))
    }


def _diagnosis(ruling: Ruling, tolerance: float) -> str | None:
    """STABLE only once it is shown, since it would read as an all-clear beside a BLOCK."""
    found = forgetting.diagnosis(ruling.change, ruling.forced_change, tolerance=tolerance)
    is_open = any(rise and rise.hi >= tolerance for rise in (ruling.change, ruling.forced_change))
    return None if found is forgetting.Diagnosis.STABLE and is_open else found


def _attribution(case: VerdictInput, other: Counters, tally: Counters) -> forgetting.Attribution | None:
    if case.baseline is None or not case.old_candidates:
        return None
    before, after = case.baseline.evidence, case.candidate.evidence
    windows = []
    for evidence, names, each in ((before, before.probes, other), (after, case.old_candidates, tally)):
        forced = _accuracy(sum((evidence.probes[name] for name in names), Counts()))
        if evidence.gold.rate is None or forced is None:
            return None
        windows.append(forgetting.Window(evidence.gold.rate, forced, _wrong_pick_accuracy(each) or 0.0))
    return forgetting.attribute(*windows)


def _confusions(tally: Counters) -> tuple[Confusion, ...]:
    top = nsmallest(CONFUSIONS_SHOWN, ((-line.total, key) for key, line in tally.family("confusions")))
    return tuple(Confusion(target, chosen, -negated) for negated, (target, chosen) in top)


def _wrong_pick_accuracy(tally: Counters) -> float | None:
    return _ratio(
        tally.shown("wrong_pick_ok"), tally.shown("wrong_pick_ok") + tally.shown("wrong_pick_failed")
    )


def _accuracy(failures: Counts) -> float | None:
    return _ratio(failures.n - failures.wrong, failures.n)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _unpacked(interval: Interval | None) -> tuple[float | None, float | None, float | None]:
    return (interval.estimate, interval.lo, interval.hi) if interval else (None, None, None)
