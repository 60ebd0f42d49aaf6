"""Did ε rise over the baseline's, and does it stay under the ceiling?"""

from collections.abc import Iterator

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.labels_needed import Needed, Shortfall
from pickwatch.estimators.sequential.judge import judged_against_ceiling
from pickwatch.estimators.sequential.rate import ceiling_verdict
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding, block_alpha
from pickwatch.monitor.verdicts.checks.disagreements import undecided
from pickwatch.monitor.verdicts.checks.guards import unlike_conversations
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    compare,
    compare_subset,
    lacking_labels,
    sample_of,
    shows_rise,
)
from pickwatch.monitor.verdicts.evidence import Arm, VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    percent,
    points,
    rate_in_percent,
)

_NOT_SURE = (
    "That points to a rise, but every check and selector of a tag could block it, so each must be surer."
)


def change(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    baseline, comparison = given.baseline, found.change
    if baseline is None or comparison is None:
        if given.rules.max_eps is None:
            yield Finding(NEED_MORE_DATA, _nothing_to_compare(given))
        return
    if comparison.change is None:
        yield Finding(NEED_MORE_DATA, _nothing_counts(given, baseline), comparison.labels_needed)
        return
    figure, delta = (
        f"Against {baseline.tag}, ε changed by {change_in_points(comparison.change)}.",
        points(given.rules.delta),
    )
    if comparison.verdict is BLOCK:
        yield _rise(given, figure)
    elif comparison.verdict is ALLOW:
        yield Finding(
            ALLOW,
            f"{figure} So it fell."
            if comparison.change.hi < 0
            else f"{figure} So any rise is under {delta}.",
        )
    else:
        sentence = f"{figure} That is too uncertain to tell no change from {delta} worse."
        yield _undecided(given, sentence, comparison.labels_needed)
    if given.basis == "whole":
        yield Finding(None, "The labels are on whole runs, so ε is the share of runs that went wrong.")
    if given.basis == "first":
        yield Finding(None, "Only the first pick of each run is compared, since the later ones lack labels.")
    if given.matched_by != "overlap" and given.pairing is None:
        how = "the same hours of the day are compared" if given.matched_by else "the traffic may differ too"
        yield Finding(None, f"The two never ran side by side, so {how}.")


def ceiling(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    most, rate, own = given.rules.max_eps, found.rate, given.own
    if most is None or (rate is None and given.baseline is not None):
        return
    result = ceiling_verdict(rate, own.gold, most, alpha=given.rules.alpha)
    if rate is None:
        yield Finding(NEED_MORE_DATA, _no_labels(own), result.labels_needed)
        return
    verdict, needed = result.verdict, result.labels_needed
    if verdict is BLOCK:
        sample = sample_of(given, own, Counts(own.unanswered))
        surer = judged_against_ceiling(*sample, most, alpha=block_alpha(given, "rise"))
        verdict, needed = (BLOCK, None) if surer.verdict is BLOCK else (NEED_MORE_DATA, surer.labels_needed)
    place = {ALLOW: "under", BLOCK: "over", NEED_MORE_DATA: "too near"}[verdict]
    yield Finding(verdict, f"ε is {rate_in_percent(rate)}, {place} the ceiling of {percent(most)}.", needed)


def _rise(given: VerdictInput, figure: str) -> Finding:
    """A rise blocks if it holds at its share of α, however the open rows are answered."""
    alpha, unanswered = block_alpha(given, "rise"), sum(arm.unanswered for arm in given.arms)
    surer = compare(given, alpha=alpha, fill="best")
    if surer is None or not shows_rise(surer):
        old, new = lacking_labels(given)
        if not unanswered and (n := old + new):
            why = (
                f"That may change with the {n:,} decisions that lack a label. `pickwatch sample` lists them."
            )
            return Finding(NEED_MORE_DATA, f"{figure} {why}", Needed(new, old))
        why = (
            f"That may change with the {unanswered:,} rows of `pickwatch sample` that are still open."
            if unanswered
            else _NOT_SURE
        )
        return _undecided(given, f"{figure} {why}", surer.labels_needed if surer else None)
    shared = given.shared_targets
    is_in_doubt = shared is not None and not given.rules.trusts(given.selector, "traffic")
    if shared and is_in_doubt and not shows_rise(compare_subset(given, shared, alpha)):
        why = "But the two saw different targets, and on those that both saw no rise is shown."
        return Finding(NEED_MORE_DATA, f"{figure} {why} Give both the same traffic.", kind="traffic")
    if given.split and not shows_rise(compare_subset(given, given.split.to_block, alpha)):
        return Finding(NEED_MORE_DATA, f"{figure} But {unlike_conversations(given.split)}", kind="traffic")
    return Finding(BLOCK, f"{figure} So it rose.")


def _undecided(given: VerdictInput, sentence: str, needed: Shortfall | None) -> Finding:
    if given.pairing is None:
        return Finding(NEED_MORE_DATA, sentence, needed)
    pairs = needed.cheapest().own if needed else 0
    if given.pairing.gold.n < given.pairing.whole.pairs.n:
        return undecided(given.pairing, sentence, pairs)
    return Finding(NEED_MORE_DATA, sentence, Needed(pairs, pairs))


def _nothing_counts(given: VerdictInput, baseline: Arm) -> str:
    if given.pairing is not None:
        return f"The selector is paired, but shares no query_id or event_id with {baseline.tag}."
    if not given.own.gold.n:
        return _no_labels(given.own)
    lacking = given.candidate if baseline.gold.n else baseline
    when = " from while the two ran side by side" if given.matched_by == "overlap" else ""
    return f"No gold label of {lacking.tag}{when} counts yet. `pickwatch sample` draws decisions to label."


def _nothing_to_compare(given: VerdictInput) -> str:
    needs_none = given.own.gold.n or (given.is_baseline and given.rules.pairs(given.selector))
    missing = "" if needs_none else f"{_no_labels(given.own)} "
    if given.is_baseline:
        return f"This is the baseline. {missing}".strip()
    return f"{missing}No earlier tag can serve as a baseline: name one, or set a ceiling on ε."


def _no_labels(arm: Arm) -> str:
    if arm.unmatched:
        return "No gold label has met a pick."
    if arm.held or arm.missing or arm.set_aside:
        return "No gold label counts yet."
    return "There are no gold labels: draw decisions to label with `pickwatch sample`."
