"""The stage keyed by event id: repeats of a decision become one, and labels meet it in either order."""

from collections.abc import Collection, Sequence
from itertools import chain

from msgspec.structs import replace

from pickwatch.events.model import Decision
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.labels import details_of, inline_labels, merged, pick_of, standing
from pickwatch.monitor.pipeline.outcome import (
    MergedLabels,
    Outcome,
    Pick,
    ReceivedLabel,
    ReportedDecision,
    Series,
    UnjoinedLabel,
)
from pickwatch.monitor.pipeline.records import DecisionRecord, DecisionUpdate
from pickwatch.monitor.traces.attach import fits


def update_decision(record: DecisionRecord, update: DecisionUpdate, context: Context) -> None:
    if record.reports:
        _drop_stale(record, context.horizon)
    if update.traces:
        record.reports = [report for report in record.reports if report.trace_id not in update.traces]
        record.reports += [report for reports in update.traces.values() for report in reports]
    for decision in update.events:
        _merge_event(
            record.reports,
            ReportedDecision(
                pick_of(decision, context.now),
                inline_labels(decision, context.now),
                details=details_of(decision),
            ),
            context,
        )
    last_reset = (
        context.last_reset([report.pick.tag for report in record.reports])
        if update.labels or record.labels
        else 0.0
    )
    if update.labels:
        record.labels = context.receive(record.labels, update.labels, last_reset)

    by_series: dict[Series, list[ReportedDecision]] = {}
    for report in record.reports:
        if not context.was_reset(report.pick):
            by_series.setdefault(report.pick.series, []).append(report)
    labels, unjoined = by_owner(record.labels, by_series)
    if last_reset:
        unjoined = [each for each in unjoined if each.received > last_reset]
    outcomes = [outcome_of(reports, labels.get(series, ()), context) for series, reports in by_series.items()]
    record.outcomes = context.revise(record.outcomes, outcomes)
    if record.unjoined or unjoined:
        record.unjoined = context.revise_unjoined(record.unjoined, unjoined)


def by_owner(
    labels: list[ReceivedLabel], series: Collection[Series]
) -> tuple[dict[Series, list[ReceivedLabel]], list[UnjoinedLabel]]:
    """The labels of one event id, by the one series that each fits, and those that fit none or several."""
    owned: dict[Series, list[ReceivedLabel]] = {}
    unjoined = []
    for entry in standing(labels):
        owners = [each for each in series if fits(entry.label, *each)]
        if len(owners) == 1:
            owned.setdefault(owners[0], []).append(entry)
        else:
            unjoined.append(UnjoinedLabel("ambiguous" if owners else "waiting", entry.received))
    return owned, unjoined


def outcome_of(
    reports: Sequence[ReportedDecision], posted: Sequence[ReceivedLabel], context: Context
) -> Outcome:
    """One outcome from every report of a decision. Where they differ, the latest holds."""
    pick = reports[0].pick
    if not pick.run_length and pick.unit is None:
        pick = replace(pick, run_length=1)  # release 0.1 stored it, and its rules agree for a lone pick
    if len(reports) > 1:
        pick = max(
            (report.pick for report in reports), key=lambda pick: (pick.when, pick.received, repr(pick))
        )
        pick = replace(pick, violates=any(report.pick.violates for report in reports))
        if len({report.pick.unit for report in reports} - {None}) > 1:
            context.count("decisions", "conflicting")
    elif not (posted or reports[0].labels):
        return Outcome(pick)
    return Outcome(pick, merged_labels(pick, reports, posted, context))


def merged_labels(
    pick: Pick, reports: Sequence[ReportedDecision], posted: Sequence[ReceivedLabel], context: Context
) -> MergedLabels | None:
    epoch = context.epoch(pick.series)
    labels = chain(*(report.labels for report in reports), posted)
    return merged(pick, [entry for entry in labels if entry.received > epoch])


def outcome_alone(decision: Decision, now: float) -> Outcome:
    """The outcome of a decision that came once, and that no label names."""
    pick = pick_of(decision, now)
    return Outcome(pick, merged(pick, inline_labels(decision, now)))


def _merge_event(reports: list[ReportedDecision], report: ReportedDecision, context: Context) -> None:
    said = [entry.label for entry in report.labels]
    for at, known in enumerate(reports):
        is_same_pick = replace(report.pick, received=known.pick.received) == known.pick
        if (
            is_same_pick
            and said == [entry.label for entry in known.labels]
            and not context.was_reset(known.pick)
        ):
            reports[at] = replace(known, repeated=context.now)
            context.count("decisions", "repeated")
            return
    if context.has_room("decisions", len(reports)):
        reports.append(report)


def _drop_stale(record: DecisionRecord, horizon: float) -> None:
    """An id that recurs in each new tag keeps its record alive, so the old tags must leave it."""
    kept = [report for report in record.reports if max(report.pick.received, report.repeated) > horizon]
    if len(kept) < len(record.reports):
        gone = {report.pick.series for report in record.reports} - {report.pick.series for report in kept}
        record.reports = kept
        record.labels = [
            entry
            for entry in record.labels
            if entry.received > horizon or not any(fits(entry.label, *s) for s in gone)
        ]
