"""What each outcome adds to the counts. A correction takes back the old entries and adds the new."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, Final

from pickwatch.estimators.counts import judge_level
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.changes import Change, Changes
from pickwatch.monitor.pipeline.outcome import Gold, MergedLabels, Outcome, Pick, Series, UnjoinedLabel
from pickwatch.monitor.times import clamped, delay_level, tick_of

_SELECTIONS: Final = keys.Selections()
_UNLABELLED: Final = keys.Unlabelled()
_HEARD: Final = keys.Heard()
_total: Final = cache(keys.Total)


class _Entries:
    """What is added to one series, or what is taken back from it."""

    def __init__(self) -> None:
        self.ticks: defaultdict[Any, list[int]] = defaultdict(list)
        self.untimed: defaultdict[Any, int] = defaultdict(int)
        self.totals: defaultdict[str, int] = defaultdict(int)
        self.first = math.inf
        self.last = 0.0


class Deltas:
    """A sign of +1 enters something, and -1 takes it back."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, int], _Entries] = {}
        self.changes: Changes = {}  # resets and promotions, to which the entries are added at the close

    def restart(self, series: Series) -> None:
        self.changes[series] = Change()
        for sign in (+1, -1):
            self._entries.pop((series[0], series[1], sign), None)

    def closed(self, now: float, epochs: Mapping[Series, float]) -> Changes:
        counts: dict[Series, defaultdict[Any, Counter[int]]] = {}
        for (selector, tag, sign), entries in self._entries.items():
            change = self.changes.setdefault((selector, tag), Change())
            change.first, change.last = min(change.first, entries.first), max(change.last, entries.last)
            amounts = counts.setdefault((selector, tag), defaultdict(Counter))
            for key, ticks in entries.ticks.items():
                (amounts[key].update if sign > 0 else amounts[key].subtract)(ticks)
            for key, n in entries.untimed.items():
                amounts[key][0] += sign * n
            for what, n in entries.totals.items():
                amounts[_total(what)][0] += sign * n
        for series, change in self.changes.items():
            change.counts = [
                (key, each) for key, each in counts.get(series, {}).items() if any(each.values())
            ]
            change.touched, change.epoch = now, epochs.get(series, 0.0)
        return self.changes

    def show(self, outcome: Outcome, sign: int) -> None:
        """Enter a decision in the counts that include every decision."""
        pick, labels = outcome.pick, outcome.labels
        entries = self._of(pick.selector, pick.tag, sign)
        ticks, when = entries.ticks, clamped(pick.ts, pick.received)
        tick = tick_of(when)
        if pick.unmatched:
            ticks[keys.Pickless()].append(tick)
            return
        ticks[_SELECTIONS].append(tick)
        if when < entries.first:
            entries.first = when
        if when > entries.last:
            entries.last = when
        if labels is not None:
            _add_totals(entries.totals, pick, labels)
        if pick.forced:
            entries.totals["forced"] += 1
            return
        if pick.violates:
            entries.totals["violations"] += 1
        if names := pick.names:
            ticks[keys.Picked(names[0])].append(tick)
        if pick.margin is not None:
            ticks[keys.Margin(pick.margin)].append(tick)
        if pick.sampling is not None:
            ticks[keys.Sampled(pick.sampling)].append(tick)
        gold = None if labels is None else labels.gold
        if gold is None:
            ticks[_UNLABELLED].append(tick)
        else:
            _add_gold(entries, gold, tick)
        wrong, routed_ok = None if gold is None else gold.wrong, None if labels is None else labels.routed_ok
        entries.untimed[keys.ByPoolSize(_pool(pick), "all", wrong, routed_ok)] += 1

    def count(self, outcome: Outcome, sign: int, crowded: bool) -> None:
        """Enter the decision that stands for its unit in the evidence on ε."""
        pick, labels = outcome.pick, outcome.labels
        assert labels is not None
        entries, gold = self._of(pick.selector, pick.tag, sign), labels.gold
        tick = tick_of(clamped(pick.ts, pick.received))
        level = None if labels.judge is None else judge_level(labels.judge)
        wrong, delayed = (None, False) if gold is None else (gold.wrong, gold.delayed)
        entries.ticks[keys.Counted(wrong, delayed, level, labels.judge_delayed, crowded)].append(tick)
        if gold is not None:
            entries.untimed[keys.ByPoolSize(_pool(pick), "counted", wrong, labels.routed_ok)] += 1
            if gold.target is not None:
                entries.ticks[keys.Targeted(gold.target, gold.wrong, delayed)].append(tick)

    def count_probe(self, outcome: Outcome, sign: int) -> None:
        """Enter the decision that stands for its unit in the evidence on forced accuracy."""
        pick, labels = outcome.pick, outcome.labels
        assert labels is not None
        entries, failed = self._of(pick.selector, pick.tag, sign), not labels.forced_ok
        key = keys.Probed(labels.forced_target or keys.UNNAMED, failed, labels.forced_delayed)
        entries.ticks[key].append(tick_of(pick.when))
        entries.untimed[keys.ByPoolSize(_pool(pick), "probes", failed)] += 1

    def unjoined(self, label: UnjoinedLabel, home: Series, sign: int) -> None:
        ticks = self._of(home[0], home[1], sign).ticks
        ticks[keys.Unjoined(label.state)].append(tick_of(label.received))
        if label.state == "unmatched" or label.state == "diverted":
            family = keys.Unmatched if label.state == "unmatched" else keys.Diverted
            ticks[family(label.selector, label.service, label.kind)].append(int(label.settles))

    def _of(self, selector: str, tag: str, sign: int) -> _Entries:
        entries = self._entries.get((selector, tag, sign))
        if entries is None:
            entries = self._entries[selector, tag, sign] = _Entries()
        return entries


def _pool(pick: Pick) -> str:
    size = pick.pool_size
    return keys.UNNAMED if size is None else str(size)


def _add_gold(entries: _Entries, gold: Gold, tick: int) -> None:
    entries.ticks[keys.Delay(delay_level(gold.delay), gold.wrong, gold.corrected)].append(tick)
    entries.ticks[_HEARD].append(tick_of(gold.received))
    if gold.mistaken_for is not None and gold.target is not None:
        entries.untimed[keys.Confused(gold.target, gold.mistaken_for)] += 1


def _add_totals(totals: defaultdict[str, int], pick: Pick, labels: MergedLabels) -> None:
    totals["joined"] += labels.joined - labels.replaced
    if labels.replaced:
        totals["replaced"] += labels.replaced
    if pick.forced:
        return
    gold = labels.gold
    if gold is not None:
        totals["wrong" if gold.wrong else "right"] += 1
    if labels.feedback_wrong is not None:
        totals["feedback_wrong" if labels.feedback_wrong else "feedback_right"] += 1
    if labels.judge is not None:
        totals["judged"] += 1
        totals["judge_sum"] += round(labels.judge * keys.JUDGE_SCALE)
    if labels.routed_ok is not None:
        totals["routed_ok" if labels.routed_ok else "routed_failed"] += 1
        if gold is not None and gold.wrong:
            totals["wrong_pick_ok" if labels.routed_ok else "wrong_pick_failed"] += 1
