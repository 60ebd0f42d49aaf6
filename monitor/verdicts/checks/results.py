"""Do the old skills still work when they are picked?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding, block_alpha
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    forced_of,
)
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    points,
)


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
