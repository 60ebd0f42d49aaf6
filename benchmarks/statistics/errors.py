"""How often a verdict is wrong at the edge of its null, for someone who stops at the first wrong one."""

import math

import numpy as np
from labels import ALPHA, LOOKS, paired_verdict, unpaired_verdict
from scipy.special import xlogy

from pickwatch.estimators.counts import Counts, Verdict
from pickwatch.estimators.sequential.rate import against_ceiling

DELTA = 0.02
RISE_AT_EDGE = {Verdict.ALLOW: DELTA, Verdict.BLOCK: 0.0}
# No fair bet has won more than the best-fitting rates would have, so counts that fit a point of the null
# within this margin have no verdict, and need not be put to the estimator.
_NEEDED_FIT = math.log(2 / ALPHA)
# Counts this unlikely are taken to be wrong verdicts, which keeps the exact figure an upper bound.
_NEGLIGIBLE = 1e-8


def misfit(n, *cells):
    """The log likelihood ratio of the observed shares to the given ones. Each cell is (count, share)."""
    rest = n - sum(count for count, _ in cells), 1 - sum(share for _, share in cells)
    return sum(
        xlogy(count, np.maximum(count, 1) / (n * np.maximum(share, 1e-12))) for count, share in (*cells, rest)
    )


def could_be_wrong(wrong, rate, n0, k0, n1, k1):
    rise = RISE_AT_EDGE[wrong]
    noise0, noise1 = rate * (1 - rate) / n0, (rate + rise) * (1 - rate - rise) / n1
    excess = k1 / n1 - k0 / n0 - rise
    nearest = np.clip(k0 / n0 + excess * noise0 / (noise0 + noise1), 0, 1 - rise)
    leans = excess < 0 if wrong is Verdict.ALLOW else excess > 0
    return leans & (misfit(n0, (k0, nearest)) + misfit(n1, (k1, nearest + rise)) >= _NEEDED_FIT)


def share_ever_wrong(wrong, rate, paths):
    """`paths` holds n and wrong of each window, by run and look."""
    suspect = could_be_wrong(wrong, rate, *paths)
    by_run = np.stack(paths, axis=-1)
    return np.mean(
        [
            any(unpaired_verdict(*counts, DELTA) is wrong for counts in run[looks].tolist())
            for run, looks in zip(by_run, suspect, strict=True)
        ]
    )


def simulated(wrong, rate, sizes, runs):
    """Windows that grow in the ratio `sizes`, until the smaller has 50,000 labels."""
    rng, paths = np.random.default_rng(1), []
    for size, true_rate in zip(sizes, (rate, rate + RISE_AT_EDGE[wrong]), strict=True):
        n = np.tile(LOOKS[LOOKS <= 50_000] * size, (runs, 1))
        paths += [n, np.cumsum(rng.binomial(np.diff(n, prepend=0), true_rate), axis=1)]
    return share_ever_wrong(wrong, rate, paths)


def steered(wrong, rate, runs):
    """An adversary who knows the true rates leaves the luckier window alone, and labels more of the other."""
    rng = np.random.default_rng(1)
    rates = np.array([[rate], [rate + RISE_AT_EDGE[wrong]]])
    helps = np.array([[1], [-1]]) * (1 if wrong is Verdict.ALLOW else -1)
    n, k, looks = np.ones((2, runs), int), rng.binomial(1, rates, (2, runs)), []
    for _ in range(300):
        luck = helps * (k - n * rates) / np.sqrt(n * rates * (1 - rates))
        more = (n // 20 + 1) * (np.arange(2)[:, None] == luck.argmin(axis=0))
        n, k = n + more, k + rng.binomial(more, rates)
        looks.append((n[0], k[0], n[1], k[1]))
    return share_ever_wrong(wrong, rate, list(np.transpose(looks, (1, 2, 0))))


def exactly(steps, horizon, could_be, is_wrong):
    """The chance of a wrong verdict after any label up to `horizon`, from the law of two counts.

    `steps[i][j]` is the chance that a label adds i to the first count and j to the second.
    """
    mass, absorbed = np.ones((1, 1)), 0.0
    for n in range(1, horizon + 1):
        padded = np.pad(mass, (0, 1))
        mass = sum(chance * np.roll(padded, step, (0, 1)) for step, chance in np.ndenumerate(steps))
        first, second = np.nonzero(mass)
        suspect = could_be(n, first, second)
        for counts in zip(first[suspect].tolist(), second[suspect].tolist(), strict=True):
            if mass[counts] < _NEGLIGIBLE or is_wrong(n, *counts):
                absorbed += mass[counts]
                mass[counts] = 0
        rows, columns = np.nonzero(mass > _NEGLIGIBLE**2)
        mass = mass[: rows.max() + 1, : columns.max() + 1]
    return absorbed


def exact_unpaired(wrong, rate, horizon):
    after = rate + RISE_AT_EDGE[wrong]
    return exactly(
        np.outer([1 - rate, rate], [1 - after, after]),
        horizon,
        lambda n, k0, k1: could_be_wrong(wrong, rate, n, k0, n, k1),
        lambda n, k0, k1: unpaired_verdict(n, k0, n, k1, DELTA) is wrong,
    )


def paired_suspects(wrong, n, broken, fixed):
    rise = RISE_AT_EDGE[wrong]
    nearest = np.maximum(((broken + fixed) / n - rise) / 2, 0)
    leans = broken - fixed < n * rise if wrong is Verdict.ALLOW else broken > fixed
    return leans & (misfit(n, (broken, nearest + rise), (fixed, nearest)) >= _NEEDED_FIT)


def exact_paired(wrong, fixed, horizon):
    broken = fixed + RISE_AT_EDGE[wrong]
    return exactly(
        np.array([[1 - broken - fixed, fixed], [broken, 0]]),
        horizon,
        lambda *counts: paired_suspects(wrong, *counts),
        lambda *counts: paired_verdict(*counts, DELTA) is wrong,
    )


def simulated_paired(wrong, fixed, runs):
    broken, looks = fixed + RISE_AT_EDGE[wrong], LOOKS[LOOKS <= 50_000]
    new = np.random.default_rng(1).multinomial(
        np.diff(looks, prepend=0), [broken, fixed, 1 - broken - fixed], size=(runs, len(looks))
    )
    paths = (np.array([looks, *np.cumsum(run, axis=0).T[:2]]) for run in new)
    return np.mean(
        [
            any(
                paired_verdict(*counts, DELTA) is wrong
                for counts in path.T[paired_suspects(wrong, *path)].tolist()
            )
            for path in paths
        ]
    )


def exact_ceiling(wrong, rate, horizon):
    def could_be(n, errors, _):
        return ((errors < n * rate) == (wrong is Verdict.ALLOW)) & (misfit(n, (errors, rate)) >= _NEEDED_FIT)

    return exactly(
        np.array([[1 - rate, 0], [rate, 0]]),
        horizon,
        could_be,
        lambda n, errors, _: against_ceiling(Counts(n, errors), rate, alpha=ALPHA).verdict is wrong,
    )
