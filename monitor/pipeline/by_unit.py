"""The stage keyed by series and unit: of decisions that may be correlated, one enters the verdict."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Final

import msgspec

from pickwatch.events.identity import hash_rank
from pickwatch.monitor.counts.deltas import Deltas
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
    _enter(record, context.deltas, -1)

    def redrawn(shortlist: list[Outcome], qualifies: Callable[[Outcome], bool]) -> list[Outcome]:
        entrants = [outcome for outcome in shortlist if outcome.pick.event_id not in update.outcomes]
        return _drawn([*entrants, *filter(qualifies, arrivals)], context.horizon)

    record.gold = redrawn(record.gold, _has_gold)
    record.judged = redrawn(record.judged, _has_only_judge)
    record.probed = redrawn(record.probed, _has_probe)
    _enter(record, context.deltas, +1)


def count_alone(outcome: Outcome, deltas: Deltas, sign: int) -> None:
    """A decision that is its own unit needs no record."""
    if _has_gold(outcome) or _has_only_judge(outcome):
        deltas.count(outcome, sign)
    if _has_probe(outcome):
        deltas.count_probe(outcome, sign)


def is_evidence(outcome: Outcome) -> bool:
    return _has_gold(outcome) or _has_only_judge(outcome) or _has_probe(outcome)


def _enter(record: UnitRecord, deltas: Deltas, sign: int) -> None:
    if speakers := record.gold or record.judged:
        # A unit with more scores is likelier to have gold, so that gold is no fair sample of the scores.
        scored = sum(
            each.labels is not None and each.labels.judge is not None
            for each in (*record.gold, *record.judged)
        )
        deltas.count(speakers[0], sign, crowded=scored > 1)
    if record.probed:
        deltas.count_probe(record.probed[0], sign)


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
