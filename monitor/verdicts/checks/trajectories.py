"""Did the replayed runs that were wrong already get worse?"""

from collections.abc import Iterator

from pickwatch.estimators.counts import Pairs
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare, recounted, shows_rise
from pickwatch.monitor.verdicts.evidence import FirstPart, VerdictInput


def worse_runs(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    """One needless call makes a run wrong, and must not then excuse an early stop or a loop."""
    if given.pairing is None or not (worse := given.pairing.whole.further.broken):
        return
    strict = recounted(given, _with_worse_runs)
    what = (
        f"{worse:,} runs that were wrong already now miss more steps or make more needless calls, or differ"
        " at a step that seems misspelt."
    )
    result, surer = compare(strict), compare(strict, alpha=block_alpha(given, "steps"))
    if result and surer and result.verdict is BLOCK and shows_rise(surer):
        yield Finding(BLOCK, what, kind="steps")
    elif found.change and found.change.verdict is ALLOW and not (result and result.verdict is ALLOW):
        yield withheld("steps", f"{what} Check their `steps`, or replay more queries.")


def _with_worse_runs(part: FirstPart) -> Pairs:
    return part.pairs + Pairs(0, part.further.broken, part.further.fixed)
