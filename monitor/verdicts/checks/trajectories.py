"""Did replayed runs get worse in a way that ε hides?"""

from collections.abc import Iterator
from operator import attrgetter

from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare, recounted
from pickwatch.monitor.verdicts.evidence import VerdictInput

_HARMS = {
    "serious": "now miss more of their steps, loop, or differ at a step that seems misspelt",
    "needless": "now make more needless calls",
}


def worse_runs(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    """A needless call in the baseline must not excuse an early stop or a loop, there or on other queries."""
    if given.pairing is None or found.change is None or found.change.verdict is BLOCK:
        return
    for harm, what in _HARMS.items():
        if not (worse := getattr(given.pairing.whole, harm).broken):
            continue
        counted = recounted(given, attrgetter(harm))
        result, surer = compare(counted), compare(counted, alpha=block_alpha(given, "steps") / len(_HARMS))
        if result and result.verdict is ALLOW:
            continue
        if surer and surer.verdict is BLOCK:
            yield Finding(BLOCK, f"{worse:,} runs {what}.", kind="steps")
            return
        if found.change.verdict is ALLOW:
            yield withheld("steps", f"{worse:,} runs {what}. Check their `steps`, or replay more queries.")
