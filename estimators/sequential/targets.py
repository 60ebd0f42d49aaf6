"""Which skills got worse. The chance of ever naming any that did not is at most `alpha`/2.

Unpaired, a target's e-value is a Jeffreys mixture on each window over the best fit with no rise, which is at
most the martingale at the true rates. Paired, it bets that each flip is a break, which with no rise has a
chance of at most a half.

With K targets in play, one is named at the threshold divided by q(K) = K^(−1/4) − (K + 1)^(−1/4). The j-th
to come into play always faces K ≥ j, and the q(j) sum to 1, so the union bound holds while targets keep
appearing. Paired, coming into play depends on the number of flips, and not on their direction.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.sequential.betting import Floats, log_threshold, log_weights, mix
from pickwatch.estimators.sequential.two_samples import log_evidence

# Bets that a flip is a break. One skill has few flips, so most weight is on the bold ones.
_STAKES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.95])
_STAKE_WEIGHTS = log_weights(np.array([1.0, 2, 4, 8, 10, 10]))


def regressed_targets(
    before: Mapping[str, Counts], after: Mapping[str, Counts], *, alpha: float
) -> list[str]:
    """The targets whose ε rose, the surest first."""
    threshold = log_threshold(alpha)
    names = [name for name, counts in after.items() if counts.n and name in before and before[name].n]
    rows = [(before[name].n, before[name].wrong, after[name].n, after[name].wrong) for name in names]
    n0, wrong0, n1, wrong1 = np.array(rows, dtype=float).reshape(-1, 4).T
    evidence = np.where(wrong1 / n1 > wrong0 / n0, log_evidence(n0, wrong0, n1, wrong1), 0)
    return _beyond_doubt(names, evidence, threshold)


def regressed_targets_paired(pairs: Mapping[str, Pairs], *, alpha: float) -> list[str]:
    """The targets with more queries broken than fixed, the surest first."""
    threshold = log_threshold(alpha)
    # A flip at most doubles the wealth, so targets with fewer cannot be named and need not be paid for.
    names = [name for name, pair in pairs.items() if pair.broken + pair.fixed > threshold / np.log(2)]
    flips = np.array([(pairs[name].broken, pairs[name].fixed) for name in names], dtype=float).reshape(-1, 2)
    evidence, _ = mix(flips @ np.log1p([_STAKES, -_STAKES]) + _STAKE_WEIGHTS)
    return _beyond_doubt(names, evidence[:, 0], threshold)


def _beyond_doubt(names: Sequence[str], evidence: Floats, threshold: float) -> list[str]:
    if not names:
        return []
    # Targets keep appearing, so α over their number so far would be overspent. These shares add up to 1.
    share = len(names) ** -0.25 - (len(names) + 1) ** -0.25
    named = np.flatnonzero(evidence + np.log(share) >= threshold).tolist()
    return [name for _, name in sorted((-evidence[i], names[i]) for i in named)]
