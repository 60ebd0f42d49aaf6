"""Reasons not to trust evidence that looks good enough. These can only withhold ALLOW."""

from collections.abc import Iterator

from pickwatch.estimators.counts import Counts, Judged
from pickwatch.estimators.labels_needed import Needed
from pickwatch.estimators.sequential.judge import judged_against_ceiling
from pickwatch.monitor.config import Duration
from pickwatch.monitor.verdicts.checks import ALLOW, Finding, withheld
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    compare,
    compare_subset,
    gaps_of,
    sample_of,
)
from pickwatch.monitor.verdicts.evidence import Split, VerdictInput
from pickwatch.monitor.verdicts.wording import names


def missing_evidence(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Whatever should have had a labelled pick, and has none, counts against ALLOW."""
    causes = list(_gaps(given))
    if not causes:
        return
    results = [compare(given, fill="worst")]
    if given.rules.max_eps is not None:
        missing = sum(gaps_of(given, given.own).values())
        sample = sample_of(given, given.own, Counts(missing, missing))
        results.append(judged_against_ceiling(*sample, given.rules.max_eps, alpha=given.rules.alpha))
    if any(result is not None and result.verdict is not ALLOW for result in results):
        yield from causes


def unlike_targets(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.shared_targets and (result := compare_subset(given, given.shared_targets)).verdict is not ALLOW:
        why = "the two saw different targets, and it does not hold on those that both saw."
        yield withheld("traffic", f"{why} Give both the same traffic.", result.labels_needed)


def split_conversations(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.split and compare_subset(given, given.split.to_allow).verdict is not ALLOW:
        yield withheld("traffic", unlike_conversations(given.split))


def unlike_conversations(split: Split) -> str:
    return (
        f"a conversation has {split.after:.1f} runs here and {split.before:.1f} in the baseline, as when its"
        " turns go to both, and that may explain the change in ε. Keep each conversation on one version."
    )


def never_wrong(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (
        given.needs_sample
        and given.own.design == "sample"
        and not any(arm.gold.wrong for arm in (given.own, *given.arms))
    ):
        yield withheld(
            "sample",
            "only some decisions are labelled and no label says wrong, as when only right picks are"
            " confirmed. Label a sheet from `pickwatch sample`.",
        )


def earlier_rules(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (recent := given.since_upgrade) is None:
        return
    holds = (
        [given.pairing is None and compare_subset(given, recent).verdict is ALLOW] if given.baseline else []
    )
    if given.rules.max_eps is not None:
        result = judged_against_ceiling(recent.after, Judged(), given.rules.max_eps, alpha=given.rules.alpha)
        holds.append(result.verdict is ALLOW)
    if not all(holds):
        yield withheld(
            "upgrade",
            "it rests on labels that an earlier release counted by other rules. Label newer decisions, or use"
            " `pickwatch reset` and send the old ones again.",
        )


def late_labels(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.wrong_label_delay and given.own.design != "asked":
        yield withheld(
            "late_labels",
            f"wrong labels come later than right ones, up to {Duration(given.wrong_label_delay)} after their"
            f" decision, so ε reads too low. Raise the label wait from {given.rules.label_wait}.",
        )


def mixed_sampling(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    for arm in given.arms:
        if arm.mixed_sampling:
            why = f"the spans of {arm.tag} were sampled at mixed rates, which biases ε."
            yield withheld("sampling", f"{why} Send them to pickwatch before they are sampled.")


def stale_labels(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.stale:
        yield withheld(
            "stale", f"no new gold label has come for {given.rules.stale_after}. Label recent decisions."
        )


def refused_selectors(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.refused:
        why = f"this tag's decisions from {names(given.refused)} were refused at the limit on series."
        yield withheld("refused", f"{why} Raise `--max-series`, or stop the client that makes so many.")


def _gaps(given: VerdictInput) -> Iterator[Finding]:
    against = "and it does not hold with those counted against it."
    for arm in given.arms:
        gaps = gaps_of(given, arm)
        if (n := gaps["unlabelled"]) and (given.needs_sample or (given.pairing and given.pairing.sample)):
            what = "that `pickwatch sample` asked for" if arm.unanswered else "among the many that have one"
            how = "`pickwatch sample --unanswered`" if arm.unanswered else "`pickwatch sample`"
            yield withheld(
                "unlabelled",
                f"{n:,} decisions of {arm.tag} {what} have no gold label, {against} {how} lists them.",
                Needed(n) if arm is given.candidate else Needed(0, n),
            )
        if n := gaps["names"]:
            yield withheld("names", f"{n:,} labels of {arm.tag} name no one pick, {against}")
    if n := gaps_of(given, given.candidate)["unmatched"]:
        what = "queries" if given.pairing else "traces with a gold target"
        yield withheld(
            "unmatched",
            f"{n:,} {what} show no decision, {against} See why nothing was picked.",
        )
    if (
        given.pairing
        and (n := given.pairing.whole.skipped.n)
        and not given.rules.trusts(given.selector, "skipped")
    ):
        yield withheld(
            "skipped",
            f"{n:,} queries of the baseline have no decision here, {against} Replay them.",
            Needed(n),
        )
