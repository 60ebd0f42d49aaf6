"""Compares like with like: each stretch of time weighs the same in the baseline and in the candidate."""

import math
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from pickwatch.estimators.fixed_sample.homogeneity import matching_weights, steady_runs
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Ints
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.times import DAY, HOUR, MINUTE
from pickwatch.monitor.verdicts.evidence import TimeRange
from pickwatch.monitor.verdicts.evidence.designs import Labels

# Traffic is taken to be alike within this long, so uploads a moment apart count as simultaneous.
_STEP = 5 * MINUTE
# A shorter overlap is a change-over, unless it holds half of the candidate's traffic.
_SIDE_BY_SIDE = 30 * MINUTE
# A baseline with a smaller share of its labels in the candidate's hours only just touches them.
_LEAST_SHARE = 0.02

# The labels after one time and up to another, and their weight. None gives every label its full weight.
Weights = list[tuple[float, float, float]] | None


class Match(NamedTuple):
    by: Literal["overlap", "hours"] | None
    before: Weights = None
    after: Weights = None


def overlap(
    before: Counters, after: Counters, since: float = 0.0, *, however_brief: bool = False
) -> tuple[float, float] | None:
    """When the two ran side by side, from some time on, if they did."""
    start, end = max(before.span[0], after.span[0], since), min(before.span[1], after.span[1])
    if start > end:
        return None
    within = after.selections.between(start, after.bucket_end(end + 1))
    if not however_brief and end - start < _SIDE_BY_SIDE and 2 * within < after.selections.between(since):
        return None
    # Steady traffic is compared from the moment that both had some. Only uploads need to be lined up.
    is_steady = end - start > _STEP and all(
        each.selections.between(start, each.bucket_end(start + _STEP)) for each in (before, after)
    )
    return start if is_steady else max(start - _STEP, since), end + _STEP


def times_compared(own: Counters, rival: Counters) -> list[tuple[float, float]]:
    """When the decisions of a tag were made that can count against another, whichever is the baseline."""
    older, newer = sorted((own, rival), key=lambda each: each.span)
    if span := overlap(older, newer):
        return [span]
    if own is newer or not newer.selections.total:
        return [(0.0, math.inf)]
    hours = match_hours(Labels(older), Labels(newer), of_all=True).before
    return [(0.0, math.inf)] if hours is None else [(start, end) for start, end, weight in hours if weight]


def narrowed(times: TimeRange, span: tuple[float, float] | None) -> TimeRange:
    return times if span is None else replace(times, since=max(times.since, span[0]), until=span[1])


def match_overlap(before: Labels, after: Labels, *, of_all: bool = False) -> Match:
    """For labels that are narrowed to the overlap, where the traffic split may have moved.

    The weights suit the gold labels, or with `of_all` every counted decision.
    """
    start, end = after.times.since, after.times.until
    if end - start <= 3 * _STEP:
        return Match("overlap")
    start -= _STEP / 2  # or the edge of a cell would part uploads that came a moment apart
    old, new = _columns(before, of_all), _columns(after, of_all)
    ticks = np.concatenate([old[0], new[0]])
    cells = np.unique((ticks - start) // _STEP)  # only those that have labels, since the range may be months
    counts = [
        np.bincount(cells.searchsorted((t - start) // _STEP), n, len(cells)).astype(float)
        for t, n in (old, new)
    ]
    edges = steady_runs(*counts) if old.size and new.size else []
    if len(edges) <= 2:
        return Match("overlap")
    bounds = [-math.inf, *(np.ceil(start + cells[edges[1:-1]] * _STEP) - 1).tolist(), math.inf]
    weights = matching_weights(*(np.add.reduceat(each, edges[:-1]) for each in counts))
    return Match(
        "overlap", *([(*span, w) for span, w in zip(pairwise(bounds), each, strict=True)] for each in weights)
    )


def match_hours(before: Labels, after: Labels, *, of_all: bool = False) -> Match:
    """For tags that did not overlap: the same hours of the day, if the baseline has them from another."""
    if before.counters.span[0] > max(after.counters.span[0], after.times.since) - DAY / 2:
        return Match(None)
    columns = _columns(before, of_all), _columns(after, of_all)
    hours = [(ticks - 1) // HOUR for ticks, _ in columns]
    old, new = (
        np.bincount(each % 24, n, 24).astype(float) for each, (_, n) in zip(hours, columns, strict=True)
    )
    if 2 * new[old > 0].sum() <= new.sum() or old[new > 0].sum() < _LEAST_SHARE * old.sum():
        return Match(None)
    edges = steady_runs(old, new)
    if len(edges) <= 2:
        return Match("hours")
    by_run = matching_weights(np.add.reduceat(old, edges[:-1]), np.add.reduceat(new, edges[:-1]))
    weights = [each.repeat(np.diff(edges)) for each in by_run]
    return Match(
        "hours",
        *(
            [(hour * HOUR, (hour + 1) * HOUR, by_hour[hour % 24]) for hour in np.unique(each).tolist()]
            for each, by_hour in zip(hours, weights, strict=True)
        ),
    )


def room_for_labels(before: Labels, after: Labels, match: Match) -> tuple[float, float]:
    """For the candidate and the baseline. It has no limit while more decisions that count are to come."""
    lead = after.counters.span[1] - before.counters.span[1]
    if match.by == "overlap":
        return (after.unlabelled, before.unlabelled) if abs(lead) > _SIDE_BY_SIDE else (math.inf, math.inf)
    return math.inf, before.unlabelled if lead > _STEP else math.inf


def _columns(labels: Labels, of_all: bool) -> Ints:
    since, until = labels.window
    lines = labels.family(keys.Counted) if of_all else labels.gold()
    parts = [line.columns(since, until if of_all else labels.end(key)) for key, line in lines]
    return np.hstack([np.empty((2, 0), np.int64), *parts])
