"""Early signs of trouble that need no gold label, and never change a verdict."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import accumulate

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts
from pickwatch.estimators.sequential.drift import detect_drift, mix_shift
from pickwatch.estimators.sequential.targets import regressed_targets
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.times import HOUR, WEEK
from pickwatch.monitor.verdicts.evidence.question import Question
from pickwatch.monitor.verdicts.evidence.stretches import overlap
from pickwatch.monitor.verdicts.wording import moment, names, percent, printable

# A close call is one whose margin is among about this share of the narrowest.
_CLOSE_SHARE = 0.2
_NOTABLE = (
    1.2  # a share must be this many times the baseline's, or with much traffic any difference would warn
)

Shares = list[tuple[Timeline, bool]]  # counters, and whether what each counts is the sign in question


def warnings_of(question: Question) -> dict[str, str]:
    """Each sign, from a rise within the tag or else from a difference to its baseline."""
    own, alpha, other = question.candidate.counters, question.rules.alpha, question.baseline
    since = (overlap(other.counters, own) or [other.times.since])[0] if other else 0.0
    last_close = _last_close_level([own, other.counters] if other else [own])
    signs: dict[str, tuple[str, Callable[[Counters], Shares]]] = {
        "judge": ("picks that the judge calls wrong", lambda each: _judged(each, own.judge)),
        "feedback": ("feedback that says wrong", _feedback),
        "margin": ("close calls between the top two scores", lambda each: _margins(each, last_close)),
    }
    found = {
        name: _rise(what, own, shares, alpha)
        or (other and _excess(what, other.tag, shares_of(other.counters), shares, since, alpha))
        for name, (what, shares_of) in signs.items()
        if (shares := shares_of(own))
    }
    found["mix"] = own.derived(_mix_within, alpha) or (
        other and _shift(_picks(other.counters, since), _picks(own, since), alpha, f"Against {other.tag}, ")
    )
    return {name: printable(text) for name, text in found.items() if isinstance(text, str)}


def _judged(counters: Counters, judge: str | None) -> Shares:
    return [
        (timeline, key.judge_level >= JUDGE_LEVELS // 2)
        for key, timeline in counters.family(keys.Counted)
        if key.judge_level is not None and key.judge == judge and key.standing.drawn
    ]


def _feedback(counters: Counters) -> Shares:
    return [(timeline, key.wrong) for key, timeline in counters.family(keys.Feedback)]


def _margins(counters: Counters, last_close: int) -> Shares:
    return [(timeline, key.level <= last_close) for key, timeline in counters.family(keys.Margin)]


def _last_close_level(tags: list[Counters]) -> int:
    sizes = Counter[int]()
    for key, timeline in (entry for counters in tags for entry in counters.family(keys.Margin)):
        sizes[key.level] += timeline.total
    levels = sorted(sizes)
    running = zip(accumulate(sizes[level] for level in levels), levels[:-1], strict=False)
    return min(((abs(n / sizes.total() - _CLOSE_SHARE), level) for n, level in running), default=(0, 0))[1]


def _mix_within(counters: Counters, alpha: float) -> str | None:
    first, last = counters.selections.first() or 0, counters.selections.last() or 0
    split = max(last - HOUR, (first + last) // 2)
    return _shift(_picks(counters, split - WEEK, split), _picks(counters, split), alpha)


def _picks(counters: Counters, since: float, until: float = math.inf) -> dict[str, int]:
    return {key.name: timeline.between(since, until) for key, timeline in counters.family(keys.Picked)}


def _shift(earlier: dict[str, int], recent: dict[str, int], alpha: float, opening: str = "") -> str | None:
    if (shift := mix_shift(earlier, recent, alpha=alpha)) is None:
        return None
    toward = f", most of all to {names(shift.gained)}" if shift.gained else ""
    return f"{opening}{percent(shift.distance)} of picks have moved to other names{toward}."


def _rise(what: str, counters: Counters, shares: Shares, alpha: float) -> str | None:
    columns = [(timeline.columns(), is_flagged) for timeline, is_flagged in shares]
    drift = detect_drift(*counters.buckets(columns), alpha=alpha) if len(shares) > 1 else None
    if drift is None:
        return None
    before, now = percent(drift.eps_before), percent(drift.eps_recent)
    return f"The share of {what} rose from {before} to {now} at about {moment(drift.since)}."


def _excess(what: str, baseline: str, old: Shares, new: Shares, since: float, alpha: float) -> str | None:
    before, after = (
        sum((Counts(n := line.between(since), n * is_flagged) for line, is_flagged in shares), Counts())
        for shares in (old, new)
    )
    if before.rate is None or after.rate is None or after.rate < _NOTABLE * before.rate:
        return None
    if not regressed_targets({what: before}, {what: after}, alpha=alpha):
        return None
    return f"The share of {what} is {percent(after.rate)}, against {percent(before.rate)} in {baseline}."
