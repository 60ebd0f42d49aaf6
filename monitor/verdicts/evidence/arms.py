"""Reads one tag's part in a comparison from its counters."""

import math
from collections import Counter
from itertools import accumulate

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged
from pickwatch.estimators.sequential.drift import Drift, detect_drift
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import NO_JUDGE, Arm, Deferrals
from pickwatch.monitor.verdicts.evidence.designs import Labels, StandingKey
from pickwatch.monitor.verdicts.evidence.stretches import Weights

Cells = Counter[tuple[bool | None, int | None, bool]]  # by gold, the judge's level, and being crowded


def arm_of(tag: str, labels: Labels, weights: Weights = None, unmatched: int = 0) -> Arm:
    counters, times = labels.counters, labels.times
    held = sum(line.between(labels.end(key), counters.bucket_end(times.until)) for key, line in labels.gold())
    missing, unanswered = missing_in(labels, weights)
    # Weights make the gold labels unlike the decisions that only the judge saw.
    cells = _cells(labels) if weights is None else Cells()
    picks: dict[str, int] = {}
    for pick, n in labels.sizes(keys.CountedPick):
        if pick.labelled and n:
            picks[pick.name] = picks.get(pick.name, 0) + n
    # Forced runs are stored queries, so the traffic beside them does not matter.
    probes = [
        (key, line, times.watermark if key.delayed else math.inf)
        for key, line in counters.family(keys.Probed)
    ]
    targets, slices = (labels.sizes(kind) for kind in (keys.Targeted, keys.Sliced))
    return Arm(
        tag,
        gold_of(labels, weights),
        labels.design,
        held,
        missing,
        unanswered,
        labels.bias,
        judged=_histograms(cells, False),
        scored=_histograms(cells, False, True),
        targets=_by_name(targets),
        labelled_picks=picks,
        probes=_by_name([(key, line.between(0, end)) for key, line, end in probes]),
        held_probes=sum(line.between(end) for _, line, end in probes),
        slices=_by_name(slices),
        unlabelled=labels.unlabelled,
        unmatched=unmatched,
        mixed_sampling=sum(line.between(times.since) > 0 for _, line in counters.family(keys.Sampled)) > 1,
        deferrals=deferrals_of(labels, weights),
    )


def missing_in(labels: Labels, weights: Weights) -> tuple[int, int]:
    """How many decisions should have gold and have none, and how many of those `sample` asked for."""
    is_complete = labels.design == "complete"
    missing = sum(
        _count(labels, key, line, weights)
        for key, line in labels.family(keys.Counted)
        if key.wrong is None and (key.standing.asked or is_complete)
    )
    return missing, 0 if is_complete else missing


def deferrals_of(labels: Labels, weights: Weights = None) -> Deferrals:
    """Only recall needs labels, so the rest does not wait for them."""
    since, until = labels.window
    deferred = sum(weighted(line, since, until, weights) for _, line in labels.family(keys.Deferred))
    accepted = sum(weighted(line, since, until, weights) for _, line in labels.family(keys.Counted))
    found = Deferrals(Counts(accepted + deferred, deferred))
    for key, line in labels.family(keys.Shortlisted):
        n = weighted(line, since, until, weights)
        labelled = 0 if key.lacks_target is None else _count(labels, key, line, weights)
        shortlists = Counts(labelled, labelled * bool(key.lacks_target))
        found += Deferrals(Counts(), shortlists, n, n * key.size, n * (key.size - 1) * key.is_alone)
    return found


def fewer_close_calls(before: Counters, after: Counters) -> float:
    """The most by which the share of accepted picks with a margin below some level has fallen."""
    old, new = (
        Counter({key.level: line.total for key, line in each.family(keys.Margin)}) for each in (before, after)
    )
    falls = (old[level] / old.total() - new[level] / new.total() for level in sorted(old | new))
    return max(accumulate(falls)) if old and new else 0.0


def gold_of(labels: Labels, weights: Weights = None, *, by_ids_only: bool = False) -> Counts:
    gold = Counts()
    for key, line in labels.gold():
        if key.standing.by_ids or not by_ids_only:
            n = _count(labels, key, line, weights)
            gold += Counts(n, n * bool(key.wrong))
    return gold


def drift_in(labels: Labels, alpha: float) -> Drift | None:
    parts = [(line.columns(through=labels.end(key)), bool(key.wrong)) for key, line in labels.gold()]
    return detect_drift(*labels.counters.buckets(parts), alpha=alpha) if len(parts) > 1 else None


def _count(labels: Labels, key: StandingKey, line: Timeline, weights: Weights = None) -> int:
    return weighted(line, labels.times.since, labels.end(key), weights)


def weighted(line: Timeline, since: float, end: float, weights: Weights) -> int:
    if weights is None:
        return line.between(since, end)
    spans = ((max(since, start), min(end, stop), weight) for start, stop, weight in weights if weight)
    return round(sum(weight * line.between(start, stop) for start, stop, weight in spans))


def _cells(labels: Labels) -> Cells:
    cells, times, judge = Cells(), labels.times, labels.counters.judge
    until = labels.counters.bucket_end(times.until)
    for key, line in labels.family(keys.Counted):
        if key.judge_level is not None and key.judge == judge:
            scored_until = min(until, times.watermark) if key.judge_delayed else until
            # A decision whose gold is held, or is of another design, counts as one that only the judge saw.
            gold_until = min(scored_until, labels.end(key)) if labels.admits(key.standing) else times.since
            cells[key.wrong, key.judge_level, key.crowded] += (n := line.between(times.since, gold_until))
            cells[None, key.judge_level, key.crowded] += line.between(times.since, scored_until) - n
    return cells


def _histograms(cells: Cells, *crowded: bool) -> Judged:
    if not cells:
        return NO_JUDGE
    levels, sides = range(JUDGE_LEVELS), (False, True, None)
    return Judged(*(tuple(sum(cells[side, at, c] for c in crowded) for at in levels) for side in sides))


def _by_name(counts: list[tuple[keys.Targeted, int]] | list[tuple[keys.Probed, int]]) -> dict[str, Counts]:
    sizes: dict[str, list[int]] = {}
    for key, n in counts:
        if n:
            sizes.setdefault(key.name, [0, 0])[key.wrong] += n
    return {name: Counts(right + wrong, wrong) for name, (right, wrong) in sorted(sizes.items())}
