"""Each check is a function from the evidence and its intervals to findings."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.estimators.labels_needed import Needed, Shortfall
from pickwatch.monitor.config import Objection
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput

ALLOW, BLOCK, NEED_MORE_DATA = Verdict.ALLOW, Verdict.BLOCK, Verdict.NEED_MORE_DATA
# Any check can block, so they share the chance of a wrong BLOCK. The first keeps most, to stay quick.
BLOCK_SHARES = {
    "rise": 0.926,
    "targets": 0.025,
    "success": 0.007,
    "failed_runs": 0.004,
    "wrong_runs": 0.004,
    "forced": 0.01,
    "drift": 0.01,
    "anchor": 0.006,
    "slices": 0.004,
    "coverage": 0.001,
    "cost": 0.001,
    "shortlist": 0.001,
    "steps": 0.001,
}


class Finding(Struct, frozen=True, gc=False):
    """One with no verdict is a remark, which is always shown. A user can overrule one that has a `kind`."""

    verdict: Verdict | None
    sentence: str
    labels_needed: Shortfall | Needed | None = None
    kind: Objection | None = None


Check = Callable[[VerdictInput, Estimates], Iterable[Finding]]


def withheld(kind: Objection, why: str, labels_needed: Shortfall | Needed | None = None) -> Finding:
    return Finding(NEED_MORE_DATA, f"ALLOW is withheld: {why}", labels_needed, kind)


def block_alpha(given: VerdictInput, check: str) -> float:
    """The α at which one check of one selector must find a harm before it blocks the tag."""
    has_two_tests = check == "rise" and given.baseline is not None and given.rules.max_eps is not None
    return given.rules.alpha * BLOCK_SHARES[check] / given.selectors / (1 + has_two_tests)
