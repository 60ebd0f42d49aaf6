"""The stage keyed by event id: repeats of a decision become one, and labels meet it in either order."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from pickwatch.events.model import Label
from pickwatch.monitor.attach import fits
from pickwatch.monitor.outcome import Claim, Filed, Outcome, Pick, Series, Stray, graded
from pickwatch.monitor.step import Step


class DecisionRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """All that is known under one event id, which may recur in several series."""

    claims: list[Claim] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    labels: list[Filed] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)


class DecisionNews(Struct, array_like=True, gc=False):
    events: list[Claim] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    traces: dict[bytes, list[Claim]] = field(default_factory=dict)  # each replaces what that trace claimed


def update_decision(record: DecisionRecord, news: DecisionNews, step: Step) -> None:
    if record.claims:
        _forget(record, step)
    if news.traces:
        record.claims = [claim for claim in record.claims if claim.trace_id not in news.traces]
        record.claims += [claim for claims in news.traces.values() for claim in claims]
    for claim in news.events:
        if any(_is_repeat(claim, known) for known in record.claims):
            step.receipt.counts["decisions", "repeated"] += 1
        elif step.has_room("decisions", len(record.claims)):
            record.claims.append(claim)
    if news.labels:
        step.file(record.labels, news.labels)

    claims: dict[Series, list[Claim]] = {}
    for claim in record.claims:
        claims.setdefault(claim.pick.series, []).append(claim)
    labels: dict[Series, list[Filed]] = {}
    strays = []
    for filed in record.labels:
        owners = [series for series in claims if fits(filed.label, *series)]
        if len(owners) == 1:
            labels.setdefault(owners[0], []).append(filed)
        else:
            strays.append(Stray("ambiguous" if owners else "waiting", filed.received))
    outcomes = [outcome_of(reports, labels.get(series, ())) for series, reports in claims.items()]
    record.outcomes = step.revise(record.outcomes, outcomes)
    if record.strays or strays:
        record.strays = step.restray(record.strays, strays)


def outcome_of(claims: Sequence[Claim], posted: Sequence[Filed] = ()) -> Outcome:
    """One outcome from every report of a decision. Where they differ, the latest holds."""
    pick = claims[0].pick
    if len(claims) > 1:
        pick = max((claim.pick for claim in claims), key=lambda pick: (pick.when, pick.received, repr(pick)))
    return graded(pick, [*(filed for claim in claims for filed in claim.labels), *posted])


def _is_repeat(claim: Claim, known: Claim) -> bool:
    return replace(claim.pick, received=known.pick.received) == known.pick and [
        filed.label for filed in claim.labels
    ] == [filed.label for filed in known.labels]


def _forget(record: DecisionRecord, step: Step) -> None:
    """Drop what a reset or the retention has ended. The tallies stay, and the id can be used afresh."""

    def has_ended(pick: Pick) -> bool:
        return pick.received <= step.horizon or step.was_reset(pick)

    ended = {each.pick.series for each in record.outcomes if has_ended(each.pick)}
    if ended:
        record.claims = [each for each in record.claims if each.pick.series not in ended]
        record.outcomes = [each for each in record.outcomes if not has_ended(each.pick)]
        record.labels = [each for each in record.labels if not any(fits(each.label, *s) for s in ended)]
