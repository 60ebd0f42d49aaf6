"""Each check is a function from the evidence and its intervals to findings."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput

ALLOW, BLOCK, NEED_MORE_DATA = Verdict.ALLOW, Verdict.BLOCK, Verdict.NEED_MORE_DATA


class Finding(Struct, frozen=True, gc=False):
    """One with no verdict is a remark, which is shown whatever the verdict is."""

    verdict: Verdict | None
    sentence: str
    labels_needed: int | None = None


Check = Callable[[VerdictInput, Estimates], Iterable[Finding]]
