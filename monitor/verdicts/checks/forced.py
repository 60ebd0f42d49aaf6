"""Do the old skills still work when they are picked?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    points,
)


def forced_accuracy(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    forced, arms = found.forced, (given.baseline, given.candidate)
    if forced is not None and forced.change is not None:
        meaning = {
            ALLOW: "So the old skills hold.",
            BLOCK: "So old skills were forgotten.",
            NEED_MORE_DATA: f"It may have fallen by {points(given.rules.forced_tol)}, so run more probes.",
        }[forced.verdict]
        sentence = f"Forced accuracy changed by {change_in_points(forced.change.negated())}. {meaning}"
        yield Finding(forced.verdict, sentence, forced.labels_needed)
    elif all(arm and (arm.probes or arm.held_probes) for arm in arms) and any(
        a and a.held_probes for a in arms
    ):
        yield Finding(NEED_MORE_DATA, "The results of forced runs are held until the label wait is over.")
