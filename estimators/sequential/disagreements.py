"""The paired gate when only some of the disagreements have a label.

Two versions that pick alike differ by zero whatever the target is. An unanswered disagreement is taken as
broken for the upper bound, and as fixed for the lower. That can only lower the wealth which full labels would
give, and Ville's inequality covers every first part of a fixed order at once. So it does not matter which
disagreements were answered, and any first part may be read with no α split.

So with N pairs, b broken, f fixed and u open, the upper bound is the paired one on (N, b + u, f), and the
lower that on (N, b, f + u). No outcome may affect the order, and the candidate must not have been tuned on
these queries. Answers are no sample of the traffic, so they stay out of ε, the ceiling and drift.
"""

import math
from collections.abc import Sequence

import numpy as np

from pickwatch.estimators.counts import Interval, Pairs, Verdict
from pickwatch.estimators.labels_needed import pair_spreads
from pickwatch.estimators.sequential.betting import Floats, interval_around
from pickwatch.estimators.sequential.gate import paired_bound, paired_change
from pickwatch.estimators.verdict import Comparison, Mode, decide

# The pairs of a first part with what is unknown at its best for the candidate, and at its worst.
Bracket = tuple[Pairs, Pairs]


def bracket(pairs: Pairs, unanswered: int) -> Bracket:
    """`pairs.n` includes the unanswered ones."""
    n, broken, fixed = pairs.n, pairs.broken, pairs.fixed
    return Pairs(n, broken, fixed + unanswered), Pairs(n, broken + unanswered, fixed)


def compare_first_parts(
    parts: Sequence[Bracket],
    answered: Pairs,
    *,
    delta: float,
    alpha: float,
    mode: Mode = "anytime",
    block_above: float = 0,
) -> Comparison:
    """The verdict of the longest part that gives one. `answered` is a part with nothing unknown in it.

    `parts` begins with everything, which goes first even where gaps that were filled in make another longer.
    """
    estimate = (answered.broken - answered.fixed) / max(answered.n, 1)
    undecided = []
    for best, worst in sorted(set(parts), key=lambda part: (part != parts[0], -part[0].n, repr(part))):
        change = _change(best, worst, estimate, delta, alpha, mode)
        result = decide(
            change, pair_spreads(answered), allow_below=delta, block_above=block_above, alpha=alpha, mode=mode
        )
        if result.verdict is not Verdict.NEED_MORE_DATA:
            return result
        undecided.append(result)
    return min(undecided, key=lambda each: each.change.hi - each.change.lo if each.change else math.inf)


def promising_ends(n: Floats, broken: Floats, fixed: Floats, unanswered: Floats, delta: float) -> set[int]:
    """Of these first parts, the likeliest to ALLOW and the likeliest to BLOCK. It sets only the speed."""
    flips = broken + fixed + unanswered + 1
    toward_allow = (delta * n - broken - unanswered + fixed) / np.sqrt(flips + delta * n)
    toward_block = (broken - fixed - unanswered) / np.sqrt(flips)
    return {int(toward_allow.argmax()), int(toward_block.argmax())}


def _change(
    best: Pairs, worst: Pairs, estimate: float, delta: float, alpha: float, mode: Mode
) -> Interval | None:
    if best == worst or not best.n:
        return paired_change(worst, delta, alpha, mode)
    lo, hi = paired_bound(best, -1, delta, alpha, mode), paired_bound(worst, +1, delta, alpha, mode)
    return interval_around(estimate, lo, hi)
