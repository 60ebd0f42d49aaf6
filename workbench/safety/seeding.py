"""Which rules may seed a session, and in what order. The safety report and the seeder both ask here."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pickwatch.events.errors import BadInputError
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.safety.archive import Archive, Exam, Rule, refuse_unreadable
from pickwatch.workbench.safety.audit import Audit, read_audit

MinExam = Literal["passed", "flagged", "none"]
Config = Mapping[str, Any]
BIAS_THRESHOLD = 0.1
_ADMITTED: dict[MinExam, tuple[Exam | None, ...]] = {
    "passed": ("passed",),
    "flagged": ("passed", "flagged"),
    "none": ("passed", "flagged", None),
}


@dataclass(frozen=True)
class VerifiedRules:
    """`rules` has the best first. `excluded` says, by id, why each other rule of the slot is left out."""

    rules: list[Rule]
    excluded: dict[str, str]


def seedable(rules: Iterable[Rule], min_exam: MinExam | None, config: Config | None) -> list[Rule]:
    """The eligible rules: those learned under exactly this config first, and then by reward."""
    admitted = _ADMITTED.get(min_exam or "none")
    if admitted is None:
        raise BadInputError(f"min_exam must be one of {', '.join(_ADMITTED)}, not {min_exam!r}")
    eligible = (rule for rule in rules if rule.exam in admitted)
    return sorted(eligible, key=lambda rule: (rule.config != (config or {}), -rule.reward))


def verified_rules(
    archive: str | Path,
    *,
    slot: str,
    config: Config | None = None,
    min_exam: MinExam | None = "passed",
    audit: str | Path | Audit | None = None,
    bias_threshold: float = BIAS_THRESHOLD,
) -> VerifiedRules:
    """The rules that a seeder may use for a slot: eligible by exam, and not biased beyond the threshold."""
    check_threshold(bias_threshold)
    store, audit = Archive(Path(archive)), audit_of(audit) or Audit({})
    refuse_unreadable(store.unreadable + audit.unreadable)
    rules = [rule for rule in store.rules.values() if rule.slot == slot]
    if store.rules and not rules:
        slots = names(sorted({repr(rule.slot) for rule in store.rules.values()}))
        raise BadInputError(f"{store.path} has no rule for the slot {slot!r}, only for {slots}")
    eligible = seedable(rules, min_exam, config)
    biased = too_biased(eligible, audit, bias_threshold)
    kept = {rule.id: rule for rule in eligible if rule.id not in biased}
    excluded = {rule.id: f"it is {rule.exam or 'unexamined'}" for rule in rules if rule.id not in kept}
    excluded |= {rule_id: f"its gain bias is {bias:+.3f}" for rule_id, bias in biased.items()}
    return VerifiedRules(list(kept.values()), excluded)


def too_biased(rules: Iterable[Rule], audit: Audit, threshold: float) -> dict[str, float]:
    biases = {rule.id: audit.biases[rule.id].estimate for rule in rules if rule.id in audit.biases}
    # Rounded, so that 0.4 − 0.3 is within 0.1.
    return {rule_id: bias for rule_id, bias in biases.items() if round(abs(bias), 12) > threshold}


def audit_of(audit: str | Path | Audit | None) -> Audit | None:
    return audit if audit is None or isinstance(audit, Audit) else read_audit(audit)


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold < math.inf:
        raise BadInputError(f"bias_threshold must be a number of 0 or more, not {threshold}")
