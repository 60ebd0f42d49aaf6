"""Reads how a tag's runs went. Most of it needs no label."""

import math
from collections import Counter, defaultdict

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.fixed_sample.homogeneity import rates_differ
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.times import MINUTE
from pickwatch.monitor.verdicts.evidence import Runs
from pickwatch.monitor.verdicts.evidence.arms import gold_of, missing_in, weighted
from pickwatch.monitor.verdicts.evidence.designs import Labels, is_of_pickless
from pickwatch.monitor.verdicts.evidence.stretches import Weights

_OUTCOMES = keys.RunSign("outcome", 0), keys.RunSign("outcome", 1)
_FOLLOWS = keys.RunSign("follows", 1)


def has_runs(counters: Counters) -> bool:
    """Whether its runs are more than single picks of which nothing else is known."""
    signs = counters.family(keys.RunSign)
    return (
        any(key not in (keys.LONE_PICK, _FOLLOWS) for key, _ in signs) or counters[keys.Runs(False)].total > 0
    )


def settled_by(counters: Counters, now: float, label_wait: float) -> float:
    """On the minute, and only where it matters, so that time alone seldom changes the evidence."""
    last = max(counters[key].last() or 0 for key in _OUTCOMES)
    return (now - label_wait) // MINUTE * MINUTE if label_wait and last > now - label_wait else math.inf


def runs_of(labels: Labels, weights: Weights = None, settled: float = math.inf) -> Runs:
    """`labels` have whole runs as their basis. No outcome is still awaited of a run up to `settled`."""
    counters, times = labels.counters, labels.times

    def count(line: Timeline, until: float = math.inf) -> int:
        return weighted(line, times.since, min(until, counters.bucket_end(times.until)), weights)

    signs, lines = defaultdict[str, Counter[int]](Counter), counters.family(keys.RunSign)
    for key, line in lines:
        signs[key.kind][key.value] = count(line)
    n, idle = signs["length"].total(), count(counters[keys.Runs(False)])
    missing, unanswered = missing_in(labels, weights)
    last_outcome = max((line.last() or 0 for key, line in lines if key.kind == "outcome"), default=0)
    due = sum(count(line, last_outcome) for key, line in lines if key.kind == "length")
    pickless_gold = [
        (count(line, labels.end(key)), key.standing.asked)
        for key, line in labels.family(keys.Trait)
        if is_of_pickless(key) and key.labelled and labels.admits(key.standing)
    ]
    failures = count(counters[_OUTCOMES[0]], settled)
    return Runs(
        {length: runs for length, runs in signs["length"].items() if length and runs},
        +signs["repeats"],
        +signs["loop"],
        # Their buckets are too wide for weights.
        {
            key.name: line.between(times.since, counters.bucket_end(times.until, keys.Ended))
            for key, line in counters.family(keys.Ended)
        },
        tasks=Counts(signs["outcome"].total(), signs["outcome"][0]),
        failed=_among(n, signs["failed"][1]),
        tool_errors=_among(n, signs["tool_error"][1]),
        pickless=Counts(idle + count(counters[keys.Runs(True)]), idle),
        stops=Counts(signs["stop"].total(), signs["stop"][1]),
        gold=Counts() if labels.bias else gold_of(labels, weights),
        missing=missing,
        unanswered=unanswered,
        stated=signs["stated"].total(),
        sheet=Counts(signs["row"].total(), signs["row"][1]),
        open_rows=signs["open_row"].total(),
        due=max(due - count(counters[_FOLLOWS], last_outcome), 0),
        settled_tasks=Counts(failures + count(counters[_OUTCOMES[1]], settled), failures),
        of_part=signs["part"].total(),
        pickless_tasks=Counts(signs["pickless_outcome"].total(), signs["pickless_outcome"][0]),
        pickless_gold=sum(n for n, _ in pickless_gold),
        pickless_rows=sum(n for n, asked in pickless_gold if asked),
    )


def with_like_outcomes(old: Runs, new: Runs) -> tuple[Runs, Runs]:
    """If only one tag has outcomes on its runs with no pick, those are left out."""
    if _is_uneven(old, new, *(_among(runs.tasks.n, runs.pickless_tasks.n) for runs in (old, new))):
        return _without_pickless_outcomes(old), _without_pickless_outcomes(new)
    return old, new


def has_uneven_gold(old: Runs, new: Runs) -> bool:
    return _is_uneven(old, new, *(_among(runs.gold.n, runs.pickless_gold) for runs in (old, new)))


def _is_uneven(old: Runs, new: Runs, before: Counts, after: Counts) -> bool:
    """Whether one tag's labels pass over its runs with no pick, while such runs dilute the other's.

    `before` and `after` count the labels, with those on such runs as `wrong`.
    """
    runs, labels = (old, before) if rise(before, after) > 0 else (new, after)
    passes_over = rise(labels, runs.pickless) > 0 and rates_differ(labels, runs.pickless)
    return passes_over and rates_differ(before, after)


def _without_pickless_outcomes(runs: Runs) -> Runs:
    tasks, less = runs.tasks, runs.pickless_tasks
    failures = max(tasks.wrong - less.wrong, 0)
    return replace(
        runs,
        tasks=_among(tasks.n - less.n, failures),
        due=max(runs.due - less.n, 0),
        settled_tasks=Counts(),
        pickless_tasks=Counts(),
    )


def _among(n: int, some: int) -> Counts:
    return Counts(max(n, some), some)  # weights round each count apart
