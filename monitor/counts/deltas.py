"""What each outcome adds to the counts. A correction takes back the old entries and adds the new."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Final

from pickwatch.estimators.counts import judge_level
from pickwatch.events.model import SHORTLIST, target_name
from pickwatch.monitor.counts import groups, keys
from pickwatch.monitor.counts.amounts import Amounts, add_amounts
from pickwatch.monitor.counts.changes import ANY_SELECTOR, Change, Changes
from pickwatch.monitor.pipeline.labels import is_left_off
from pickwatch.monitor.pipeline.outcome import (
    MergedLabels,
    Outcome,
    Pick,
    Run,
    RunLabels,
    Series,
    UnjoinedLabel,
)
from pickwatch.monitor.pipeline.runs import run_labels, speaks_of_run
from pickwatch.monitor.times import DAY, MINUTE, clamped, delay_level, tick_of
from pickwatch.monitor.traces.facts import AGENT, Named

_HEARD: Final = keys.Heard()
_NO_LABELS: Final = MergedLabels(0)
_PLAIN_RUN: Final = Run()
_NOTHING: Final = target_name(())
_STANDINGS: Final = {flags: keys.Standing(*flags) for flags in product((False, True), repeat=5)}


class _Entries:
    """What is added to one series, or what is taken back from it.

    Decisions are gathered by all but their time and names, so that most keys are made once, at the close.
    """

    def __init__(self) -> None:
        self.alike: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)  # under a function of keys
        self.ticks: defaultdict[Any, list[int]] = defaultdict(list)
        self.untimed: defaultdict[Any, int] = defaultdict(int)
        self.judge_sums: defaultdict[str | None, int] = defaultdict(int)
        self.joined = self.replaced = 0
        self.first = math.inf
        self.last = 0.0

    def add_labels(self, pick: Pick, labels: MergedLabels, tick: int) -> tuple[Any, ...]:
        """Enter what is particular to one decision's labels, and return what many share."""
        if (judge := labels.judge) is not None:
            self.judge_sums[labels.judge_name] += round(judge * keys.JUDGE_SCALE)
        if labels.feedback_wrong is not None and pick.run_length:
            self.ticks[keys.Feedback(labels.feedback_wrong)].append(tick)
        delay = None
        if (gold := labels.gold) is not None:
            delay = keys.Delay(delay_level(gold.delay), gold.wrong, gold.corrected)
            self.ticks[_HEARD].append(tick_of(gold.received))
            if gold.mistaken_for is not None and gold.target is not None:
                self.untimed[keys.Confused(gold.target, gold.mistaken_for)] += 1
                self._add_example(pick, gold.target, gold.mistaken_for)
            elif gold.wrong and pick.trajectory is not None and (first := pick.trajectory.wrong_step):
                self.untimed[keys.Confused(first.target, first.chosen, first.step)] += 1
                self._add_example(pick, first.target, first.chosen)
        elif (run := labels.run_gold) is not None:
            self.ticks[_HEARD].append(tick_of(run.received))
            self.ticks[keys.Delay(delay_level(run.delay), run.wrong, run.corrected)].append(tick)
            self.untimed[keys.Total("run_gold")] += 1
        return delay, labels.routed_ok, labels.feedback_wrong, judge is not None, labels.judge_name

    def _add_example(self, pick: Pick, target: str, chosen: str) -> None:
        if pick.event_id:
            day = 0 if pick.ts is None else int(pick.when // DAY)
            self.untimed[keys.Example(target, chosen, day, pick.event_id, pick.trace_id)] += 1

    def add_tools(self, digests: Named, tick: int) -> None:
        self.ticks[keys.Listings()].append(tick)
        for tool, digest in digests:
            self.ticks[keys.Offered(tool)].append(tick)
            self.ticks[keys.Worded(f"{digest} {tool}")].append(tick)

    def add_run(self, pick: Pick, said: RunLabels, tick: int, is_counted: bool) -> None:
        """`is_counted` says that its one pick stands for it already."""
        run, length = pick.summary or _PLAIN_RUN, 0 if pick.unmatched else groups.rounded(pick.run_length)
        if not is_counted:
            standing = _STANDINGS[False, False, said.asked, True, True]
            level = None if said.judge is None else judge_level(said.judge)
            key = keys.Counted(
                said.wrong, said.delayed, level, said.judge_delayed, False, standing, said.judge_name
            )
            self.alike[groups.of_whole_run, key, said.routed_ok, length, pick.is_later_turn].append(tick)
            for name in pick.slices if said.wrong is not None else ():
                if not name.startswith(f"{AGENT}="):  # a run may have several agents
                    self.ticks[keys.Sliced(name, bool(said.wrong), said.delayed, standing)].append(tick)
        if run.last is not None:
            self.ticks[keys.Ended(run.last)].append(tick)
        # A replayed run can be right by its first pick, or as a superset, and still loop.
        is_cleared = said.wrong is False and pick.trajectory is None
        signs = (
            groups.of_run_signs,
            length,
            groups.rounded(run.repeats),
            run.failed,
            run.tool_error,
            is_cleared,
        )
        self.alike[(*signs, said.is_stated, said.stop_wrong, said.routed_ok)].append(tick)
        if said.of_part:
            self.ticks[keys.RunSign("part", 1)].append(tick)
        if run.follows and said.routed_ok is None:
            self.ticks[keys.RunSign("follows", 1)].append(tick)
        if said.asked and said.wrong is None:
            self.ticks[keys.RunSign("open_row", 1)].append(tick)
        elif said.asked and said.is_stated:
            self.ticks[keys.RunSign("row", int(bool(said.wrong)))].append(tick)

    def amounts(self) -> Iterator[tuple[keys.Key, Amounts]]:
        for (keys_of, *traits), ticks in self.alike.items():
            for key in keys_of(*traits):
                if key.has_time:
                    self.ticks[key] += ticks
                else:
                    self.untimed[key] += len(ticks)
        self.untimed.update({keys.Total("joined"): self.joined, keys.Total("replaced"): self.replaced})
        self.untimed.update({keys.Total("judge_sum", judge): n for judge, n in self.judge_sums.items()})
        for key, ticks in self.ticks.items():
            yield key, {ticks[0]: len(ticks)} if ticks.count(ticks[0]) == len(ticks) else _by_tick(ticks)
        for key, n in self.untimed.items():
            if n:
                yield key, {0: n}


def _by_tick(ticks: list[int]) -> Amounts:
    amounts: Amounts = {}
    for tick in ticks:
        amounts[tick] = amounts.get(tick, 0) + 1
    return amounts


class Deltas:
    """A sign of +1 enters something, and -1 takes it back. Times up to `minutes_through` need no seconds."""

    def __init__(self, minutes_through: int = 0) -> None:
        self._minutes_through = minutes_through
        self._entries: defaultdict[tuple[str, str, int], _Entries] = defaultdict(_Entries)
        self.changes: Changes = {}  # resets and promotions, to which the entries are added at the close

    def restart(self, series: Series) -> None:
        self.changes[series] = Change()
        for sign in (+1, -1):
            self._entries.pop((series[0], series[1], sign), None)

    def closed(self, now: float, epochs: Mapping[Series, float]) -> Changes:
        counts = defaultdict[Series, dict[Any, Amounts]](dict)
        for (selector, tag, sign), entries in self._entries.items():
            change = self.changes.setdefault((selector, tag), Change())
            change.first, change.last = min(change.first, entries.first), max(change.last, entries.last)
            for key, amounts in entries.amounts():
                add_amounts(
                    counts[selector, tag], key, amounts if sign > 0 else {t: -n for t, n in amounts.items()}
                )
        for series, change in self.changes.items():
            change.counts = list(counts[series].items())
            change.touched, change.epoch = now, epochs.get(series, 0.0)
        return self.changes

    def show(self, outcome: Outcome, sign: int) -> None:
        """Enter a decision in the counts that include every decision."""
        pick, labels = outcome.pick, outcome.labels
        entries, when = self._entries[pick.selector, pick.tag, sign], clamped(pick.ts, pick.received)
        tick = self._tick(when)
        if labels is not None:
            entries.joined += labels.joined - labels.replaced
            entries.replaced += labels.replaced
        if pick.unmatched:
            entries.ticks[keys.Runs(False) if pick.is_pickless else keys.Pickless()].append(tick)
            return
        if when < entries.first:
            entries.first = when
        if when > entries.last:
            entries.last = when
        if pick.pickless_runs:
            entries.ticks[keys.Runs(False)] += [tick] * pick.pickless_runs
        if pick.tool_digests:
            entries.add_tools(pick.tool_digests, tick)
        if pick.forced:
            entries.alike[groups.of_forced,].append(tick)
            return
        if names := pick.names:
            entries.ticks[keys.Picked(names[0])].append(tick)
        if pick.is_deferred:
            entries.alike[groups.of_deferred, pick.pool_size].append(tick)
            return
        lag = pick.received - when
        awaits_gold = not (pick.run_is_labelled or (labels is not None and (labels.gold or labels.run_gold)))
        if lag > MINUTE and pick.run_length and awaits_gold:
            entries.ticks[keys.Lagging(1 << int(lag).bit_length())].append(tick_of(pick.received))
        of_pick = (
            groups.of_decision,
            pick.pool_size,
            pick.margin,
            pick.sampling,
            pick.violates,
            awaits_gold,
            pick.is_first,
        )
        if labels is None:
            entries.alike[of_pick].append(tick)
            return
        entries.alike[of_pick + entries.add_labels(pick, labels, tick)].append(tick)

    def count(self, outcome: Outcome, sign: int, crowded: bool) -> None:
        """Enter the decision that stands for its unit in the evidence on ε."""
        pick, labels = outcome.pick, outcome.labels
        entries, tick = (
            self._entries[pick.selector, pick.tag, sign],
            self._tick(clamped(pick.ts, pick.received)),
        )
        labels, by_ids = labels or _NO_LABELS, pick.run_length > 0
        gold, routed_ok, is_whole = labels.gold, labels.routed_ok, False
        wrong, delayed = (None, False) if gold is None else (gold.wrong, gold.delayed)
        if pick.run_length == 1 and pick.is_drawn and pick.summary is None and not speaks_of_run(labels):
            is_whole = True  # by far the commonest run: one pick, of which nothing else is known
            entries.ticks[keys.LONE_PICK].append(tick)
        elif by_ids and pick.is_drawn:
            said = run_labels(outcome)
            is_whole = pick.run_length == 1 and said.wrong == wrong and said.asked == labels.asked
            entries.add_run(pick, said, tick, is_whole and not pick.unmatched)
            routed_ok = said.routed_ok
        if pick.unmatched:
            return
        standing = _STANDINGS[pick.is_drawn, pick.is_first, labels.asked, by_ids, is_whole]
        if shortlist := pick.shortlist:
            lacks_target = None if gold is None else is_left_off(shortlist, labels.stated)
            is_alone = pick.names[0] == SHORTLIST
            entries.ticks[keys.Shortlisted(len(shortlist), lacks_target, is_alone, standing)].append(tick)
        if pick.is_deferred:
            entries.ticks[keys.Deferred(standing)].append(tick)
            return
        level = None if labels.judge is None else judge_level(labels.judge)
        key = keys.Counted(wrong, delayed, level, labels.judge_delayed, crowded, standing, labels.judge_name)
        traits = routed_ok, pick.margin, pick.run_length, pick.is_later_turn
        entries.alike[(groups.of_counted, key, pick.pool_size, *traits)].append(tick)
        if by_ids:
            name = pick.names[0] if pick.names else _NOTHING
            entries.ticks[keys.CountedPick(name, gold is not None, standing)].append(tick)
        for name in pick.slices if gold is not None else ():
            entries.ticks[keys.Sliced(name, bool(wrong), delayed, standing)].append(tick)
        if gold is not None and gold.target is not None:
            entries.ticks[keys.Targeted(gold.target, gold.wrong, delayed, standing)].append(tick)
            if gold.respelt:
                entries.ticks[keys.Respelt(gold.target, pick.names[0], standing)].append(tick)

    def count_probe(self, outcome: Outcome, sign: int) -> None:
        """Enter the decision that stands for its unit in the evidence on forced accuracy."""
        pick, labels = outcome.pick, outcome.labels
        assert labels is not None
        entries, failed = self._entries[pick.selector, pick.tag, sign], not labels.forced_ok
        key = keys.Probed(labels.forced_target or keys.UNNAMED, failed, labels.forced_delayed)
        entries.ticks[key].append(tick_of(pick.when))
        entries.untimed[keys.ByPoolSize(groups.pool_name(pick.pool_size), "probes", failed)] += 1

    def unjoined(self, label: UnjoinedLabel, home: Series, sign: int) -> None:
        ticks = self._entries[home[0], home[1], sign].ticks
        ticks[keys.Unjoined(label.state)].append(tick_of(label.received))
        if label.state == "unmatched" or label.state == "diverted":
            family = keys.Unmatched if label.state == "unmatched" else keys.Diverted
            ticks[family(label.selector, label.service, label.kind)].append(int(label.settles))

    def refused(self, series: Series) -> None:
        self._entries[ANY_SELECTOR, series[1], +1].untimed[keys.Refused(series[0])] += 1

    def _tick(self, when: float) -> int:
        tick = tick_of(when)
        return tick if tick > self._minutes_through else tick + -tick % MINUTE
