"""Do the old skills still work when they are picked, and do tasks still succeed?"""

from collections.abc import Iterator

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.homogeneity import surprise
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    compare_subset,
    forced_of,
    shows_rise,
)
from pickwatch.monitor.verdicts.evidence import Subset, VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    percent,
    points,
)

_SUSPECT = 2.0  # a surprise of two standard errors


def forced_accuracy(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    forced, arms = found.forced, given.arms
    if forced is not None and forced.change is not None:
        figure = f"Forced accuracy changed by {change_in_points(forced.change.negated())}."
        if forced.verdict is BLOCK:
            forced = forced_of(given, block_alpha(given, "forced")) or forced
        meaning = {
            ALLOW: "So the old skills hold.",
            BLOCK: "So old skills were forgotten.",
            NEED_MORE_DATA: f"It may have fallen by {points(given.rules.forced_tol)}, so run more probes.",
        }[forced.verdict]
        probes = forced.labels_needed.cheapest() if forced.labels_needed else None  # they can always be had
        yield Finding(forced.verdict, f"{figure} {meaning}", probes)
    elif given.baseline and all(a.probes or a.held_probes for a in arms) and any(a.held_probes for a in arms):
        yield Finding(NEED_MORE_DATA, "The results of forced runs are held until the label wait is over.")


def task_success(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    before, after = given.baseline.tasks if given.baseline else Counts(), given.candidate.tasks
    if before.rate is None or after.rate is None:
        return
    if after.rate - before.rate <= given.rules.delta or surprise(before, after) < _SUSPECT:
        return
    figure = f"from {percent(1 - before.rate)} to {percent(1 - after.rate)}"
    if shows_rise(compare_subset(given, Subset(before, after), block_alpha(given, "success"))):
        yield Finding(BLOCK, f"The share of runs that succeeded fell {figure}.", kind="success")
    else:
        yield withheld(
            "success", f"the share of runs that succeeded may have fallen, {figure}. More runs will tell."
        )
