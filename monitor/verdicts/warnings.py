"""Early signs of trouble that need no gold label, and never change a verdict."""

from itertools import accumulate

from pickwatch.estimators.counts import JUDGE_LEVELS
from pickwatch.estimators.sequential.drift import detect_drift, mix_shift
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.times import HOUR, WEEK
from pickwatch.monitor.verdicts.wording import moment, names, percent

# A close call is one whose margin is among about this share of the narrowest.
_CLOSE_SHARE = 0.2


def warnings_of(counters: Counters, alpha: float) -> dict[str, str]:
    signs = {"judge": _judge, "margin": _margin, "mix": _mix}
    return {name: text for name, sign in signs.items() if (text := sign(counters, alpha))}


def _judge(counters: Counters, alpha: float) -> str | None:
    parts = [
        (timeline, key.judge_level >= JUDGE_LEVELS // 2)
        for key, timeline in counters.family(keys.Counted)
        if key.judge_level is not None
    ]
    return _rise("picks that the judge calls wrong", counters, parts, alpha)


def _margin(counters: Counters, alpha: float) -> str | None:
    levels = [line for _, line in sorted(counters.family(keys.Margin), key=lambda entry: entry[0].level)]
    if len(levels) < 2:
        return None
    running = list(accumulate(timeline.total for timeline in levels))
    last_close = min(range(len(levels) - 1), key=lambda at: abs(running[at] / running[-1] - _CLOSE_SHARE))
    parts = [(timeline, at <= last_close) for at, timeline in enumerate(levels)]
    return _rise("close calls between the top two scores", counters, parts, alpha)


def _mix(counters: Counters, alpha: float) -> str | None:
    first, last = counters.selections.first() or 0, counters.selections.last() or 0
    split = max(last - HOUR, (first + last) // 2)
    picks = counters.family(keys.Picked)
    recent = {key.name: timeline.between(split) for key, timeline in picks}
    earlier = {key.name: timeline.between(split - WEEK, split) for key, timeline in picks}
    shift = mix_shift(earlier, recent, alpha=alpha) if picks else None
    if shift is None:
        return None
    toward = f", most of all to {names(shift.gained)}" if shift.gained else ""
    return f"{percent(shift.distance)} of picks have moved to other names{toward}."


def _rise(what: str, counters: Counters, parts: list[tuple[Timeline, bool]], alpha: float) -> str | None:
    columns = [(timeline.columns(), is_flagged) for timeline, is_flagged in parts]
    drift = detect_drift(*counters.buckets(columns), alpha=alpha) if parts else None
    if drift is None:
        return None
    before, now = percent(drift.eps_before), percent(drift.eps_recent)
    return f"The share of {what} rose from {before} to {now} at about {moment(drift.since)}."
