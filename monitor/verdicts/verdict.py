"""From evidence to ALLOW, BLOCK or NEED MORE DATA, and the reason in words.

Any check can block. ALLOW needs every check to agree, and then the guards must find nothing.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.estimators.sequential.judge import gold_looks_random
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Check, guards
from pickwatch.monitor.verdicts.checks.change import ceiling, change
from pickwatch.monitor.verdicts.checks.drift import drift
from pickwatch.monitor.verdicts.checks.forced import forced_accuracy
from pickwatch.monitor.verdicts.checks.invariants import invariants
from pickwatch.monitor.verdicts.checks.targets import targets
from pickwatch.monitor.verdicts.estimates import Estimates, estimate_each
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.wording import printable

CHECKS: tuple[Check, ...] = (invariants, drift, change, ceiling, forced_accuracy, targets)
GUARDS: tuple[Check, ...] = (
    guards.missing_decisions,
    guards.late_labels,
    guards.mixed_sampling,
    guards.stale_labels,
)
WORST_FIRST = (BLOCK, NEED_MORE_DATA, ALLOW)


class VerdictResult(Struct, frozen=True, gc=False):
    given: VerdictInput
    found: Estimates
    verdict: Verdict
    reason: str
    labels_needed: int | None


def decide_each(inputs: Sequence[VerdictInput]) -> list[VerdictResult]:
    return list(map(_decide, inputs, estimate_each(inputs)))


def _decide(given: VerdictInput, found: Estimates) -> VerdictResult:
    findings = [finding for check in CHECKS for finding in check(given, found)]
    if all(finding.verdict in (ALLOW, None) for finding in findings):
        findings += [finding for guard in GUARDS for finding in guard(given, found)]
    verdict = next(each for each in WORST_FIRST if any(finding.verdict is each for finding in findings))
    decisive = [finding for finding in findings if finding.verdict is verdict]
    needed = max(finding.labels_needed or 0 for finding in decisive) or None
    sentences = [finding.sentence for finding in decisive]
    if verdict is NEED_MORE_DATA:
        sentences += _what_is_awaited(given, needed)
    if not gold_looks_random(given.candidate.judged, alpha=given.rules.alpha):
        sentences.append(
            "The judge is left out, since the gold labels are no random sample of what it scored."
        )
    sentences += [finding.sentence for finding in findings if finding.verdict is None]
    return VerdictResult(given, found, verdict, printable(" ".join(sentences)), needed)


def _what_is_awaited(given: VerdictInput, needed: int | None) -> Iterator[str]:
    candidate = given.candidate
    if needed:
        yield f"About {needed:,} more labels are needed."
    if candidate.held:
        yield (
            f"{candidate.held:,} labels are held until their decisions are {given.rules.label_wait} old,"
            " or all earlier ones are labelled."
        )
    if candidate.unmatched and not candidate.gold.n:
        yield f"{candidate.unmatched:,} traces with a gold target show no decision."
