"""The labels that a verdict asks for, on the candidate and on its baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from pickwatch.estimators.labels_needed import Needed, Shortfall
from pickwatch.monitor.verdicts.checks import Finding
from pickwatch.monitor.verdicts.evidence import VerdictInput

HOW = "`pickwatch sample --unanswered`"


class LabelPlan(NamedTuple):
    own: int | None = None
    baseline: int | None = None
    sentence: str | None = None


def labels_to_ask_for(given: VerdictInput, findings: Sequence[Finding]) -> LabelPlan:
    """Enough for every finding. A version that has stopped is asked for no more than it has."""
    own = old = 0
    is_in_reach = True
    for needed in (finding.labels_needed for finding in findings if finding.labels_needed):
        if isinstance(needed, Shortfall):
            # A ceiling is on the tag's whole life, and not only on what is compared.
            within = needed.within(*given.room) if len(needed.spreads) > 1 else needed.cheapest()
            is_in_reach &= within is not None
            needed = within or needed.cheapest()
        own, old = max(own, needed.own), max(old, needed.baseline)
    if not (own or old):
        return LabelPlan()
    sentence = _sentence(given, Needed(own, old))
    if not is_in_reach:
        sentence += " Too few decisions are left to label for that, so run the two side by side."
    if (rows := sum(arm.unanswered for arm in given.arms)) and not any(HOW in f.sentence for f in findings):
        sentence += f" {rows:,} are drawn already, and {HOW} lists them."
    return LabelPlan(own, old if given.baseline else None, sentence)


def _sentence(given: VerdictInput, needed: Needed) -> str:
    if given.baseline is None or (given.pairing and not needed.baseline):
        return f"About {needed.own:,} more labels are needed."
    new, old = given.candidate.tag, given.baseline.tag
    if needed.own and needed.baseline:
        return f"About {needed.own:,} more labels are needed on {new}, and {needed.baseline:,} on {old}."
    lacking, other = (new, old) if needed.own else (old, new)
    return f"About {max(needed):,} more labels are needed on {lacking}, and none on {other}."
