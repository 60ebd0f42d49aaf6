"""Early signs of trouble that need no gold label, and never change a verdict."""

import math
from itertools import accumulate

from pickwatch.estimators.counts import JUDGE_LEVELS
from pickwatch.estimators.sequential.drift import detect_drift, mix_shift
from pickwatch.monitor.config import HOUR, WEEK
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import buckets
from pickwatch.monitor.verdicts.wording import moment, names, percent

# A close call is one whose margin is among about this share of the narrowest.
_CLOSE_SHARE = 0.2


def judge_warning(tally: Counters, alpha: float) -> str | None:
    parts = [
        (timeline, math.inf, level >= JUDGE_LEVELS // 2)
        for (_, _, level, *_), timeline in tally.family("counted")
        if level is not None
    ]
    return _rise("picks that the judge calls wrong", tally, parts, alpha)


def margin_warning(tally: Counters, alpha: float) -> str | None:
    levels = sorted(tally.family("margins"), key=lambda entry: entry[0])
    if len(levels) < 2:
        return None
    running = list(accumulate(timeline.total for _, timeline in levels))
    last_close = min(range(len(levels) - 1), key=lambda at: abs(running[at] / running[-1] - _CLOSE_SHARE))
    parts = [(timeline, math.inf, at <= last_close) for at, (_, timeline) in enumerate(levels)]
    return _rise("close calls between the top two scores", tally, parts, alpha)


def mix_warning(tally: Counters, alpha: float) -> str | None:
    selections = tally.timeline("selections")
    first, last = selections.first() or 0, selections.last() or 0
    split = max(last - HOUR, (first + last) // 2)
    picks = tally.family("picks")
    recent = {name: timeline.between(split) for (name,), timeline in picks}
    earlier = {name: timeline.between(split - WEEK) - recent[name] for (name,), timeline in picks}
    shift = mix_shift(earlier, recent, alpha=alpha) if picks else None
    if shift is None:
        return None
    toward = f", most of all to {names(shift.gained)}" if shift.gained else ""
    return f"{percent(shift.distance)} of picks have moved to other names{toward}."


def _rise(what: str, tally: Counters, parts: list[tuple[Timeline, float, bool]], alpha: float) -> str | None:
    drift = detect_drift(*buckets(tally, parts), alpha=alpha) if parts else None
    if drift is None:
        return None
    before, now = percent(drift.eps_before), percent(drift.eps_recent)
    return f"The share of {what} rose from {before} to {now} at about {moment(drift.since)}."
