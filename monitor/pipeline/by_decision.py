"""The stage keyed by event id: repeats of a decision become one, and labels meet it in either order."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from pickwatch.monitor.pipeline.context import Step
from pickwatch.monitor.pipeline.labels import graded, inline_labels, pick_of
from pickwatch.monitor.pipeline.outcome import Claim, Filed, Outcome, Series, Stray
from pickwatch.monitor.pipeline.records import DecisionNews, DecisionRecord
from pickwatch.monitor.traces.attach import fits


def update_decision(record: DecisionRecord, news: DecisionNews, step: Step) -> None:
    if record.claims:
        _drop_stale(record, step.horizon)
    if news.traces:
        record.claims = [claim for claim in record.claims if claim.trace_id not in news.traces]
        record.claims += [claim for claims in news.traces.values() for claim in claims]
    for decision in news.events:
        _merge_event(
            record.claims, Claim(pick_of(decision, step.now), inline_labels(decision, step.now)), step
        )
    last_reset = (
        step.last_reset([claim.pick.tag for claim in record.claims]) if news.labels or record.labels else 0.0
    )
    if news.labels:
        record.labels = step.file(record.labels, news.labels, last_reset)

    claims: dict[Series, list[Claim]] = {}
    for claim in record.claims:
        if not step.was_reset(claim.pick):
            claims.setdefault(claim.pick.series, []).append(claim)
    labels: dict[Series, list[Filed]] = {}
    strays = []
    for filed in record.labels:
        owners = [series for series in claims if fits(filed.label, *series)]
        if len(owners) == 1:
            labels.setdefault(owners[0], []).append(filed)
        elif filed.received > last_reset:
            strays.append(Stray("ambiguous" if owners else "waiting", filed.received))
    outcomes = [outcome_of(reports, labels.get(series, ()), step) for series, reports in claims.items()]
    record.outcomes = step.revise(record.outcomes, outcomes)
    if record.strays or strays:
        record.strays = step.restray(record.strays, strays)


def outcome_of(claims: Sequence[Claim], posted: Sequence[Filed], step: Step) -> Outcome:
    """One outcome from every report of a decision. Where they differ, the latest holds."""
    pick = claims[0].pick
    if len(claims) > 1:
        pick = max((claim.pick for claim in claims), key=lambda pick: (pick.when, pick.received, repr(pick)))
        pick = replace(pick, violates=any(claim.pick.violates for claim in claims))
    elif not (posted or claims[0].labels):
        return Outcome(pick)
    epoch = step.epoch(pick.series)
    labels = chain(*(claim.labels for claim in claims), posted)
    return graded(pick, [filed for filed in labels if filed.received > epoch])


def _merge_event(claims: list[Claim], claim: Claim, step: Step) -> None:
    said = [filed.label for filed in claim.labels]
    for at, known in enumerate(claims):
        is_same_pick = replace(claim.pick, received=known.pick.received) == known.pick
        if (
            is_same_pick
            and said == [filed.label for filed in known.labels]
            and not step.was_reset(known.pick)
        ):
            claims[at] = replace(known, repeated=step.now)
            step.count("decisions", "repeated")
            return
    if step.has_room("decisions", len(claims)):
        claims.append(claim)


def _drop_stale(record: DecisionRecord, horizon: float) -> None:
    """An id that recurs in each new tag keeps its record alive, so the old tags must leave it."""
    kept = [claim for claim in record.claims if max(claim.pick.received, claim.repeated) > horizon]
    if len(kept) < len(record.claims):
        gone = {claim.pick.series for claim in record.claims} - {claim.pick.series for claim in kept}
        record.claims = kept
        record.labels = [
            filed
            for filed in record.labels
            if filed.received > horizon or not any(fits(filed.label, *s) for s in gone)
        ]
