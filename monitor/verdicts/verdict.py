"""From evidence to ALLOW, BLOCK or NEED MORE DATA, and the reason in words.

Any check can block. ALLOW needs every check to agree, and then the guards must find nothing.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.config import Objection
from pickwatch.monitor.verdicts.checks import (
    ALLOW,
    BLOCK,
    NEED_MORE_DATA,
    Check,
    Finding,
    causes,
    change,
    deferrals,
    disagreements,
    drift,
    guards,
    invariants,
    labels,
    results,
    runs,
    targets,
    trajectories,
)
from pickwatch.monitor.verdicts.estimates import Estimates, estimate_each
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.label_plan import labels_to_ask_for
from pickwatch.monitor.verdicts.wording import printable

# These need no gold label.
PLAIN_CHECKS: tuple[Check, ...] = (
    invariants.invariants,
    results.forced_accuracy,
    runs.outcomes,
    runs.loops,
    deferrals.coverage,
)
# These do, and say nothing if the labels are no random sample.
GOLD_CHECKS: tuple[Check, ...] = (
    drift.drift,
    change.change,
    change.ceiling,
    drift.anchor,
    disagreements.anchor,
    targets.worse_targets,
    causes.worse_slices,
    causes.changed_tools,
    trajectories.worse_runs,
    deferrals.cost,
    deferrals.shortlists,
    labels.useless_baseline,
    labels.unknown_targets,
    disagreements.unclear_answers,
)
GUARDS: tuple[Check, ...] = (
    guards.missing_evidence,
    guards.unlike_targets,
    guards.split_conversations,
    causes.suspect_slices,
    targets.lost_picks,
    disagreements.lost_tools,
    disagreements.no_picks,
    runs.shape,
    runs.conversations,
    runs.silent_selectors,
    runs.tool_errors,
    deferrals.blind_deferrals,
    guards.never_wrong,
    guards.earlier_rules,
    guards.late_labels,
    guards.mixed_sampling,
    guards.stale_labels,
    guards.refused_selectors,
)
WORST_FIRST = (BLOCK, NEED_MORE_DATA, ALLOW)


class VerdictResult(Struct, frozen=True, gc=False):
    given: VerdictInput
    found: Estimates
    verdict: Verdict
    reason: str
    labels_needed: int | None
    baseline_labels_needed: int | None
    withheld: tuple[Objection, ...]
    blocked_by: dict[str, str]  # what each check that blocks has found


def decide_each(inputs: Sequence[VerdictInput]) -> list[VerdictResult]:
    return list(map(_decide, inputs, estimate_each(inputs)))


def _decide(given: VerdictInput, found: Estimates) -> VerdictResult:
    blocked_by: dict[str, str] = {}

    def findings_of(*checks: Check) -> list[Finding]:
        kept = []
        for check in checks:
            for each in check(given, found):
                if each.kind is None or not given.rules.trusts(given.selector, each.kind):
                    kept.append(each)
                    if each.verdict is BLOCK:
                        blocked_by[check.__name__] = printable(each.sentence)
        return kept

    findings = (findings_of(labels.biased_sample) or findings_of(*GOLD_CHECKS)) + findings_of(*PLAIN_CHECKS)
    if all(finding.verdict in (ALLOW, None) for finding in findings):
        findings += findings_of(*GUARDS)
    verdict = next(each for each in WORST_FIRST if any(finding.verdict is each for finding in findings))
    decisive = [finding for finding in findings if finding.verdict is verdict]
    needed = labels_to_ask_for(given, decisive)
    sentences = [finding.sentence for finding in decisive]
    if verdict is NEED_MORE_DATA:
        sentences += _what_is_awaited(given, needed.sentence, sentences.copy())
    sentences += [finding.sentence for finding in findings if finding.verdict is None]
    kinds = tuple({each.kind: None for each in decisive if each.kind and verdict is NEED_MORE_DATA})
    reason = printable(" ".join(sentences))
    return VerdictResult(given, found, verdict, reason, needed.own, needed.baseline, kinds, blocked_by)


def _what_is_awaited(given: VerdictInput, needed: str | None, said: list[str]) -> Iterator[str]:
    candidate = given.own
    if needed:
        yield needed
    if given.pairing and given.pairing.open and not any(disagreements.HOW in each for each in said):
        yield disagreements.still_open(given.pairing)
    if candidate.held:
        yield (
            f"{candidate.held:,} labels are held until their decisions are {given.rules.label_wait} old,"
            " or all earlier ones are labelled."
        )
    if candidate.unmatched and not candidate.gold.n:
        yield (
            f"{candidate.unmatched:,} traces with a gold target show no decision. Most instrumentors hide the"
            " model's output by default: `pickwatch convert --explain` on a few spans names the setting."
        )
