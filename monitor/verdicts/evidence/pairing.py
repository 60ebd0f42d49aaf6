"""Matches two tags query by query."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.events.identity import EVENT_UNIT, hash_rank
from pickwatch.monitor.pipeline.by_unit import representatives
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.evidence import ALWAYS, Pairing, TimeRange


class QueryResult(Struct, frozen=True, array_like=True, gc=False):
    """How one tag did on one query. For a forced run, `wrong` means that it failed."""

    unit: str
    is_probe: bool
    wrong: bool
    target: str | None = None
    is_drawn: bool = True
    is_first: bool = True


def result_of(outcome: Outcome, is_probe: bool, times: TimeRange = ALWAYS) -> QueryResult | None:
    """None if the outcome has no such label, or none that counts at these times."""
    pick, labels = outcome.pick, outcome.labels
    if labels is None or pick.unit is None:
        return None
    if is_probe:
        result, waits = QueryResult(pick.unit, True, not labels.forced_ok), labels.forced_delayed
    elif (gold := labels.gold) is not None:
        result = QueryResult(pick.unit, False, gold.wrong, gold.target, pick.is_drawn, pick.is_first)
        waits = times.gold_waits and not labels.asked
    else:
        return None
    counts = times is ALWAYS or times.since < tick_of(pick.when) <= (times.watermark if waits else math.inf)
    return result if counts else None


def results_in(records: Iterable[UnitRecord], epoch: float, times: TimeRange) -> Iterator[QueryResult]:
    for record in records:
        for is_probe, outcomes in ((False, representatives(record)), (True, record.probed[:1])):
            if record.epoch == epoch:
                yield from filter(None, (result_of(each, is_probe, times) for each in outcomes))


class Matcher:
    """Takes the queries a part at a time. Both results of a query must be in the same part."""

    def __init__(self, *, first_picks: bool) -> None:
        self._stands = attrgetter("is_first" if first_picks else "is_drawn")
        self.other_targets: tuple[str, str, str] | None = None  # a query on whose target the tags disagree
        self._flips = Counter[tuple[bool, str | None, bool, bool]]()
        self._left_out = array("Q"), array("Q")  # the ranks of those that the baseline got right, and wrong
        self._last_rank = 0

    def add(self, before: Iterable[QueryResult], after: Iterable[QueryResult]) -> None:
        partners = {(new.unit, new.is_probe): new for new in filter(self._stands, after)}
        for old in filter(self._stands, before):
            new = partners.get((old.unit, old.is_probe))
            if new is not None:
                self._flips[old.is_probe, new.target or old.target, old.wrong, new.wrong] += 1
                if old.target and new.target and old.target != new.target:
                    self.other_targets = name_of(old.unit), old.target, new.target
            if old.is_probe:
                continue
            rank = int.from_bytes(hash_rank(name_of(old.unit)))
            if new is None:
                self._left_out[old.wrong].append(rank)
            elif rank > self._last_rank:
                self._last_rank = rank

    def pairing(self) -> Pairing:
        targets: dict[str | None, Pairs] = {}
        probes, before = Pairs(), Counts()
        for (is_probe, target, was_wrong, is_wrong), n in self._flips.items():
            pairs = Pairs(n, broken=n * (is_wrong > was_wrong), fixed=n * (is_wrong < was_wrong))
            if is_probe:
                probes += pairs
            else:
                targets[target] = targets[target] + pairs if target in targets else pairs
                before += Counts(n, n * was_wrong)
        # A replay goes in the order of the ranks, so those past its last query may just be yet to come.
        right, wrong = (sum(rank < self._last_rank for rank in ranks) for ranks in self._left_out)
        named = {target: pairs for target, pairs in targets.items() if target is not None}
        return Pairing(sum(targets.values(), Pairs()), before, named, probes, Counts(right + wrong, wrong))


def name_of(unit: str) -> str:
    return unit.split(":", 2 if unit.startswith(EVENT_UNIT) else 1)[-1]
