"""Measures the estimators, and prints Markdown tables. Needs the `bench` extra. Every run is seeded."""

from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median

import disagreements
import drift
import errors
import judge
import labels
import plot
import speed
from cyclopts import App
from river.drift import ADWIN, PageHinkley
from river.drift.binary import DDM

from pickwatch.estimators.counts import Verdict
from pickwatch.events.jsonl import read_decisions

app = App(help=__doc__)
EDGES = (Verdict.ALLOW, Verdict.BLOCK)
RATES = (0.001, 0.01, 0.05, 0.2, 0.5)
RIVALS = {"ADWIN": ADWIN, "Page-Hinkley": PageHinkley, "DDM": DDM}


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def both_edges(measure, *arguments):
    return [f"{measure(wrong, *arguments):.2%}" for wrong in EDGES]


@app.command(name="labels")
def labels_taken(*, runs: int = 400, drift_runs: int = 101, picture: Path | None = None):
    """Labels to a verdict beside the reference method, and to a drift alarm beside river's detectors."""
    panels = {suite: verdict_table(suite, runs) for suite in labels.SUITES}
    delays = drift_table(drift_runs)
    if picture:
        shown = {"Unpaired: ε before → after": panels["Unpaired"], "Paired: broken / fixed": panels["Paired"]}
        plot.save(picture, {**shown, "Drift after 50,000 steady labels": delays})


def verdict_table(suite, runs):
    heading(suite, "δ", "Reference", "pickwatch", "Ratio")
    rows, ratios = {}, []
    for case in labels.SUITES[suite]:
        theirs, ours = labels.measure(case, runs)
        rows[str(case)] = {"pickwatch": ours, "Reference": theirs}
        ratios.append(theirs / ours)
        row(case, case.delta, f"{theirs:,.0f}", f"{ours:,.0f}", f"{theirs / ours:.2f}")
    row("Geometric mean", "", "", "", f"**{geometric_mean(ratios):.2f}**")
    return rows


def drift_table(runs):
    settings = {
        "10 an hour": (50_000, 10),
        "1,000 a second": (50_000, 3_600_000),
        "After a million": (10**6, 10),
    }
    heading("ε before → after", *settings, *RIVALS)
    rows = {}
    for rise in drift.RISES:
        ours = [
            median(drift.our_delay(*drift.stream(seed, rise, steady), per_hour) for seed in range(runs))
            for steady, per_hour in settings.values()
        ]
        theirs = {}
        for name, detector in RIVALS.items():
            results = [
                drift.river_delay(detector(), *drift.stream(seed, rise, 50_000)) for seed in range(runs)
            ]
            theirs[name] = median(delay for delay, _ in results), sum(n for _, n in results) / runs * 20
        title = f"{rise[0]} → {rise[1]}"
        row(title, *(f"{n:,.0f}" for n in ours), *(f"{n:,.0f} ({false:.1f})" for n, false in theirs.values()))
        rows[title] = {"pickwatch": ours[0], **{name: delay for name, (delay, _) in theirs.items()}}
    return rows


@app.command
def exact():
    """The exact chance of a wrong verdict, with a look after every label."""
    heading("Test", "Labels", "Wrong ALLOW", "Wrong BLOCK")
    for rate in RATES:
        row(f"Ceiling, ε = {rate}", "5,000", *both_edges(errors.exact_ceiling, rate, 5000))
    for rate in (0.001, 0.01):
        row(f"Unpaired, ε = {rate}", "1,500", *both_edges(errors.exact_unpaired, rate, 1500))
    for fixed in (0.001, 0.01):
        row(f"Paired, {fixed} fixed", "1,500", *both_edges(errors.exact_paired, fixed, 1500))


@app.command
def simulated(*, runs: int = 10_000):
    """Wrong ALLOW / wrong BLOCK, with looks 3% apart up to 50,000 labels in the smaller window."""
    sizes = ((1, 100), (1, 1), (100, 1))
    heading("ε", *(f"{before}:{after}" for before, after in sizes), "Steered", "Paired")
    for rate in RATES:
        cells = [both_edges(errors.simulated, rate, ratio, runs) for ratio in sizes]
        cells += [both_edges(errors.steered, rate, runs), both_edges(errors.simulated_paired, rate / 2, runs)]
        row(rate, *map(" / ".join, cells))


@app.command
def false_alarms(*, runs: int = 100):
    """Runs of a million steady labels with any drift alarm."""
    heading("ε", "Runs with an alarm")
    for rate in (0.001, 0.05, 0.5):
        row(rate, f"{sum(drift.has_false_alarm(seed, rate) for seed in range(runs))} of {runs}")


@app.command(name="judge")
def judge_worth(log: Path, *, runs: int = 400):
    """Gold labels to a verdict, alone and with a judge. LOG has `target` and `judge_wrong` on every line."""
    rate, judges = judge.judges(log)
    heading("Question", *judges)
    for question in judge.QUESTIONS:
        medians = [judge.measure(question, rate, shares, runs) for shares in judges.values()]
        row(question, *(f"{alone:,.0f} → {helped:,.0f} (×{helped / alone:.2f})" for alone, helped in medians))


@app.command
def judge_errors(log: Path, *, runs: int = 10_000):
    """Wrong verdicts with a judge."""
    rate, judges = judge.judges(log)
    heading("Test", "Wrong ALLOW", "Wrong BLOCK")
    cases = [*((name, "together") for name in judges), ("real", "gold later"), ("real", "scores later")]
    for name, arrival in cases:
        shares = both_edges(judge.wrong_at_ceiling, rate, judges[name], arrival, runs)
        row(f"Ceiling, {name} judge, {arrival}", *shares)
    row("Two windows, real judge", *both_edges(judge.wrong_between_windows, rate, judges["real"], runs))


@app.command(name="disagreements")
def disagreement_labels(logs: Path, *, runs: int = 15):
    """Median labels to a verdict on real logs. LOGS has the folders clinc150 and bfcl, with every target."""
    heading("Comparison", "Truth", "Unpaired", "Paired", "Disagreements", "Most", "Right verdicts")
    every, paired = [], []
    for names in [*disagreements.COMPARISONS, disagreements.ONE_SKILL]:
        before, after = (disagreements.read(logs, name) for name in names)
        change = disagreements.rise(before, after)
        results = [disagreements.answered(before, after, seed) for seed in range(runs)]
        taken = [len(labels) for labels, _ in results]
        if names == disagreements.ONE_SKILL:
            row("Over all", "", "", f"{median(paired):,.0f}", median(every), max(every), "")
            blocks = [each for _, each in results if each.decision is Verdict.BLOCK]
            right, others = sum("travel_suggestion" in each.reason for each in blocks), ["", ""]
        else:
            right = sum(disagreements.is_right(each.decision, change) for _, each in results)
            pairs, apart = zip(
                *(disagreements.with_every_label(before, after, s) for s in range(runs)), strict=True
            )
            every, paired, others = (
                every + taken,
                [*paired, *pairs],
                [f"{median(n):,.0f}" for n in (apart, pairs)],
            )
        row(
            " → ".join(names),
            f"{change * 100:+.1f}",
            *others,
            median(taken),
            max(taken),
            f"{right} of {runs}",
        )


@app.command
def noisy_router(log: Path, *, runs: int = 15, releases: int = 10):
    """Labels to allow a router that disagrees with itself. LOG has `target` and `scores` on every line."""
    decisions = list(read_decisions(log))
    heading("Disagrees on", "Median labels", "Most", "ALLOW")
    for share in (0.06, 0.11):
        results = [
            disagreements.answered(*disagreements.noisy_runs(decisions, share, s), s) for s in range(runs)
        ]
        taken, allowed = (
            [len(labels) for labels, _ in results],
            sum(r.decision == "ALLOW" for _, r in results),
        )
        row(f"{share:.0%}", median(taken), max(taken), f"{allowed} of {runs}")
    kept, afresh = [], 0
    for logs in pairwise(disagreements.noisy_runs(decisions, 0.06, 0, releases + 1)):
        kept += disagreements.answered(*logs, 0, kept)[0]
        afresh += len(disagreements.answered(*logs, 0)[0])
    print(f"\n{releases} releases take {len(kept)} labels with the targets kept, and {afresh} without.")


@app.command
def disagreement_errors(*, runs: int = 1000):
    """Wrong verdicts at the edge of each null, by how someone chooses which disagreements to answer."""
    heading("Answers", "Wrong ALLOW", "Wrong BLOCK")
    for name, strategy in disagreements.STRATEGIES.items():
        row(name, *both_edges(disagreements.share_wrong, strategy, runs))


@app.command(name="speed")
def time_taken():
    """Milliseconds for one answer, from 10 labels to a billion and from no errors to nothing else."""
    heading("Answer", "Median ms", "Worst ms")
    for name, calls in speed.calls().items():
        times = list(map(speed.milliseconds, calls))
        row(name, f"{median(times):.1f}", f"{max(times):.1f}")


if __name__ == "__main__":
    app()
