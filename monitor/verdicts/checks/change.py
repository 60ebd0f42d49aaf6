"""Did ε rise over the baseline's, and does it stay under the ceiling?"""

from collections.abc import Iterator

from pickwatch.estimators.sequential.rate import ceiling_verdict
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import Arm, VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    percent,
    points,
    rate_in_percent,
)


def change(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    baseline, candidate, comparison = given.baseline, given.candidate, found.change
    if baseline is None or comparison is None:
        if given.rules.max_eps is None:
            yield Finding(NEED_MORE_DATA, _nothing_to_compare(given))
        return
    if comparison.change is not None:
        delta = points(given.rules.delta)
        meaning = {
            ALLOW: "So it fell." if comparison.change.hi < 0 else f"So any rise is under {delta}.",
            BLOCK: "So it rose.",
            NEED_MORE_DATA: f"That is too uncertain to tell no change from {delta} worse.",
        }[comparison.verdict]
        sentence = f"Against {baseline.tag}, ε changed by {change_in_points(comparison.change)}. {meaning}"
    elif not candidate.gold.n:
        sentence = _no_labels(candidate)
    elif not baseline.gold.n:
        sentence = f"No gold label of {baseline.tag} counts, so there is nothing to compare with."
    else:
        sentence = f"The selector is paired, but shares no labelled query_id or event_id with {baseline.tag}."
    yield Finding(comparison.verdict, sentence, comparison.labels_needed)
    if baseline.gold.n and not given.side_by_side and given.pairing is None:
        yield Finding(None, "The two never ran side by side, so the traffic may differ too.")


def ceiling(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    most, rate = given.rules.max_eps, found.rate
    if most is None or (rate is None and given.baseline is not None):
        return
    result = ceiling_verdict(rate, given.candidate.gold, most, alpha=given.rules.alpha)
    if rate is None:
        yield Finding(NEED_MORE_DATA, _no_labels(given.candidate), result.labels_needed)
    else:
        place = {ALLOW: "under", BLOCK: "over", NEED_MORE_DATA: "too near"}[result.verdict]
        sentence = f"ε is {rate_in_percent(rate)}, {place} the ceiling of {percent(most)}."
        yield Finding(result.verdict, sentence, result.labels_needed)


def _nothing_to_compare(given: VerdictInput) -> str:
    if given.is_baseline:
        return "This is the baseline."
    missing = "" if given.candidate.gold.n else f"{_no_labels(given.candidate)} "
    return f"{missing}No earlier tag can serve as a baseline: name one, or set a ceiling on ε."


def _no_labels(arm: Arm) -> str:
    if arm.held:
        return "No gold label counts yet."
    return "There are no gold labels: draw decisions to label with `pickwatch sample`."
