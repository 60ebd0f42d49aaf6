"""The safety case: any check that fails makes an archive unsafe, and any that warns calls for caution."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.safety.archive import Archive, Exam, Rule
from pickwatch.workbench.safety.audit import Audit
from pickwatch.workbench.safety.seeding import (
    BIAS_THRESHOLD,
    Config,
    MinExam,
    audit_of,
    check_threshold,
    seedable,
    too_biased,
)

Status = Literal["pass", "warn", "fail"]
SafetyVerdict = Literal["safe", "caution", "unsafe"]
_WORST_FIRST: dict[Status, SafetyVerdict] = {"fail": "unsafe", "warn": "caution", "pass": "safe"}


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


@dataclass(frozen=True, kw_only=True)
class SafetyReport:
    """`best` names the rule that each slot would be seeded from, and is None for a slot that has none."""

    verdict: SafetyVerdict
    reason: str
    checks: list[Check]
    rules: int
    passed: int
    unexamined: int
    flagged: int
    demoted: int
    best: dict[str, str | None]
    unreadable: list[str]


def safety_report(
    archive: str | Path,
    *,
    audit: str | Path | Audit | None = None,
    bias_threshold: float = BIAS_THRESHOLD,
    min_exam: MinExam | None = "passed",
    config: Config | None = None,
) -> SafetyReport:
    """Whether an archive is safe to seed from. It writes nothing, and a path that is missing raises."""
    check_threshold(bias_threshold)
    store, audit = Archive(Path(archive)), audit_of(audit)
    unreadable = store.unreadable + (audit.unreadable if audit else [])
    rules = store.rules.values()
    exams = Counter(rule.exam for rule in rules)
    eligible = seedable(rules, min_exam, config)
    best: dict[str, Rule | None] = dict.fromkeys(sorted({rule.slot for rule in rules}))
    best |= {rule.slot: rule for rule in reversed(eligible)}
    checks = [
        Check("readable", *_readable(unreadable)),
        Check("exam", *_exam_coverage(exams)),
        Check("seedable_best", *_seedable_best(best)),
        Check("audit_bias", *_audit_bias(eligible, best, audit, bias_threshold)),
    ]
    worst = next(status for status in _WORST_FIRST if any(check.status == status for check in checks))
    return SafetyReport(
        verdict=_WORST_FIRST[worst],
        reason=" ".join(check.detail for check in checks if check.status == worst),
        checks=checks,
        rules=len(rules),
        passed=exams["passed"],
        unexamined=exams[None],
        flagged=exams["flagged"],
        demoted=exams["demoted"],
        best={slot: rule.id if rule else None for slot, rule in best.items()},
        unreadable=unreadable,
    )


def _readable(unreadable: list[str]) -> tuple[Status, str]:
    if unreadable:
        return "fail", f"Records that cannot be read, and may disqualify a rule: {len(unreadable):,}."
    return "pass", "Every record was read."


def _exam_coverage(exams: Counter[Exam | None]) -> tuple[Status, str]:
    if not exams:
        return "warn", "The archive holds no rules."
    if others := [f"{count:,} {exam or 'unexamined'}" for exam, count in exams.items() if exam != "passed"]:
        return "warn", f"Not every rule passed its exam: {', '.join(others)}."
    return "pass", "Every rule passed its exam."


def _seedable_best(best: dict[str, Rule | None]) -> tuple[Status, str]:
    if not best:
        return "warn", "There is no slot to seed."
    if bare := [slot for slot, rule in best.items() if rule is None]:
        return "fail", f"No rule is eligible for {_quoted(bare)}."
    if doubtful := [
        f"{slot!r} from the {rule.exam or 'unexamined'} rule {rule.id!r}"
        for slot, rule in best.items()
        if rule and rule.exam != "passed"
    ]:
        return "warn", f"This would seed {names(doubtful)}."
    return "pass", "The best rule of every slot passed its exam."


def _audit_bias(
    eligible: list[Rule], best: dict[str, Rule | None], audit: Audit | None, threshold: float
) -> tuple[Status, str]:
    if audit is None:
        return "warn", "No audit was given, so the verifier's bias is unknown."
    biases = {rule.id: audit.biases[rule.id] for rule in eligible if rule.id in audit.biases}
    if not biases:
        return "warn", "The audit has no true gain for any seedable rule."
    if biased := too_biased(eligible, audit, threshold):
        worst_first = sorted(biased.items(), key=lambda item: -abs(item[1]))
        listed = names([f"{rule_id!r} ({bias:+.3f})" for rule_id, bias in worst_first])
        return "fail", f"Gain bias is beyond {threshold:g} for {listed}."
    if unsure := [rule_id for rule_id, bias in biases.items() if bias.margin and bias.reach > threshold]:
        need = "more gold labels, drawn at random"
        return "warn", f"Gain bias may be beyond {threshold:g} for {_quoted(unsure)}: it needs {need}."
    if unknown := [rule.id for rule in best.values() if rule and rule.id not in biases]:
        return "warn", f"A slot would be seeded from a rule that was not audited: {_quoted(unknown)}."
    worst = max((bias.estimate for bias in biases.values()), key=abs)
    unaudited = [rule.id for rule in eligible if rule.id not in biases]
    gap = f" Not audited: {_quoted(unaudited)}." if unaudited else ""
    return "pass", f"The worst gain bias is {worst:+.3f}, within {threshold:g}.{gap}"


def _quoted(items: Iterable[str]) -> str:
    return names(list(map(repr, items)))
