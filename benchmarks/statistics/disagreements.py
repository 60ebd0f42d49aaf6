"""The disagreement gate: labels to a verdict on real logs, and wrong verdicts at the edge of each null."""

import numpy as np
from labels import LOOKS, paired_verdict, unpaired_verdict
from msgspec.structs import replace

from pickwatch.estimators.counts import Verdict
from pickwatch.events.identity import hash_rank
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.model import Decision, Label
from pickwatch.workbench.analysis.gate import disagreements, gate

DELTA = 0.02
WAIT = Verdict.NEED_MORE_DATA
COMPARISONS = [
    *(("clinc150/before", f"clinc150/after-{name}") for name in ("harmless", "worse", "better")),
    ("bfcl/gpt-4-1106-preview", "bfcl/gpt-4-0125-preview"),
    ("bfcl/gpt-4-0125-preview", "bfcl/gpt-4-turbo-2024-04-09"),
    ("bfcl/gpt-4-turbo-2024-04-09", "bfcl/gpt-4o-2024-05-13"),
    ("bfcl/gpt-4o-2024-05-13", "bfcl/gpt-4o-2024-08-06"),
    ("bfcl/gpt-4o-2024-08-06", "bfcl/gpt-3.5-turbo-0125"),
]
ONE_SKILL = "clinc150/before", "clinc150/after-one-skill"


def read(folder, name):
    return sorted(read_decisions(folder / f"{name}.jsonl.gz"), key=lambda each: each.query_id)


def rise(before, after):
    return np.mean([new.gold_wrong - old.gold_wrong for old, new in zip(before, after, strict=True)])


def is_right(verdict, change):
    """Between no change and δ, either verdict is."""
    return change < DELTA if verdict is Verdict.ALLOW else verdict is Verdict.BLOCK and change > 0


def answered(before, after, seed, known=()):
    """Answers one sheet from the top, with a look after each row. Gives the labels and the last result."""
    truth = {f"{seed}/{each.query_id}": each.target for each in before}  # other ids give another order
    logs = [
        [replace(each, query_id=f"{seed}/{each.query_id}", target=None, scores=None) for each in log]
        for log in (before, after)
    ]
    rows = disagreements(*logs, labels=known)
    labels = [Label(query_id=row.query_id, target=truth[row.query_id]) for row in rows]
    for n in range(len(labels) + 1):
        result = gate(*logs, paired=True, labels=[*known, *labels[:n]])
        if result.decision is not WAIT:
            break
    return labels[:n], result


def with_every_label(before, after, seed):
    """The labels that the paired and the unpaired gate take, on queries drawn with replacement."""
    wrong = np.array([[each.gold_wrong for each in log] for log in (before, after)], int)
    looks = LOOKS[(LOOKS >= 5) & (LOOKS < 200_000)]
    one, other = np.random.default_rng(seed).integers(len(before), size=(2, looks[-1]))
    old, new, apart = wrong[0, one], wrong[1, one], wrong[1, other]
    broken, fixed, old, apart = (each.cumsum() for each in (new > old, new < old, old, apart))
    paired = (n for n in looks if paired_verdict(n, broken[n - 1], fixed[n - 1], DELTA) is not WAIT)
    unpaired = (2 * n for n in looks if unpaired_verdict(n, old[n - 1], n, apart[n - 1], DELTA) is not WAIT)
    return next(paired, np.inf), next(unpaired, np.inf)


def noisy_runs(log, share, seed, runs=2):
    """One router, run several times with enough noise on its scores to disagree with itself that often."""
    ranked = [sorted(each.scores, key=each.scores.get, reverse=True)[:10] for each in log]
    scores = np.array(
        [[each.scores[name] for name in names] for each, names in zip(log, ranked, strict=True)]
    )
    noise = np.random.default_rng(seed).normal(size=(runs, *scores.shape))
    tried = ((scores + size * noise).argmax(axis=-1) for size in np.arange(0, 0.2, 0.0005))
    picks = next(each for each in tried if (each[0] != each[1]).mean() >= share)
    return [
        [replace(each, chosen=names[at]) for each, names, at in zip(log, ranked, run, strict=True)]
        for run in picks
    ]


class Edge:
    """Pairs whose true rise is exactly at the edge of the null for one wrong verdict."""

    PAIRS, FIXED, BOTH_WRONG = 2000, 0.01, 0.005

    def __init__(self, wrong, seed):
        self.wrong, self.rng = wrong, np.random.default_rng(seed)
        shares = [self.FIXED + DELTA * (wrong is Verdict.ALLOW), self.FIXED, self.BOTH_WRONG]
        self.kinds = self.rng.choice(4, self.PAIRS, p=[*shares, 1 - sum(shares)])
        self.ids = sorted((f"{seed}/{at}" for at in range(self.PAIRS)), key=hash_rank)
        self.differing = np.flatnonzero(self.kinds < 3)
        self.change = (self.kinds == 0) * 1 - (self.kinds == 1)

    def is_wrong(self, answers, n=PAIRS, inline=()):
        targets = [f"{'abca'[kind]}{at % 50}" for at, kind in enumerate(self.kinds[:n])]
        before, after = (
            [
                Decision(
                    f"{picks[kind]}{at % 50}",
                    query_id=self.ids[at],
                    target=targets[at] if at in inline else None,
                )
                for at, kind in enumerate(self.kinds[:n])
            ]
            for picks in ("aaaa", "bbba")
        )
        labels = [Label(query_id=self.ids[at], target=targets[at]) for at in answers]
        return (
            gate(before, after, paired=True, labels=labels, trust=["names", "lost_picks"]).decision
            is self.wrong
        )

    def from_the_top(self):
        return any(self.is_wrong(self.differing[:n]) for n in (10, 20, 35, self.PAIRS))

    def only_what_misleads(self):
        hidden = 0 if self.wrong is Verdict.ALLOW else 1
        return self.is_wrong([at for at in self.differing if self.kinds[at] != hidden])

    def up_to_the_luckiest_row(self):
        """Knows every target, and stops where the first part leans furthest toward the wrong verdict."""
        n, flips = np.arange(1, self.PAIRS + 1), np.abs(self.change).cumsum() + 1
        rises = self.change.cumsum()
        lean = (
            (DELTA * n - rises) / np.sqrt(flips + DELTA * n)
            if self.wrong is Verdict.ALLOW
            else rises / np.sqrt(flips)
        )
        return self.is_wrong(self.differing[self.differing <= lean.argmax()])

    def beside_a_growing_sample(self):
        """Half of the queries come with a target, and one in a hundred is a disagreement that is answered."""
        inline = set(np.flatnonzero(self.rng.random(self.PAIRS) < 0.5).tolist())
        return any(
            self.is_wrong([at for at in self.differing if at < n and at not in inline][: n // 100], n, inline)
            for n in (500, 1000, 2000)
        )


STRATEGIES = {
    "From the top, with four looks": Edge.from_the_top,
    "Only the answers that mislead": Edge.only_what_misleads,
    "Up to the luckiest row": Edge.up_to_the_luckiest_row,
    "Beside a growing random sample": Edge.beside_a_growing_sample,
}


def share_wrong(wrong, strategy, runs):
    return np.mean([strategy(Edge(wrong, seed)) for seed in range(runs)])
