"""Can the labels measure anything? These speak whatever the intervals say."""

from collections.abc import Iterator

from pickwatch.estimators.counts import Counts
from pickwatch.monitor.verdicts.checks import NEED_MORE_DATA, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare_subset, shows_rise
from pickwatch.monitor.verdicts.evidence import Subset, VerdictInput
from pickwatch.monitor.verdicts.evidence.runs import has_uneven_gold
from pickwatch.monitor.verdicts.wording import names, percent

_NEARLY_ALWAYS, _ENOUGH = 0.9, 20


def biased_sample(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    for arm in given.arms:
        if arm.bias is not None and given.needs_sample:
            yield Finding(
                NEED_MORE_DATA,
                f"There is no verdict, because the gold labels of {arm.tag} are no random sample: they"
                f" differ from its other decisions in {arm.bias}. Label a sheet from `pickwatch sample`, and"
                " send labels that someone chose as feedback.",
                kind="sample",
            )
    if given.basis == "whole" and given.needs_sample and has_uneven_gold(*given.runs):
        yield Finding(
            NEED_MORE_DATA,
            "There is no verdict, because the gold labels of only one version cover the runs that made no"
            " pick. Send them by `trace_id` for both versions.",
            kind="sample",
        )
    own = given.own
    # A version that is always wrong would not pick much as its baseline does.
    is_usual = given.baseline is not None and given.pairing is None and not given.lost_picks
    if (
        is_usual
        and own.design == "sample"
        and own.gold.wrong == own.gold.n > 1
        and not _is_worse_at_best(given)
    ):
        yield Finding(
            NEED_MORE_DATA,
            f"There is no verdict, because only some decisions of {own.tag} are labelled and every label says"
            " wrong, as when only mistakes are reported. Label a sheet from `pickwatch sample`, and send"
            " such reports as feedback.",
            kind="sample",
        )


def _is_worse_at_best(given: VerdictInput) -> bool:
    """Whether a rise is shown even if every decision without a label is right."""
    before, after = given.compared
    gold = Subset(before, after + Counts(given.candidate.unlabelled))
    return shows_rise(compare_subset(given, gold, block_alpha(given, "rise")))


def useless_baseline(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    if found.rate is not None and found.rate.hi <= given.rules.delta:
        return  # then it is within δ of any baseline
    if (old := given.baseline) is None:
        return
    # A better version disagrees just where the baseline is wrong, so those labels say nothing of this.
    gold = given.pairing.alike if given.pairing and given.pairing.sample is None else given.compared[0]
    if gold.n >= _ENOUGH and gold.wrong >= _NEARLY_ALWAYS * gold.n:
        yield withheld(
            "baseline",
            f"{old.tag} misses {percent(gold.wrong / gold.n)} of its targets, so being no worse shows"
            " nothing. Check that the targets are written as the picks are named.",
        )


def unknown_targets(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if set_aside := {name: n for arm in given.arms for name, n in arm.set_aside.items()}:
        commonest = sorted(set_aside, key=lambda name: -set_aside[name])
        yield Finding(
            None,
            f"Labels with the target {names(commonest)} are set aside: that is nearly the name of a pick,"
            " or fits several. Write each target as its pick is named.",
        )
