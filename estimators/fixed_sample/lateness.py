"""Whether wrong labels come later than right ones."""

import math

from pickwatch.estimators.counts import Counts

# A false alarm only delays an ALLOW. At this level one stray correction raises none unless ε is below 0.1%.
_LEVEL = 0.001


def wrong_comes_late(prompt: Counts, late: Counts) -> bool:
    """Whether the late labels hold more wrong ones than a random draw from all the labels would."""
    every = prompt + late
    if late.wrong * every.n <= every.wrong * late.n:
        return False
    # Hoeffding's bound on the hypergeometric tail, which holds with rows and columns either way round.
    by_lateness = late.n * _divergence(late.wrong / late.n, every.wrong / every.n)
    by_outcome = every.wrong * _divergence(late.wrong / every.wrong, late.n / every.n)
    return max(by_lateness, by_outcome) > -math.log(_LEVEL)


def _divergence(seen: float, expected: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((seen, expected), (1 - seen, 1 - expected)) if p)
