"""Gold labels that a confidence model saves on real logs, and whether the intervals stay honest with it.

Usage: python benchmarks/confidence.py LOG... (each with `scores` and `target`)
"""

import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from pickwatch import calibrate
from pickwatch.estimators.counts import JUDGE_LEVELS, Judged, Verdict, judge_level
from pickwatch.estimators.sequential.judge import compare_judged, judged_interval
from pickwatch.workbench.judges.confidence.examples import read_rows
from pickwatch.workbench.judges.confidence.scoring import judge_score

SPLITS, RUNS = 10, 100
JUDGED_PER_GOLD = 20
LOOKS = np.unique(np.geomspace(400, 60_000, 52).astype(int))  # about 10% apart
GATE = {"delta": 0.02, "alpha": 0.05}


def held_out_cells(rows, model):
    """The share of held-out picks at each judge level: a row for the right ones, and one for the wrong."""
    cells = np.zeros((2, JUDGE_LEVELS))
    for decision in (row.decision for row in rows if not model.was_fitted_on(row.decision)):
        signals = model.signals_of(decision.scores, decision.chosen)
        confidence = model.confidence(np.array([[signals[name] for name in model.signals]]))[0]
        cells[int(decision.gold_wrong), judge_level(judge_score(1 - confidence))] += 1
    return cells / cells.sum()


def stream(cells, rng):
    """What a window has seen at each look."""
    steps = np.diff(LOOKS, prepend=0)
    gold = rng.multinomial(steps, cells.ravel()).cumsum(axis=0).reshape(-1, *cells.shape)
    judge_only = rng.multinomial(steps * JUDGED_PER_GOLD, cells.sum(axis=0)).cumsum(axis=0)
    for (right, wrong), rest in zip(gold.tolist(), judge_only.tolist(), strict=True):
        yield Judged(tuple(right), tuple(wrong), tuple(rest))


def labels_to_allow(cells, seed, *, with_model):
    """Two versions that are the same, unpaired."""
    rng = np.random.default_rng(seed)
    for windows in zip(stream(cells, rng), stream(cells, rng), strict=True):
        sides = [part for each in windows for part in (each.gold, each if with_model else Judged())]
        if compare_judged(*sides, **GATE).verdict is Verdict.ALLOW:
            return windows[0].gold.n
    return np.inf


def ever_misses(cells, seed):
    looks = list(stream(cells, np.random.default_rng(seed)))[::4]
    intervals = (judged_interval(each.gold, each, alpha=GATE["alpha"]) for each in looks)
    return any(not each.lo <= cells[1].sum() <= each.hi for each in intervals)


def main():
    print("| Log | ECE | AUROC | Less the best signal | PPI worth | Labels to ALLOW | With model | Misses |")
    print("|---" * 8 + "|")
    for path in map(Path, sys.argv[1:]):
        rows = list(read_rows(path))
        models, reports = zip(*(calibrate(rows, seed=seed) for seed in range(SPLITS)), strict=True)
        ece = [each.model.ece.estimate for each in reports]
        gaps = [min(rival.difference.auroc.estimate for rival in each.raw_signals) for each in reports]
        cells = held_out_cells(rows, models[0])
        labels = [
            geometric_mean(labels_to_allow(cells, seed, with_model=each) for seed in range(RUNS))
            for each in (False, True)
        ]
        figures = [
            f"`{path.name.partition('.')[0]}`",
            f"{np.mean(ece):.3f} ({max(ece):.3f})",
            f"{np.mean([each.model.auroc.estimate for each in reports]):.3f}",
            f"{np.mean(gaps):+.3f} ({min(gaps):+.3f})",
            f"{np.mean([each.label_worth for each in reports]):.2f}",
            *(f"{each:,.0f}" for each in labels),
            f"{sum(ever_misses(cells, seed) for seed in range(RUNS))} of {RUNS}",
        ]
        print(f"| {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
