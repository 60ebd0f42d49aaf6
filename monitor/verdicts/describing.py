"""A series' counts and verdict, as its status shows them."""

from collections import Counter
from collections.abc import Mapping
from heapq import nsmallest

from pickwatch.estimators import forgetting
from pickwatch.estimators.calibration.judge_quality import judge_quality
from pickwatch.estimators.counts import Counts, Interval
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.details import details_of
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.evidence.question import Question
from pickwatch.monitor.verdicts.status import Confusion, SeriesStatus
from pickwatch.monitor.verdicts.verdict import VerdictResult
from pickwatch.monitor.verdicts.warnings import warnings_of
from pickwatch.monitor.verdicts.worse_targets import worse_targets


def describe(question: Question, result: VerdictResult) -> SeriesStatus:
    given, found, counters = result.given, result.found, question.candidate.counters
    arm, drift, total = given.own, given.drift, counters.total
    effects, judge = attribution(question, given), judge_quality(arm.scored)
    eps, eps_lo, eps_hi = unpacked(found.rate)
    d_eps, d_eps_lo, d_eps_hi = unpacked(found.change.change if found.change else None)
    pairs, disagreements, unanswered = pair_counts(given)
    return SeriesStatus(
        selector=question.selector,
        tag=arm.tag,
        baseline=given.baseline.tag if given.baseline else arm.tag if given.is_baseline else None,
        decision=result.verdict,
        reason=result.reason,
        labels_needed=result.labels_needed,
        baseline_labels_needed=result.baseline_labels_needed,
        withheld=result.withheld,
        blocked_by=result.blocked_by,
        method=found.method,
        pairs=pairs,
        disagreements=disagreements,
        unanswered=unanswered,
        selections=counters.selections.total,
        forced=total("forced"),
        labelled=total("right", "wrong"),
        wrong=total("wrong"),
        counted=arm.gold.n,
        held=arm.held,
        unmatched=arm.unmatched,
        violations=given.violations,
        coverage=_ratio(total("right", "wrong"), counters.selections.total - total("forced", "deferred")),
        deferred=total("deferred"),
        pick_coverage=arm.deferrals.coverage,
        shortlist_size=arm.deferrals.shortlist_size,
        shortlist_recall=arm.deferrals.recall,
        last_label=heard - 1 if (heard := counters[keys.Heard()].last()) else None,
        eps=eps,
        eps_lo=eps_lo,
        eps_hi=eps_hi,
        d_eps=d_eps,
        d_eps_lo=d_eps_lo,
        d_eps_hi=d_eps_hi,
        drift=drift is not None if arm.gold.n and not given.rules.pairs(question.selector) else None,
        drift_since=drift.since if drift else None,
        drift_eps=drift.eps_recent if drift else None,
        warnings=warnings_of(question),
        regressed_targets=found.regressed,
        worse_targets=worse_targets(question, given, found.regressed),
        **details_of(counters, result, confusions_in(question, given)),
        diagnosis=_diagnosis(result),
        routed_accuracy=success_rate(counters, "routed"),
        forced_accuracy=accuracy(sum(arm.probes.values(), Counts())),
        wrong_pick_accuracy=success_rate(counters, "wrong_pick"),
        selection_effect=effects.selection if effects else None,
        capability_effect=effects.capability if effects else None,
        judged=sum(line.total for key, line in counters.family(keys.Total) if key.what == "judged"),
        judge_eps=_judge_eps(counters),
        judged_wrong=arm.scored.gold.wrong,
        judge_recall=judge.recall,
        judge_false_block=judge.false_block,
        judge_ece=judge.ece,
        feedback=total("feedback_right", "feedback_wrong"),
        feedback_wrong=total("feedback_wrong"),
    )


def attribution(question: Question, given: VerdictInput) -> forgetting.Attribution | None:
    """The change in routed accuracy, split between the selector and the skills."""
    if question.baseline is None:
        return None
    a_wrong = [success_rate(each.counters, "wrong_pick") for each in (question.baseline, question.candidate)]
    windows = []
    for gold, probes, own, other in zip(given.compared, given.probes, a_wrong, a_wrong[::-1], strict=True):
        if gold.rate is None or (forced := accuracy(probes)) is None:
            return None
        # A tag with no wrong pick to go by must not make it look as if wrong picks had changed.
        windows.append(forgetting.Window(gold.rate, forced, (other or 0.0) if own is None else own))
    return forgetting.attribute(*windows)


def confusions(tags: list[Counters], shown: int = 5) -> tuple[Confusion, ...]:
    """The commonest wrong picks, among all gold labels."""
    counts = Counter[tuple[str, str, int]]()
    for key, line in (entry for counters in tags for entry in counters.family(keys.Confused)):
        counts[key.target, key.chosen, key.step or 0] += line.total
    return _commonest(counts, shown)


def confusions_in(question: Question, given: VerdictInput) -> tuple[Confusion, ...]:
    """The candidate's, or those of its broken pairs where only queries have targets."""
    return confusions([question.candidate.counters]) or _commonest(
        given.pairing.confusions if given.pairing else {}
    )


def _commonest(counts: Mapping[tuple[str, str, int], int], shown: int = 5) -> tuple[Confusion, ...]:
    return tuple(
        Confusion(*pair[:2], counts[pair], pair[2] or None)
        for pair in nsmallest(shown, counts, lambda p: (-counts[p], p))
    )


def success_rate(counters: Counters, runs: str) -> float | None:
    return _ratio(counters.total(f"{runs}_ok"), counters.total(f"{runs}_ok", f"{runs}_failed"))


def accuracy(failures: Counts) -> float | None:
    return _ratio(failures.n - failures.wrong, failures.n)


def unpacked(interval: Interval | None) -> tuple[float | None, float | None, float | None]:
    return (interval.estimate, interval.lo, interval.hi) if interval else (None, None, None)


def pair_counts(given: VerdictInput) -> tuple[int | None, int | None, int | None]:
    """How many pairs there are, how many of them differ, and how many of those have no answer."""
    if (pairing := given.pairing) is None:
        return None, None, None
    return pairing.whole.pairs.n, pairing.disagreements, len(pairing.open)


def _judge_eps(counters: Counters) -> float | None:
    judge = counters.judge
    scores, judged = (counters[keys.Total(what, judge)].total for what in ("judge_sum", "judged"))
    return _ratio(scores, judged * keys.JUDGE_SCALE)


def _diagnosis(result: VerdictResult) -> str | None:
    """STABLE only once it is shown, and only beside an ALLOW, since it reads as an all-clear."""
    found, tolerance = result.found, result.given.rules.delta
    rises = [each.change if each else None for each in (found.change, found.forced)]
    diagnosis = forgetting.diagnosis(*rises, tolerance=tolerance)
    is_open = result.verdict != "ALLOW" or any(rise and rise.hi >= tolerance for rise in rises)
    return None if diagnosis is forgetting.Diagnosis.STABLE and is_open else diagnosis


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
