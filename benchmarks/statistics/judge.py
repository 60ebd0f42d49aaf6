"""Gold labels that a judge saves, with decisions drawn at random from a fully labelled log."""

import numpy as np
from labels import ALPHA, LOOKS, TOO_CLOSE

from pickwatch.estimators.counts import JUDGE_LEVELS, Judged, Verdict, judge_level
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.estimators.sequential.judge import compare_judged, gold_looks_random, judged_against_ceiling
from pickwatch.estimators.sequential.rate import against_ceiling
from pickwatch.events.jsonl import read_decisions

GATE = {"delta": 0.02, "alpha": ALPHA}
JUDGED_PER_GOLD = 20
SIZES = LOOKS[LOOKS <= 50_000]


def judges(path):
    """The log's error rate, and each judge's shares of the levels for right picks and for wrong ones."""
    counts = np.zeros((2, JUDGE_LEVELS))
    for decision in read_decisions(path):
        counts[int(decision.gold_wrong), judge_level(decision.judge_wrong)] += 1
    real = counts / counts.sum(axis=1, keepdims=True)
    shuffled = np.tile(counts.sum(axis=0) / counts.sum(), (2, 1))
    return counts[1].sum() / counts.sum(), {"real": real, "shuffled": shuffled, "inverted": real[:, ::-1]}


class Run:
    """One window's histograms at each look."""

    def __init__(self, rng, rate, judge):
        joint, new = judge * [[1 - rate], [rate]], np.diff(SIZES, prepend=0)
        self.gold = np.cumsum(rng.multinomial(new, joint.ravel()), axis=0).reshape(-1, 2, JUDGE_LEVELS)
        self.only = np.cumsum(rng.multinomial(new * (JUDGED_PER_GOLD - 1), joint.sum(axis=0)), axis=0)
        # Rough estimates without the judge and with it, which only say which looks are worth taking.
        credit = np.outer([0, 0.6], np.linspace(0, 1, JUDGE_LEVELS) ** 2)
        residual = np.array([[0], [1]]) - credit[:, None]
        from_gold = np.einsum("bwl,nwl->bn", residual, self.gold) / SIZES
        self.estimate = from_gold + credit @ self.only.T / self.only.sum(axis=1)
        mean, square = (np.einsum("bwl,wl->b", residual**power, joint) for power in (1, 2))
        self.variance = (square - mean**2)[:, None] / SIZES

    def gold_alone(self, look):
        return self.with_judge(look)[0]

    def with_judge(self, look):
        judged = Judged(*map(tuple, self.gold[look].tolist()), tuple(self.only[look].tolist()))
        return judged.gold, judged if gold_looks_random(judged) else Judged()


def worth_a_look(gap, variance):
    return np.flatnonzero((gap > TOO_CLOSE * np.sqrt(variance)).any(axis=0))


def ceiling_looks(run, ceiling, verdict):
    excess = run.estimate - ceiling
    return worth_a_look(excess if verdict is Verdict.BLOCK else -excess, run.variance)


def gate_looks(before, after, verdict):
    rise = after.estimate - before.estimate
    return worth_a_look(
        rise if verdict is Verdict.BLOCK else GATE["delta"] - rise, before.variance + after.variance
    )


def first_looks(looks, verdict, *methods):
    return [next((SIZES[i] for i in looks if method(i).verdict is verdict), np.inf) for method in methods]


def under_ceiling(rng, rate, judge, margin):
    run, ceiling = Run(rng, rate, judge), rate + margin
    right = Verdict.ALLOW if margin > 0 else Verdict.BLOCK
    return first_looks(
        ceiling_looks(run, ceiling, right),
        right,
        lambda i: against_ceiling(run.gold_alone(i), ceiling, alpha=ALPHA),
        lambda i: judged_against_ceiling(*run.with_judge(i), ceiling, alpha=ALPHA),
    )


def two_windows(rng, rate, judge, rise):
    before, after = Run(rng, rate, judge), Run(rng, rate + rise, judge)
    right = Verdict.BLOCK if rise else Verdict.ALLOW
    return first_looks(
        gate_looks(before, after, right),
        right,
        lambda i: compare_unpaired(before.gold_alone(i), after.gold_alone(i), **GATE),
        lambda i: compare_judged(*before.with_judge(i), *after.with_judge(i), **GATE),
    )


QUESTIONS = {
    "Ceiling at ε + 0.02": (under_ceiling, 0.02),
    "Ceiling at ε − 0.02": (under_ceiling, -0.02),
    "Two windows, no change": (two_windows, 0),
    "Two windows, rise of 0.03": (two_windows, 0.03),
}


def measure(question, rate, judge, runs):
    """The median gold labels to the right verdict without the judge and with it, on the same draws."""
    ask, amount = QUESTIONS[question]
    rng = np.random.default_rng(1)
    return np.median([ask(rng, rate, judge, amount) for _ in range(runs)], axis=0)


def wrong_at_ceiling(wrong, rate, judge, arrival, runs):
    """The share of runs that ever give a verdict with the ceiling at the true rate.

    With `arrival` "gold later", each gold decision first counts as judge-only, until there are twice as many
    labels. With "scores later", the scores of the first 2,000 labels come all at once.
    """
    rng, fooled = np.random.default_rng(1), 0
    doubled = np.minimum(np.searchsorted(SIZES, 2 * SIZES), len(SIZES) - 1)

    def verdict(run, look):
        counts, judged = run.with_judge(look)
        is_early = arrival == "scores later" and counts.n < 2000
        return judged_against_ceiling(counts, Judged() if is_early else judged, rate, alpha=ALPHA).verdict

    for _ in range(runs):
        run = Run(rng, rate, judge)
        if arrival == "gold later":
            run.only += (run.gold[doubled] - run.gold).sum(axis=1)
        fooled += any(verdict(run, look) is wrong for look in ceiling_looks(run, rate, wrong))
    return fooled / runs


def wrong_between_windows(wrong, rate, judge, runs):
    rng, fooled = np.random.default_rng(1), 0
    for _ in range(runs):
        before, after = (
            Run(rng, rate, judge),
            Run(rng, rate + GATE["delta"] * (wrong is Verdict.ALLOW), judge),
        )
        fooled += any(
            compare_judged(*before.with_judge(look), *after.with_judge(look), **GATE).verdict is wrong
            for look in gate_looks(before, after, wrong)
        )
    return fooled / runs
