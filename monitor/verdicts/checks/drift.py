"""Did ε rise within the tag, or over several releases?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    compare_subset,
    shows_rise,
)
from pickwatch.monitor.verdicts.evidence import Subset, VerdictInput
from pickwatch.monitor.verdicts.wording import (
    change_in_points,
    moment,
    percent,
)

ACCEPT = "To accept that, make a version the baseline with `pickwatch promote`."
# The pooled steps are as often too high as too low, so harmless releases need some room above δ.
_POOLED_ROOM = 1.25


def drift(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (rise := given.drift) is None:
        return
    before, now = percent(rise.eps_before), percent(rise.eps_recent)
    sentence = f"ε drifted from {before} to {now} at about {moment(rise.since)}."
    if rise.eps_recent - rise.eps_before <= given.rules.delta:
        yield Finding(None, sentence)
    elif given.since_drift is None or shows_rise(
        compare_subset(given, given.since_drift, block_alpha(given, "drift"))
    ):
        yield Finding(BLOCK, sentence)
    elif (since := compare_subset(given, given.since_drift)).verdict is ALLOW:
        yield Finding(None, f"{sentence} The baseline got as much worse, so the traffic is the likely cause.")
    else:
        why = "It takes more labels on both versions to tell whether the baseline got as much worse."
        yield withheld("drift", f"{sentence} {why}", since.labels_needed)


def anchor(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Against the anchor alone, harder traffic would look like a rise. The steps alone are too noisy."""
    old, delta = given.anchor, given.rules.delta
    if old is None or (old.steps <= delta and old.pooled_steps <= _POOLED_ROOM * delta):
        return
    gold = Subset(old.gold, given.own.gold)
    whole = compare_subset(given, gold, block_alpha(given, "anchor"))
    if whole.change is None:
        return
    figure = f"since {old.tag}, ε changed by {change_in_points(whole.change)}. {ACCEPT}"
    if old.steps > delta and whole.change.lo > delta:
        yield Finding(BLOCK, f"Small rises have added up: {figure}", kind="anchor")
    elif shows_rise(compare_subset(given, gold)):
        yield withheld("anchor", f"the baseline itself may be a step back, as {figure}")
