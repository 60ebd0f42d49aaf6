"""The stage keyed by series and unit: of decisions that may be correlated, one enters the verdict."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Final

import msgspec
from msgspec.structs import replace

from pickwatch.events.identity import EVENT_UNIT, QUERY_UNIT, hash_rank, span_of
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.outcome import Outcome, Pick, Series
from pickwatch.monitor.pipeline.records import UnitRecord, UnitUpdate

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


def update_unit(record: UnitRecord, update: UnitUpdate, context: Context) -> None:
    arrivals = [
        each for each in update.outcomes.values() if each is not None and not context.was_reset(each.pick)
    ]
    for member in (record.gold or record.judged or record.probed or arrivals)[:1]:
        if record.epoch != (epoch := context.epoch(member.pick.series)):
            record.gold, record.judged, record.probed, record.epoch = [], [], [], epoch
    _enter(record, context, -1)

    def redrawn(shortlist: list[Outcome], qualifies: Callable[[Outcome], bool]) -> list[Outcome]:
        entrants = [outcome for outcome in shortlist if outcome.pick.event_id not in update.outcomes]
        return _drawn([*entrants, *filter(qualifies, arrivals)], context.horizon)

    record.gold = redrawn(record.gold, _has_gold)
    record.judged = redrawn(record.judged, _has_only_judge)
    record.probed = redrawn(record.probed, _has_probe)
    _enter(record, context, +1)


def count_alone(outcome: Outcome, context: Context, sign: int) -> None:
    """A decision that is alone in its unit needs no record."""
    if _has_gold(outcome) or _has_only_judge(outcome):
        context.count_unit(outcome, sign, False)
    if _has_probe(outcome):
        context.count_unit(outcome, sign, True)


def as_pair(outcome: Outcome, is_probe: bool) -> Outcome | None:
    """A counted decision, under what matches it with another tag's: its query, or else its own id."""
    pick, labels = outcome.pick, outcome.labels
    if pick.unit is not None and pick.unit.startswith(QUERY_UNIT):
        return outcome
    if labels is None or span_of(pick.event_id):
        return None
    # Gold and forced runs are drawn apart, so each has a record of its own.
    unit = f"{EVENT_UNIT}{'probe' if is_probe else 'gold'}:{pick.event_id}"
    labels = replace(labels, gold=None, judge=None) if is_probe else replace(labels, forced_ok=None)
    return Outcome(replace(pick, unit=unit), labels, outcome.epoch)


def is_evidence(outcome: Outcome) -> bool:
    return _has_gold(outcome) or _has_only_judge(outcome) or _has_probe(outcome)


def _enter(record: UnitRecord, context: Context, sign: int) -> None:
    for member in (record.gold or record.judged or record.probed)[:1]:
        if (member.pick.unit or "").startswith(EVENT_UNIT):
            return  # it is here only to be paired, and is counted in its own unit
    if speakers := record.gold or record.judged:
        # A unit with more scores is likelier to have gold, so that gold is no fair sample of the scores.
        scored = sum(
            each.labels is not None and each.labels.judge is not None
            for each in (*record.gold, *record.judged)
        )
        context.count_unit(speakers[0], sign, False, scored > 1)
    if record.probed:
        context.count_unit(record.probed[0], sign, True)


def _drawn(entrants: Sequence[Outcome], horizon: float) -> list[Outcome]:
    if len(entrants) < 2:
        return list(entrants)
    # A query replayed every day still counts once, but by a recent run of it.
    recent = [outcome for outcome in entrants if outcome.pick.when > horizon]
    return sorted(recent or entrants, key=lambda outcome: hash_rank(outcome.pick.event_id))[:_SHORTLIST]


def _has_gold(outcome: Outcome) -> bool:
    return outcome.labels is not None and outcome.labels.gold is not None and not outcome.pick.forced


def _has_only_judge(outcome: Outcome) -> bool:
    labels = outcome.labels
    return labels is not None and labels.gold is None and labels.judge is not None and not outcome.pick.forced


def _has_probe(outcome: Outcome) -> bool:
    return outcome.labels is not None and outcome.labels.forced_ok is not None
