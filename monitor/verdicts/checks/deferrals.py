"""ε leaves deferred picks out, and a longer shortlist misses less. Neither may be a free way to pass."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.fixed_sample.homogeneity import surprise
from pickwatch.estimators.sequential.judge import judged_against_ceiling
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare, compare_subset, shows_rise
from pickwatch.monitor.verdicts.evidence import NO_JUDGE, Arm, Pairing, Subset, VerdictInput
from pickwatch.monitor.verdicts.evidence.recounting import recounted
from pickwatch.monitor.verdicts.wording import change_in_points, percent, points

_CLEAR = 2.0  # a surprise of two standard errors
_ENOUGH = 20  # targets on queries that are not deferred
_LONGER = 1.1  # the factor by which shortlists may grow


def coverage(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """It needs no label and no baseline."""
    units, least = given.own.deferrals.units, given.rules.min_coverage
    if not units.wrong:
        return
    figure = f"Coverage is {percent(1 - units.wrong / units.n)}"
    if least:
        result, surer = (
            judged_against_ceiling(units, NO_JUDGE, 1 - least, alpha=alpha)
            for alpha in (given.rules.alpha, block_alpha(given, "coverage"))
        )
        if surer.verdict is BLOCK:
            yield Finding(
                BLOCK, f"{figure}, under the {percent(least)} of `--min-coverage`.", kind="coverage"
            )
            return
        if result.verdict is not ALLOW:
            yield withheld(
                "coverage", f"coverage is not shown to reach the {percent(least)} of `--min-coverage`."
            )
    how = (
        "a deferral counts as no wrong pick in the pairs"
        if given.pairing
        else "ε is among the accepted picks"
    )
    yield Finding(None, f"{figure}, and {how}.")


def cost(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    """Wrong picks and deferrals together may rise by no more than δ."""
    if given.baseline is None or _more_deferred(given) <= 0 or not (found.change and found.change.change):
        return
    price = given.rules.defer_cost
    costed = (
        recounted(given, attrgetter("costs"))
        if given.pairing
        else replace(
            given, baseline=_costed(given.baseline, price), candidate=_costed(given.candidate, price)
        )
    )
    result = compare(costed, fill="worst")
    if result is None or result.change is None:
        return
    figure = f"a deferral as {price:g} of a wrong pick, the cost changed by {change_in_points(result.change)}"
    if result.verdict is ALLOW:
        yield Finding(ALLOW, f"With {figure}.")
        return
    surer = compare(costed, alpha=block_alpha(given, "cost"), fill="best")
    if surer and surer.verdict is BLOCK and surer.change and surer.change.estimate >= given.rules.delta:
        yield Finding(BLOCK, f"With {figure}. So it defers too much.", kind="coverage")
    else:
        why = f"with {figure}, so it may have risen by {points(given.rules.delta)}."
        yield withheld("coverage", why, None if given.pairing else result.labels_needed)


def blind_deferrals(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Where ε is high, deferring at random would lower the cost."""
    if given.baseline is None or (more := _more_deferred(given)) <= given.rules.delta:
        return
    if surprise(given.baseline.deferrals.units, given.candidate.deferrals.units) < _CLEAR:
        return
    before, after = given.baseline.gold, given.candidate.gold
    if given.pairing and given.pairing.sample is None:
        if _may_be_blind(given, given.pairing, more):
            yield withheld(
                "coverage",
                f"coverage fell by {points(more)}, and nothing shows that the deferred queries are the hard"
                " ones. Log each pick's `scores`, or give targets for a random sample of all queries.",
            )
    elif before.rate is not None and after.rate is not None and not _is_clearly_above(before, after):
        yield withheld(
            "coverage",
            f"coverage fell by {points(more)}, and the accepted picks are not clearly better for it:"
            f" ε went from {percent(before.rate)} to {percent(after.rate)}.",
        )


def shortlists(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.baseline is None:
        return
    old, new = given.baseline.deferrals, given.candidate.deferrals
    was, now = (1 + each.spare / max(each.units.n, 1) for each in (old, new))
    if old.units.n and now > _LONGER * was:
        yield withheld(
            "shortlist",
            f"a decision now leaves {now:.3g} names to choose from, against {was:.3g}, so it misses less even"
            " if it is no better. If that is meant, use `--trust shortlist`.",
        )
    if new.recall is None or new.shortlist_size is None:
        return
    figure = f"Shortlists of {new.shortlist_size:.3g} hold the target {percent(new.recall)} of the time"
    gold = Subset(old.shortlists, new.shortlists)
    if (
        old.recall is None
        or old.recall - new.recall <= given.rules.delta
        or surprise(gold.before, gold.after) < _CLEAR
    ):
        yield Finding(None, f"{figure}.")
    elif shows_rise(compare_subset(given, gold, block_alpha(given, "shortlist"))):
        yield Finding(BLOCK, f"{figure}, down from {percent(old.recall)}.", kind="shortlist")
    else:
        yield withheld(
            "shortlist",
            f"the recall of shortlists may have fallen, from {percent(old.recall)} to {percent(new.recall)}.",
        )


def _may_be_blind(given: VerdictInput, pairing: Pairing, more: float) -> bool:
    """Whether the cost holds thanks to deferred errors, with no sign that they were singled out."""
    price, delta = given.rules.defer_cost, given.rules.delta
    if price * more <= delta and ((pairing.deferred.rate or 0.0) - price) * more <= delta / 4:
        return False
    if pairing.alike.n >= _ENOUGH and _is_clearly_above(pairing.deferred, pairing.alike):
        return False
    return given.fewer_close_calls < more / 2


def _is_clearly_above(one: Counts, other: Counts) -> bool:
    return rise(other, one) > 0 and surprise(one, other) >= _CLEAR


def _more_deferred(given: VerdictInput) -> float:
    assert given.baseline is not None
    return (given.candidate.deferrals.units.rate or 0.0) - (given.baseline.deferrals.units.rate or 0.0)


def _costed(arm: Arm, price: float) -> Arm:
    """Its gold labels, with as many deferrals as the traffic has beside so many accepted picks."""
    units = arm.deferrals.units
    deferred = units.wrong * min((arm.gold.n + arm.missing) / max(units.n - units.wrong, 1), 1)
    return replace(arm, gold=arm.gold + Counts(round(deferred), round(price * deferred)), judged=NO_JUDGE)
