"""Did replayed runs get worse in a way that ε hides?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.evidence.recounting import recounted

# In the order of `FirstPart.harms`. Only a person can tell whether one wrong call is worse than another.
_HARMS = (
    ("now miss more of their steps, or loop", True),
    ("now make more needless calls", True),
    ("now make another wrong call than before", False),
)
_CHECK = "Check them and their `steps`. If that does no harm, use `--trust steps`."


def worse_runs(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    """A needless call in the baseline must not excuse an early stop or a loop, there or on other queries."""
    if given.pairing is None or found.change is None or found.change.verdict is BLOCK:
        return
    for at, (pairs, (what, can_block)) in enumerate(zip(given.pairing.whole.harms, _HARMS, strict=False)):
        if not pairs.broken:
            continue
        counted = recounted(given, lambda part: part.harms[at])  # noqa: B023
        if (result := compare(counted)) and result.verdict is ALLOW:
            continue
        surer = compare(counted, alpha=block_alpha(given, "steps") / 2)
        if can_block and surer and surer.verdict is BLOCK:
            yield Finding(BLOCK, f"{pairs.broken:,} runs {what}.", kind="steps")
            return
        is_shown = result is not None and result.verdict is BLOCK
        if found.change.verdict is ALLOW or is_shown:
            advice = _CHECK if is_shown else "More queries will tell whether that is within δ."
            yield withheld("steps", f"{pairs.broken:,} runs {what}. {advice}")
            return
