"""From evidence to ALLOW, BLOCK or NEED MORE DATA, and the reason in words.

Each check gives a finding. Any BLOCK blocks. ALLOW needs a check on ε to allow and every other to agree, and
then the guards, which can only withhold it, must find nothing.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from msgspec import Struct

from pickwatch.estimators.counts import Counts, Interval, Judged, Pairs, Verdict
from pickwatch.estimators.forgetting import forced_check, forced_check_paired
from pickwatch.estimators.sequential.drift import Drift
from pickwatch.estimators.sequential.gate import Comparison, compare_paired
from pickwatch.estimators.sequential.judge import (
    Sample,
    compare_each_judged,
    compare_judged,
    gold_looks_random,
    judged_against_ceiling,
    judged_intervals,
)
from pickwatch.estimators.sequential.rate import ceiling_verdict
from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired
from pickwatch.monitor.config import Duration, Rules
from pickwatch.monitor.verdicts.evidence import Evidence, Replay
from pickwatch.monitor.verdicts.memo import Memo
from pickwatch.monitor.verdicts.turns import in_turns
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    moment,
    names,
    percent,
    points,
    rate_in_percent,
    violated,
)

ALLOW, BLOCK, NEED_MORE_DATA = Verdict.ALLOW, Verdict.BLOCK, Verdict.NEED_MORE_DATA
_NO_JUDGE = Judged()
Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Arm(Struct, frozen=True, gc=False):
    """One tag's part in a comparison."""

    tag: str
    evidence: Evidence
    unmatched: int
    mixed_sampling: bool


class VerdictInput(Struct, frozen=True, gc=False):
    """All that a verdict depends on."""

    candidate: Arm
    baseline: Arm | None
    is_baseline: bool
    side_by_side: bool
    replay: Replay | None  # set when the selector is paired
    old_candidates: frozenset[str]  # of the candidate's probed targets, those that the baseline had too
    drift: Drift | None
    wrong_label_delay: float  # above 0 while wrong labels are measurably late and some may be missing
    stale: bool
    violations: int


class Finding(Struct, frozen=True, gc=False):
    verdict: Verdict
    sentence: str
    labels_needed: int | None = None


class Ruling(Struct, frozen=True, gc=False):
    verdict: Verdict
    reason: str
    labels_needed: int | None
    method: str
    rate: Interval | None
    change: Interval | None
    forced_change: Interval | None
    regressed: tuple[str, ...]


def rule_each(memos: Sequence[Memo], cases: Sequence[VerdictInput], rules: Rules) -> list[Ruling]:
    """The intervals are most of the cost. They are computed together, and only where the counts are new."""
    alpha = rules.alpha
    rates = _estimates(
        "rate",
        memos,
        [_sample(case.candidate, alpha, with_unmatched=False) for case in cases],
        partial(judged_intervals, alpha=alpha),
    )
    unpaired = _estimates(
        "change",
        memos,
        [_unpaired_samples(case, alpha, with_unmatched=False) for case in cases],
        partial(compare_each_judged, delta=rules.delta, alpha=alpha),
    )
    return [
        _rule(case, rate, comparison or _paired(case, rules, with_unmatched=False), rules)
        for case, rate, comparison in in_turns(zip(cases, rates, unpaired, strict=True))
    ]


def _estimates(
    slot: str,
    memos: Sequence[Memo],
    questions: Sequence[Question | None],
    answer: Callable[[list[Question]], list[Answer]],
) -> list[Answer | None]:
    def answers(_: object, new: list[Question | None]) -> list[Answer | None]:
        distinct = [question for question in dict.fromkeys(new) if question is not None]
        found: dict[Question | None, Answer] = dict(zip(distinct, answer(distinct), strict=True))
        return [found.get(question) for question in new]

    return Memo.of_each(slot, memos, questions, answers)


def _rule(case: VerdictInput, rate: Interval | None, comparison: Comparison | None, rules: Rules) -> Ruling:
    forced = _forced(case, rules)
    regressed = _regressed(case, rules.alpha)
    findings = [
        *([Finding(BLOCK, violated(case.violations))] if case.violations else []),
        *_drift_findings(case.drift, rules),
        *_change_findings(case, comparison, rules),
        *_ceiling_findings(case, rate, rules),
    ]
    if comparison is None and rules.max_eps is None:
        findings.append(Finding(NEED_MORE_DATA, _nothing_to_compare(case)))
    findings += _forced_findings(case, forced, rules)
    if regressed and rules.block_regressed_targets:
        findings.append(Finding(BLOCK, "A target that gets worse is set to block."))
    if all(finding.verdict is ALLOW for finding in findings):
        findings += [Finding(NEED_MORE_DATA, f"ALLOW is withheld: {why}") for why in _objections(case, rules)]

    verdict = next(v for v in (BLOCK, NEED_MORE_DATA, ALLOW) if any(f.verdict is v for f in findings))
    decisive = [finding for finding in findings if finding.verdict is verdict]
    needed = max((finding.labels_needed or 0 for finding in decisive), default=0) or None
    sentences = [finding.sentence for finding in decisive] + _remarks(case, verdict, needed, regressed, rules)
    return Ruling(
        verdict=verdict,
        reason=" ".join(sentences),
        labels_needed=needed,
        method=_method(case, rules.alpha),
        rate=rate,
        change=comparison.change if comparison else None,
        forced_change=forced.change if forced else None,
        regressed=regressed,
    )


# A case changes more often than the counts that each of these takes, and they cost up to milliseconds.
_against_ceiling = lru_cache(maxsize=4096)(judged_against_ceiling)
_compare_unpaired = lru_cache(maxsize=4096)(compare_judged)
_compare_paired = lru_cache(maxsize=4096)(compare_paired)
_forced_check = lru_cache(maxsize=4096)(forced_check)
_looks_random = lru_cache(maxsize=4096)(gold_looks_random)


def _sample(side: Arm, alpha: float, *, with_unmatched: bool) -> Sample:
    evidence, unmatched = side.evidence, side.unmatched * with_unmatched
    counts = evidence.gold + Counts(unmatched, unmatched) if unmatched else evidence.gold
    return counts, evidence.judged if _looks_random(evidence.judged, alpha=alpha) else _NO_JUDGE


def _unpaired_samples(
    case: VerdictInput, alpha: float, *, with_unmatched: bool
) -> tuple[Sample, Sample] | None:
    if case.baseline is None or case.replay is not None:
        return None
    before = _sample(case.baseline, alpha, with_unmatched=with_unmatched)
    return before, _sample(case.candidate, alpha, with_unmatched=with_unmatched)


def _paired(case: VerdictInput, rules: Rules, *, with_unmatched: bool) -> Comparison | None:
    if case.baseline is None or case.replay is None:
        return None
    broken, fixed = case.candidate.unmatched * with_unmatched, case.baseline.unmatched * with_unmatched
    pairs = case.replay.gold + Pairs(broken + fixed, broken, fixed)
    return _compare_paired(pairs, delta=rules.delta, alpha=rules.alpha)


def _comparison_with_unmatched(case: VerdictInput, rules: Rules) -> Comparison | None:
    if samples := _unpaired_samples(case, rules.alpha, with_unmatched=True):
        return _compare_unpaired(*samples[0], *samples[1], delta=rules.delta, alpha=rules.alpha)
    return _paired(case, rules, with_unmatched=True)


def _ceiling_with_unmatched(case: VerdictInput, rules: Rules) -> Comparison | None:
    if rules.max_eps is None:
        return None
    sample = _sample(case.candidate, rules.alpha, with_unmatched=True)
    return _against_ceiling(*sample, rules.max_eps, alpha=rules.alpha)


def _forced(case: VerdictInput, rules: Rules) -> Comparison | None:
    if case.baseline is None:
        return None
    if case.replay is not None and case.replay.probes.n:
        return forced_check_paired(case.replay.probes, tolerance=rules.forced_tol, alpha=rules.alpha)
    before = sum(case.baseline.evidence.probes.values(), Counts())
    after = sum((case.candidate.evidence.probes[name] for name in case.old_candidates), Counts())
    return _forced_check(before, after, tolerance=rules.forced_tol, alpha=rules.alpha)


def _regressed(case: VerdictInput, alpha: float) -> tuple[str, ...]:
    if case.baseline is None:
        return ()
    if case.replay is not None:
        return tuple(regressed_targets_paired(case.replay.targets, alpha=alpha))
    return tuple(
        regressed_targets(case.baseline.evidence.targets, case.candidate.evidence.targets, alpha=alpha)
    )


def _method(case: VerdictInput, alpha: float) -> str:
    if case.replay is not None:
        return "paired"
    sides = filter(None, (case.candidate, case.baseline))
    is_assisted = any(_sample(side, alpha, with_unmatched=False)[1].gold.n for side in sides)
    return "judge-assisted" if is_assisted else "unpaired"


def _drift_findings(drift: Drift | None, rules: Rules) -> list[Finding]:
    if drift is None or drift.eps_recent - drift.eps_before <= rules.delta:
        return []
    return [Finding(BLOCK, _drift_sentence(drift))]


def _drift_sentence(drift: Drift) -> str:
    before, now = percent(drift.eps_before), percent(drift.eps_recent)
    return f"ε drifted from {before} to {now} at about {moment(drift.since)}."


def _change_findings(case: VerdictInput, comparison: Comparison | None, rules: Rules) -> list[Finding]:
    if comparison is None or case.baseline is None:
        return []
    baseline = case.baseline
    if comparison.change is not None:
        ending = {
            ALLOW: "so it fell"
            if comparison.change.hi < 0
            else f"so any rise is under {points(rules.delta)}",
            BLOCK: "so it rose",
            NEED_MORE_DATA: f"which leaves open both no rise and one of {points(rules.delta)}",
        }[comparison.verdict]
        sentence = f"Against {baseline.tag}, ε changed by {change_in_points(comparison.change)}, {ending}."
    elif not case.candidate.evidence.gold.n:
        sentence = _no_labels(case.candidate.evidence)
    elif not baseline.evidence.gold.n:
        sentence = f"The baseline, {baseline.tag}, has no gold label that counts."
    else:
        sentence = f"The selector is paired, and no labelled query_id is shared with {baseline.tag}."
    return [Finding(comparison.verdict, sentence, comparison.labels_needed)]


def _ceiling_findings(case: VerdictInput, rate: Interval | None, rules: Rules) -> list[Finding]:
    if rules.max_eps is None or (rate is None and case.baseline is not None):
        return []
    ceiling = ceiling_verdict(rate, case.candidate.evidence.gold, rules.max_eps, alpha=rules.alpha)
    if rate is None:
        return [Finding(NEED_MORE_DATA, _no_labels(case.candidate.evidence), ceiling.labels_needed)]
    place = {ALLOW: "under", BLOCK: "over", NEED_MORE_DATA: "too near"}[ceiling.verdict]
    sentence = f"ε is {rate_in_percent(rate)}, {place} the ceiling of {percent(rules.max_eps)}."
    return [Finding(ceiling.verdict, sentence, ceiling.labels_needed)]


def _forced_findings(case: VerdictInput, forced: Comparison | None, rules: Rules) -> list[Finding]:
    if forced is None or forced.change is None:
        before = case.baseline and case.baseline.evidence
        after = case.candidate.evidence
        both_probed = before and all(each.probes or each.held_probes for each in (before, after))
        if before and both_probed and (before.held_probes or after.held_probes):
            return [
                Finding(NEED_MORE_DATA, "The results of forced runs are held until the label wait is over.")
            ]
        return []
    ending = {
        ALLOW: "so the old skills hold",
        BLOCK: "so old skills were forgotten",
        NEED_MORE_DATA: f"which leaves open a fall of {points(rules.forced_tol)}",
    }[forced.verdict]
    sentence = f"Forced accuracy changed by {change_in_points(forced.change.negated())}, {ending}."
    return [Finding(forced.verdict, sentence, forced.labels_needed)]


def _objections(case: VerdictInput, rules: Rules) -> list[str]:
    """Why evidence that looks good enough cannot be trusted."""
    objections = []
    if case.candidate.unmatched:
        checks = _comparison_with_unmatched(case, rules), _ceiling_with_unmatched(case, rules)
        if any(check is not None and check.verdict is not ALLOW for check in checks):
            objections.append(
                f"{case.candidate.unmatched:,} traces with a gold target show no decision,"
                " and it does not hold with those counted as wrong."
            )
    if case.wrong_label_delay:
        objections.append(
            f"wrong labels come later than right ones, up to {Duration(case.wrong_label_delay)} after their"
            f" decision, so ε reads too low. Raise the label wait from {rules.label_wait}."
        )
    objections += [
        f"the spans of {side.tag} were sampled at mixed rates, which biases ε. Tap them before the sampler."
        for side in (case.candidate, case.baseline)
        if side is not None and side.mixed_sampling
    ]
    if case.stale:
        objections.append(f"no new gold label has come for {rules.stale_after}.")
    return objections


def _nothing_to_compare(case: VerdictInput) -> str:
    if case.is_baseline:
        return "This is the baseline."
    missing = "" if case.candidate.evidence.gold.n else f"{_no_labels(case.candidate.evidence)} "
    return f"{missing}No earlier tag can serve as a baseline: name one, or set a ceiling on ε."


def _no_labels(evidence: Evidence) -> str:
    if evidence.held:
        return "No gold label counts yet."
    return "There are no gold labels: draw decisions to label with `pickwatch sample`."


def _remarks(
    case: VerdictInput, verdict: Verdict, needed: int | None, regressed: tuple[str, ...], rules: Rules
) -> list[str]:
    remarks, candidate = [], case.candidate
    if needed:
        remarks.append(f"About {needed:,} more labels are needed.")
    if verdict is NEED_MORE_DATA and candidate.evidence.held:
        remarks.append(
            f"{candidate.evidence.held:,} labels are held until their decisions are {rules.label_wait} old,"
            " or all earlier ones are labelled."
        )
    if verdict is NEED_MORE_DATA and candidate.unmatched and not candidate.evidence.gold.n:
        remarks.append(f"{candidate.unmatched:,} traces with a gold target show no decision.")
    if not _looks_random(candidate.evidence.judged, alpha=rules.alpha):
        remarks.append("The judge is left out, since the gold labels are no random sample of what it scored.")
    if regressed:
        remarks.append(f"Worse on {names(regressed)}.")
    if case.drift is not None and not _drift_findings(case.drift, rules):
        remarks.append(_drift_sentence(case.drift))
    if case.baseline and case.baseline.evidence.gold.n and not case.side_by_side and case.replay is None:
        remarks.append("The two never ran side by side, so the traffic may differ too.")
    return remarks
