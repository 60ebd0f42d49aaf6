"""Median labels to the right verdict, beside the reference method."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from reference import bernstein_sequence

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.sequential.gate import compare_paired, compare_unpaired
from pickwatch.monitor.verdicts.checks import BLOCK_SHARES

ALPHA = 0.05
LOOKS = np.unique(np.ceil(1.03 ** np.arange(500)).astype(int))
# No verdict comes within this many standard errors of its null, so such looks are skipped.
TOO_CLOSE = 2.3


def worth_a_look(gap, variance):
    return np.flatnonzero(gap > TOO_CLOSE * np.sqrt(variance))


class Case:
    """A true change, at which only one verdict is right."""

    @property
    def right(self):
        return Verdict.ALLOW if self.change < self.delta / 2 else Verdict.BLOCK

    def gap(self, lo, hi):
        """How far an interval is past what the right verdict must rule out."""
        return self.delta - hi if self.right is Verdict.ALLOW else lo

    def reference(self, rng):
        """Lengthens one run until it has a verdict, since the reference needs every outcome in order."""
        seed = rng.integers(2**32)
        for horizon in 4 ** np.arange(5, 11):
            looks = LOOKS[horizon >= LOOKS]
            done = self.gap(*self.reference_bounds(seed, horizon, looks)) > 0
            if done.any():
                return looks[done.argmax()]
        return np.inf


@dataclass(frozen=True)
class Unpaired(Case):
    before: float
    after: float
    delta: float = 0.02
    head_start: int = 0
    """Labels that the baseline has already. It gains one more with each of the candidate's."""

    def __str__(self):
        start = f", baseline {self.head_start:,} ahead" if self.head_start else ""
        return f"{self.before:g} → {self.after:g}{start}"

    @property
    def change(self):
        return self.after - self.before

    def ours(self, rng):
        n0, n1 = LOOKS + self.head_start, LOOKS
        k0, k1 = (
            np.cumsum(rng.binomial(np.diff(n, prepend=0), rate))
            for n, rate in ((n0, self.before), (n1, self.after))
        )
        p0, p1 = k0 / n0, k1 / n1
        variance = p0 * (1 - p0) / n0 + np.minimum(p1 * (1 - p1), p0 * (1 - p0)) / n1
        for i in worth_a_look(self.gap(p1 - p0, p1 - p0), variance):
            if unpaired_verdict(n0[i], k0[i], n1[i], k1[i], self.delta) is self.right:
                return n1[i]
        return np.inf

    def reference_bounds(self, seed, horizon, looks):
        (lo0, hi0), (lo1, hi1) = (
            bernstein_sequence(
                np.random.default_rng([seed, window]).random(horizon + start) < rate, ALPHA / 2
            )
            for window, (rate, start) in enumerate([(self.before, self.head_start), (self.after, 0)])
        )
        at0, at1 = looks + self.head_start - 1, looks - 1
        return lo1[at1] - hi0[at0], hi1[at1] - lo0[at0]


@dataclass(frozen=True)
class Paired(Case):
    broken: float
    fixed: float
    delta: float = 0.02

    def __str__(self):
        return f"{self.broken:g} / {self.fixed:g}"

    @property
    def change(self):
        return self.broken - self.fixed

    def ours(self, rng):
        shares = [self.broken, self.fixed, 1 - self.broken - self.fixed]
        broken, fixed, _ = np.cumsum(rng.multinomial(np.diff(LOOKS, prepend=0), shares), axis=0).T
        change = (broken - fixed) / LOOKS
        for i in worth_a_look(self.gap(change, change), ((broken + fixed) / LOOKS - change**2) / LOOKS):
            if paired_verdict(LOOKS[i], broken[i], fixed[i], self.delta) is self.right:
                return LOOKS[i]
        return np.inf

    def reference_bounds(self, seed, horizon, looks):
        lot = np.random.default_rng(seed).random(horizon)
        lo, hi = bernstein_sequence((1.0 + (lot < self.broken) - (lot > 1 - self.fixed)) / 2, ALPHA)
        return 2 * lo[looks - 1] - 1, 2 * hi[looks - 1] - 1


@cache
def unpaired_verdict(n0, wrong0, n1, wrong1, delta):
    return shipped(partial(compare_unpaired, Counts(n0, wrong0), Counts(n1, wrong1), delta=delta))


@cache
def paired_verdict(n, broken, fixed, delta):
    return shipped(partial(compare_paired, Pairs(n, broken, fixed), delta=delta))


def shipped(compare):
    """BLOCK must hold at the share of α that the other checks leave to it."""
    verdict = compare(alpha=ALPHA).verdict
    is_unsure = verdict is Verdict.BLOCK and compare(alpha=ALPHA * BLOCK_SHARES["rise"]).change.lo <= 0
    return Verdict.NEED_MORE_DATA if is_unsure else verdict


SUITES = {
    "Unpaired": [
        *(Unpaired(rate, rate) for rate in (0.05, 0.01, 0.2)),
        *(Unpaired(0.05, after) for after in (0.03, 0.08, 0.1)),
        Unpaired(0.2, 0.25),
        *(Unpaired(0.05, after, head_start=20_000) for after in (0.05, 0.08)),
    ],
    "Paired": [
        *(Paired(flips, flips) for flips in (0.02, 0.0025, 0.05)),
        *(Paired(*flips) for flips in ((0.01, 0.03), (0.05, 0.01), (0.035, 0.005), (0.08, 0.05))),
    ],
    "Unpaired, other rates and δ": [
        *(Unpaired(*case) for case in ((0.002, 0.002, 0.005), (0.02, 0.03, 0.005), (0.1, 0.1, 0.01))),
        *(Unpaired(*case) for case in ((0.001, 0.001), (0.05, 0.055), (0.05, 0.3), (0.4, 0.1))),
        *(Unpaired(*case) for case in ((0.1, 0.1, 0.05), (0.5, 0.5, 0.05), (0.3, 0.4, 0.05))),
        *(Unpaired(*case) for case in ((0.05, 0.05, 0.1), (0.3, 0.3, 0.1), (0.1, 0.3, 0.1), (0.8, 0.8, 0.1))),
    ],
    "Paired, other rates and δ": [
        *(Paired(*case) for case in ((0.002, 0.002, 0.005), (0.02, 0.01, 0.005), (0.03, 0.03, 0.01))),
        *(Paired(*case) for case in ((0, 0), (0.2, 0.2), (0.3, 0.02), (0.25, 0.2))),
        *(Paired(*case) for case in ((0.05, 0.05, 0.05), (0.25, 0.25, 0.05), (0.02, 0.02, 0.1))),
        *(Paired(*case) for case in ((0.2, 0.2, 0.1), (0.25, 0.05, 0.1))),
    ],
}


def measure(case, runs):
    """The reference's median and ours."""
    rng = np.random.default_rng(1)
    return [np.median([method(rng) for _ in range(runs)]) for method in (case.reference, case.ours)]
