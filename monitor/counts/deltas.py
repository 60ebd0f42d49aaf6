"""What each outcome adds to the tallies. A correction takes back the old entries and adds the new."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Final

from pickwatch.estimators.counts import judge_level
from pickwatch.monitor.counts.changes import (
    JUDGE_SCALE,
    UNNAMED,
    Change,
    Changes,
)
from pickwatch.monitor.pipeline.outcome import Gold, MergedLabels, Outcome, Pick, Series, UnjoinedLabel
from pickwatch.monitor.times import clamped, tick_of

_DELAY_LEVELS_PER_DOUBLING: Final = 8


class Deltas:
    def __init__(self) -> None:
        self.changes: Changes = {}

    def restart(self, series: Series) -> None:
        self.changes[series] = Change()

    def closed(self, now: float, epochs: Mapping[Series, float]) -> Changes:
        for series, change in self.changes.items():
            change.counts = {entry: count for entry, count in change.counts.items() if count}
            change.touched, change.epoch = now, epochs.get(series, 0.0)
        return self.changes

    def show(self, outcome: Outcome, sign: int) -> None:
        """Enter a decision in the displayed counts, or with a sign of -1 take it out."""
        pick, labels = outcome.pick, outcome.labels
        change = self._change((pick.selector, pick.tag))
        counts, when = change.counts, clamped(pick.ts, pick.received)
        tick = tick_of(when)
        if pick.unmatched:
            _add(counts, ("pickless", (), tick), sign)
            return
        _add(counts, ("selections", (), tick), sign)
        if when < change.first:
            change.first = when
        if when > change.last:
            change.last = when
        if labels is not None:
            for what, amount in _shown(pick, labels):
                _add(counts, ("shown", (what,), 0), sign * amount)
        if pick.forced:
            _add(counts, ("shown", ("forced",), 0), sign)
            return
        if pick.violates:
            _add(counts, ("shown", ("violations",), 0), sign)
        if names := pick.names:
            _add(counts, ("picks", (names[0],), tick), sign)
        if pick.margin is not None:
            _add(counts, ("margins", (pick.margin,), tick), sign)
        if pick.sampling is not None:
            _add(counts, ("sampling", (pick.sampling,), tick), sign)
        if labels is None or labels.gold is None:
            _add(counts, ("unlabelled", (), tick), sign)
        else:
            _enter_gold(change, labels.gold, tick, sign)

    def count(self, outcome: Outcome, sign: int, *, crowded: bool = False) -> None:
        """Enter the decision that speaks for its unit in the evidence on ε."""
        pick, labels = outcome.pick, outcome.labels
        assert labels is not None
        counts, tick, gold = self._change((pick.selector, pick.tag)).counts, tick_of(pick.when), labels.gold
        level = None if labels.judge is None else judge_level(labels.judge)
        wrong, delayed = (None, False) if gold is None else (gold.wrong, gold.delayed)
        _add(counts, ("counted", (wrong, delayed, level, labels.judge_delayed, crowded), tick), sign)
        if gold is not None and gold.target is not None:
            _add(counts, ("targets", (gold.target, wrong, delayed), tick), sign)

    def count_probe(self, outcome: Outcome, sign: int) -> None:
        """Enter the decision that speaks for its unit in the evidence on forced accuracy."""
        pick, labels = outcome.pick, outcome.labels
        assert labels is not None
        key = (labels.forced_target or UNNAMED, not labels.forced_ok, labels.forced_delayed)
        _add(self._change((pick.selector, pick.tag)).counts, ("probes", key, tick_of(pick.when)), sign)

    def loose(self, loose: UnjoinedLabel, home: Series, sign: int) -> None:
        counts = self._change(home).counts
        _add(counts, ("strays", (loose.state,), tick_of(loose.received)), sign)
        if loose.state == "unmatched" or loose.state == "diverted":
            _add(counts, (loose.state, (loose.selector, loose.service, loose.kind), int(loose.settles)), sign)

    def _change(self, series: Series) -> Change:
        change = self.changes.get(series)
        if change is None:
            change = self.changes[series] = Change()
        return change


def _add(counts: dict[Any, int], entry: object, amount: int) -> None:
    counts[entry] = counts.get(entry, 0) + amount


def delay_level(seconds: float) -> int:
    """Level 0 holds the delays just over an hour, the default wait, and each level is 9% longer."""
    return math.ceil(math.log2(max(seconds, 0.001) / 3600) * _DELAY_LEVELS_PER_DOUBLING) - 1


def longest_delay(level: int) -> float:
    return float(3600 * 2 ** ((level + 1) / _DELAY_LEVELS_PER_DOUBLING))


def _enter_gold(change: Change, gold: Gold, tick: int, sign: int) -> None:
    _add(change.counts, ("delays", (delay_level(gold.delay), gold.wrong, gold.corrected), tick), sign)
    if gold.mistaken_for is not None:
        _add(change.counts, ("confusions", (gold.target, gold.mistaken_for), 0), sign)
    _add(change.counts, ("heard", (), tick_of(gold.received)), sign)


def _shown(pick: Pick, labels: MergedLabels) -> Iterable[tuple[str, int]]:
    yield "joined", labels.joined - labels.replaced
    if labels.replaced:
        yield "replaced", labels.replaced
    if pick.forced:
        return
    if labels.gold is not None:
        yield "wrong" if labels.gold.wrong else "right", 1
    if labels.feedback_wrong is not None:
        yield "feedback_wrong" if labels.feedback_wrong else "feedback_right", 1
    if labels.judge is not None:
        yield "judged", 1
        yield "judge_sum", round(labels.judge * JUDGE_SCALE)
    if labels.routed_ok is not None:
        yield "routed_ok" if labels.routed_ok else "routed_failed", 1
        if labels.gold is not None and labels.gold.wrong:
            yield "wrong_pick_ok" if labels.routed_ok else "wrong_pick_failed", 1
