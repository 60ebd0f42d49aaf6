"""Of decisions that may be correlated, one enters the verdict. Ids choose it, before any label is seen.

A hash has drawn one pick of each run. The stage keyed by series and unit now chooses one run of each
conversation or query.
"""

from functools import lru_cache
from hashlib import blake2b
from typing import Final

import msgspec
from msgspec.structs import replace

from pickwatch.events.identity import EVENT_UNIT, QUERY_UNIT, TRACE_UNIT, hash_rank, span_of
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.outcome import Outcome, Pick, Series
from pickwatch.monitor.pipeline.records import UnitRecord, UnitUpdate
from pickwatch.monitor.times import MINUTE, clamped

# Runners-up stand in when a decision is retracted. A unit can hold millions, so not all are kept.
_SHORTLIST: Final = 8
SERIES_KEY_BYTES: Final = 12


@lru_cache(maxsize=1024)
def series_key(series: Series) -> bytes:
    return blake2b(msgspec.msgpack.encode(series), digest_size=SERIES_KEY_BYTES).digest()


def unit_key(pick: Pick) -> bytes:
    """The series first, so that one scan finds all its units."""
    assert pick.unit is not None
    return series_key(pick.series) + blake2b(pick.unit.encode(), digest_size=12).digest()


def route_to_unit(outcome: Outcome, context: Context, sign: int) -> bool:
    """Count a decision at once if it has no rivals. Returns whether it must go to its unit's record."""
    pick = outcome.pick
    if pick.unit is None:
        count_alone(outcome, context, sign)
        return False
    if pick.run_length and pick.unit.startswith(TRACE_UNIT):  # the trace is the unit's only run
        if _stands(outcome):
            context.count_unit(outcome, sign, False)
        return _has_probe(outcome)
    return _stands(outcome) or _has_probe(outcome)


def count_alone(outcome: Outcome, context: Context, sign: int) -> None:
    if _stands(outcome):
        context.count_unit(outcome, sign, False)
    if _has_probe(outcome):
        context.count_unit(outcome, sign, True)


def update_unit(record: UnitRecord, update: UnitUpdate, context: Context) -> None:
    arrivals = [
        each for each in update.outcomes.values() if each is not None and not context.was_reset(each.pick)
    ]
    for member in (record.members or arrivals)[:1]:
        if record.epoch != (epoch := context.epoch(member.pick.series)):
            record.gold, record.judged, record.probed, record.runs, record.epoch = [], [], [], [], epoch
    before = _counted(record)

    def redrawn(shortlist: list[Outcome], entrants: list[Outcome]) -> list[Outcome]:
        entrants += [outcome for outcome in shortlist if outcome.pick.event_id not in update.outcomes]
        return sorted(entrants, key=_place)[:_SHORTLIST] if len(entrants) > 1 else entrants

    standing = [each for each in arrivals if _stands(each)]
    if (old := [each for each in standing if not each.pick.run_length]) or record.gold or record.judged:
        record.gold = redrawn(record.gold, [each for each in old if each.labels and each.labels.gold])
        record.judged = redrawn(record.judged, [each for each in old if each.labels and not each.labels.gold])
    runs = [
        each
        for each in standing
        if each.pick.run_length and not (each.pick.unit or "").startswith(TRACE_UNIT)
    ]
    record.runs = redrawn(record.runs, runs)
    record.probed = redrawn(record.probed, [each for each in arrivals if _has_probe(each)])
    if (after := _counted(record)) != before:
        for sign, counted in ((-1, before), (+1, after)):
            for outcome, is_probe, crowded in counted:
                context.count_unit(outcome, sign, is_probe, crowded)


def representatives(record: UnitRecord) -> list[Outcome]:
    """The decisions that stand for a unit: the drawn pick and the first pick of one run."""
    if record.gold or record.judged or len(record.runs) < 2:
        return (record.gold or record.judged or record.runs)[:1]
    chosen, runner_up = record.runs[:2]
    return [chosen, runner_up] if chosen.pick.run and chosen.pick.run == runner_up.pick.run else [chosen]


def as_pair(outcome: Outcome, is_probe: bool) -> Outcome | None:
    """A counted decision, under what matches it with another tag's: its query, or else its own id."""
    pick, labels = outcome.pick, outcome.labels
    if pick.unit is not None and pick.unit.startswith(QUERY_UNIT):
        return outcome
    if not pick.event_id or span_of(pick.event_id):
        return None
    # Gold and forced runs are drawn apart, so each has a record of its own.
    unit = f"{EVENT_UNIT}{'probe' if is_probe else 'gold'}:{pick.event_id}"
    if labels is not None:
        labels = replace(labels, gold=None, judge=None) if is_probe else replace(labels, forced_ok=None)
    return Outcome(replace(pick, unit=unit), labels, outcome.epoch)


def _counted(record: UnitRecord) -> list[tuple[Outcome, bool, bool]]:
    """What a record adds: each decision, whether as a forced run, and whether it is crowded."""
    members = record.members
    if not members or (members[0].pick.unit or "").startswith(EVENT_UNIT):
        return []  # the second kind is here only to be paired, and is counted in its own unit
    scored = [each for each in record.gold + record.judged if each.labels and each.labels.judge is not None]
    counted = [(_with_turn(each, record), False, len(scored) > 1) for each in representatives(record)]
    return counted + [(each, True, False) for each in record.probed[:1]]


def _with_turn(outcome: Outcome, record: UnitRecord) -> Outcome:
    """So that labels on the opening turns alone cannot pass for a random sample of conversations."""
    pick = outcome.pick
    others = [each.pick for each in record.runs if _run_of(each.pick) != _run_of(pick)]
    if not others or (pick.unit or "").startswith(QUERY_UNIT):
        return outcome
    return replace(outcome, pick=replace(pick, is_later_turn=min(each.when for each in others) < pick.when))


def _run_of(pick: Pick) -> str:
    return pick.run or pick.event_id


def _place(outcome: Outcome) -> tuple[float, bytes]:
    """A query's first run stands for it for good, or nightly replays would each be a new chance to pass."""
    pick, start = outcome.pick, 0.0
    if pick.run_length and (pick.unit or "").startswith(QUERY_UNIT):
        start = clamped(pick.run_start or pick.ts, pick.received)
        if not pick.run:  # with no trace, lines this close may be steps of one run
            start -= start % MINUTE
    return start, hash_rank(_run_of(pick))


def _stands(outcome: Outcome) -> bool:
    pick, labels = outcome.pick, outcome.labels
    if pick.forced or pick.unmatched:
        # Many traces never needed a pick, and would hide what happens to those that did.
        return pick.is_pickless and not outcome.is_idle
    if pick.run_length:
        return pick.is_drawn or pick.is_first
    return labels is not None and (labels.gold is not None or labels.judge is not None)


def _has_probe(outcome: Outcome) -> bool:
    return outcome.labels is not None and outcome.labels.forced_ok is not None
