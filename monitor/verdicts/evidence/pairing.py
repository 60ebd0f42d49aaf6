"""Matches two tags query by query."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import zip_longest

from msgspec import Struct

from pickwatch.estimators.counts import Pairs
from pickwatch.events.identity import EVENT_UNIT, hash_rank
from pickwatch.events.model import SHORTLIST, TOGETHER, Target, Trajectory, acceptable, misses, target_name
from pickwatch.events.names import is_spelling_of, plain, respelt
from pickwatch.monitor.pipeline.by_query import QueryTargets
from pickwatch.monitor.pipeline.by_unit import representatives
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.evidence import ALWAYS, TimeRange
from pickwatch.monitor.verdicts.evidence.trajectories import Runs

Picks = tuple[str, ...]
Run = tuple[Picks, ...]


class QueryResult(Struct, frozen=True, array_like=True, gc=False):
    """What one tag picked for a query, and how that went. For a forced run, `wrong` means that it failed."""

    unit: str
    is_probe: bool
    wrong: bool | None
    target: str | None = None  # the name under which it is grouped
    is_drawn: bool = True
    is_first: bool = True
    steps: Run = ()  # all the picks of its run
    stated: Target | None = None
    is_held: bool = False  # its label waits for the slower ones around it
    received: float = 0.0
    event_id: str = ""
    trace_id: str | None = None
    trajectory: Trajectory | None = None
    routed_ok: bool | None = None
    slices: tuple[str, ...] = ()

    @property
    def is_checked(self) -> bool:
        """Whether its label speaks for each step of its run."""
        return self.trajectory is not None and self.trajectory.expected is not None


class Pair(Struct, gc=False):
    """A query on which the two tags differ, at the first step where they do.

    It is open while `wrong`, which holds the baseline's result and the candidate's, is None.
    """

    query_id: str
    before: Picks
    after: Picks
    candidate: QueryResult
    at: int  # its row in the matcher's columns
    stated: Target | None = None
    wrong: tuple[bool, bool] | None = None
    target: str | None = None
    step: int = 0


def result_of(outcome: Outcome, is_probe: bool, times: TimeRange = ALWAYS) -> QueryResult | None:
    """None if the outcome cannot be paired, or not at these times."""
    pick, labels = outcome.pick, outcome.labels
    tick = math.inf if times is ALWAYS else tick_of(pick.when)
    if pick.unit is None or pick.unmatched or tick <= times.since:
        return None
    if is_probe:
        is_held = labels is None or (labels.forced_delayed and tick > times.watermark)
        return None if labels is None or is_held else QueryResult(pick.unit, True, not labels.forced_ok)
    gold = labels.gold if labels else None
    return QueryResult(
        pick.unit,
        False,
        gold.wrong if gold else False if pick.is_deferred else None,
        gold.target if gold else None,
        pick.is_drawn,
        pick.is_first,
        pick.steps or (pick.trajectory and pick.trajectory.picks) or (pick.names,),
        labels.stated if labels and gold else None,
        times.gold_waits and tick > times.watermark and not (labels and labels.asked),
        pick.received,
        pick.event_id,
        pick.run,
        pick.trajectory,
        labels.routed_ok if labels else None,
        pick.slices,
    )


def results_in(records: Iterable[UnitRecord], epoch: float, times: TimeRange) -> Iterator[QueryResult]:
    for record in records:
        is_only_probe = record.probed and (record.probed[0].pick.unit or "").startswith(EVENT_UNIT)
        standing = [] if is_only_probe else representatives(record)
        for is_probe, outcomes in ((False, standing), (True, record.probed[:1])):
            if record.epoch == epoch:
                yield from filter(None, (result_of(each, is_probe, times) for each in outcomes))


# Flags in the column `states`: whose decision has a gold label that counts, and what else is known.
OLD_LABELLED, NEW_LABELLED, WAS_WRONG, SKIPPED = 1, 2, 4, 8


class Matcher:
    """Takes the queries a part at a time. Both results of a query must be in the same part.

    Each of the baseline's queries gets a row in three columns, and only those that differ keep more.
    """

    def __init__(self, targets: QueryTargets, renamed: Mapping[str, str], *, first_picks: bool) -> None:
        self.targets, self.renamed, self._first_picks = targets, renamed, first_picks
        self.ranks, self.received, self.states = array("Q"), array("d"), array("B")
        self.differing: list[Pair] = []
        self.unpaired: list[Picks] = []  # the baseline's picks in the rows that are skipped
        self.alike = Counter[tuple[Picks, str | None, bool]]()  # by picks, target, and having both labels
        self.alike_missed = Counter[bool]()  # those of them that have a target, by whether they miss it
        self.picked = set[str](), set[str]()
        self.probes = Pairs()
        self.wrong_runs: list[Runs] = []
        self.other_targets: tuple[str, str, str] | None = None  # a query on whose target the tags disagree

    def add(self, before: Iterable[QueryResult], after: Iterable[QueryResult]) -> None:
        (old_runs, old_probes), (new_runs, new_probes) = self._grouped(before), self._grouped(after)
        results = [(failed, new_probes[unit]) for unit, failed in old_probes.items() if unit in new_probes]
        self.probes += Pairs(len(results), results.count((False, True)), results.count((True, False)))
        for unit, (old, old_first) in old_runs.items():
            name, partner = name_of(unit), new_runs.get(unit)
            if partner is None:
                state = SKIPPED | OLD_LABELLED * _is_labelled(old) | WAS_WRONG * bool(old.wrong)
                self.unpaired.append(old.steps[0])
            else:
                state = self._pair(name, old, partner[0], _first_target(partner[1], old_first))
            self.ranks.append(int.from_bytes(hash_rank(name)))
            self.received.append(max(old.received, partner[0].received) if partner else 0.0)
            self.states.append(state)

    def fork(self, targets: QueryTargets) -> "Matcher":
        """A copy that takes further queries, by other targets, and leaves this one as it is."""
        twin = copy(self)
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        twin.targets, twin.picked = targets, (set(self.picked[0]), set(self.picked[1]))
        return twin

    def rename(self, names: Iterable[str]) -> Picks:
        renamed = sorted({self._new_name(name) for name in names} if self.renamed else set(names))
        return tuple(sorted(renamed, key=SHORTLIST.__ne__) if SHORTLIST in renamed else renamed)

    def _new_name(self, name: str) -> str:
        return self.renamed.get(name) or TOGETHER.join(
            self.renamed.get(each, each) for each in name.split(TOGETHER)
        )

    def _pair(self, name: str, old: QueryResult, new: QueryResult, stated: Target | None) -> int:
        if old.target and new.target and old.target != new.target:
            self.other_targets = name, old.target, new.target
        step, before, after = self._first_difference(old.steps, new.steps)
        if step:  # a query's target is for its first step, so this is a question of its own
            earlier = (target_name(self.rename(picks)) for picks in old.steps[:step])
            name, stated = f"{name} after {', '.join(earlier)}", None
        stated = self.targets.answers.get(name, self.targets.carried.get(name) if stated is None else stated)
        pair = Pair(
            name, before, after, new, len(self.ranks), stated, target=new.target or old.target, step=step
        )
        # Each tag's own label holds, unless the query has been answered or has other names since.
        is_outdated = name in self.targets.answers or (
            stated is not None and bool(self.renamed) and self._has_renamed(stated, old, new)
        )
        is_one_step = len(old.steps) == len(new.steps) == 1 and not (old.is_checked and new.is_checked)
        if old.wrong is not None and new.wrong is not None and not (is_outdated and is_one_step):
            pair.wrong = old.wrong, new.wrong
        if pair.wrong == (False, False) and before != after and _is_unchecked(old, pair):
            pair.wrong = None
        if old.trajectory and new.trajectory and (old.trajectory.wrong_step or new.trajectory.wrong_step):
            self.wrong_runs += [Runs(pair.at, old.trajectory, new.trajectory)] * (
                old.is_checked and new.is_checked
            )
        state = OLD_LABELLED * _is_labelled(old) | NEW_LABELLED * _is_labelled(new)
        was_wrong = new.wrong if old.wrong is None else old.wrong
        if before != after or (pair.wrong is not None and old.wrong != new.wrong):
            self.differing.append(pair)
            return state
        self.alike[before, pair.target, state == OLD_LABELLED | NEW_LABELLED] += 1
        if stated is not None and (was_wrong is None or (is_outdated and is_one_step)):
            was_wrong = misses(before, respelt(self.rename(acceptable(stated)), before))
        if was_wrong is not None:
            self.alike_missed[was_wrong] += 1
        return state | WAS_WRONG * bool(was_wrong)

    def _first_difference(self, old: Run, new: Run) -> tuple[int, Picks, Picks]:
        """The step at which two runs part and their picks there, or else the first step."""
        self.picked[0].update(*(map(self.rename, old) if self.renamed else old))
        self.picked[1].update(*(map(self.rename, new) if self.renamed else new))
        if old != new:
            for step, picks in enumerate(zip_longest(old, new, fillvalue=())):
                if (before := self.rename(picks[0])) != (after := self.rename(picks[1])):
                    return step, before, after
        first = old[0] if len(old[0]) == 1 and not self.renamed else self.rename(old[0])
        return 0, first, first

    def _has_renamed(self, target: Target, old: QueryResult, new: QueryResult) -> bool:
        return not self.renamed.keys().isdisjoint((*acceptable(target), *old.steps[0], *new.steps[0]))

    def _grouped(
        self, results: Iterable[QueryResult]
    ) -> tuple[dict[str, tuple[QueryResult, QueryResult | None]], dict[str, bool]]:
        """By query: the pick that stands for it with its first pick, and whether its forced run failed."""
        standing, firsts, probes = {}, {}, {}
        for each in results:
            stands = each.is_first if self._first_picks else each.is_drawn
            if each.is_probe:
                if stands:
                    probes[each.unit] = bool(each.wrong)
                continue
            if stands:
                standing[each.unit] = each
            if each.is_first or each.unit.startswith(EVENT_UNIT):
                firsts[each.unit] = each
        return {unit: (each, firsts.get(unit)) for unit, each in standing.items()}, probes


def name_of(unit: str) -> str:
    return unit.split(":", 2 if unit.startswith(EVENT_UNIT) else 1)[-1]


def _is_labelled(result: QueryResult) -> bool:
    return result.wrong is not None and not result.is_held


def _is_unchecked(old: QueryResult, pair: Pair) -> bool:
    """Whether two replayed runs differ where their labels say nothing, and no grade clears them."""
    new = pair.candidate
    if new.trajectory and (expected := new.trajectory.expected):
        # One name in the steps may fit two tools, such as those of two servers.
        fresh = [name for name in pair.after if name not in pair.before and name not in expected.split()]
        return any(is_spelling_of(a, b) and plain(a) != plain(b) for a in pair.before for b in fresh)
    is_cleared = new.routed_ok or old.routed_ok is new.routed_ok is False
    return bool(pair.step and (old.trajectory or new.trajectory)) and not is_cleared


def _first_target(new: QueryResult | None, old: QueryResult | None) -> Target | None:
    return new.stated if new and new.stated is not None else old.stated if old else None
