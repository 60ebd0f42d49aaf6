"""Runs a whole log through the stages.

Since the input is complete, each stage runs once for each key and keeps no record. Between the stages the
input waits in spools, so memory does not grow with the log.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Final

from msgspec.structs import replace

from pickwatch.events.identity import TRACE_UNIT, content_digest, numbered, span_of, unit_of, with_failed_runs
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, Label
from pickwatch.monitor.counts.all_series import AllSeries, bucket_limits
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.pipeline.by_decision import by_owner, outcome_alone, outcome_of, update_decision
from pickwatch.monitor.pipeline.by_trace import update_trace
from pickwatch.monitor.pipeline.by_unit import count_alone, route_to_unit, update_unit
from pickwatch.monitor.pipeline.context import END_OF_TIME, file_context
from pickwatch.monitor.pipeline.labels import inline_labels, merged, pick_of
from pickwatch.monitor.pipeline.outcome import Line, Outcome, ReceivedLabel, ReportedDecision, Series
from pickwatch.monitor.pipeline.records import (
    DecisionRecord,
    Posted,
    StageInputs,
    TraceRecord,
    UnitRecord,
    UnitUpdate,
)
from pickwatch.monitor.pipeline.routing import add_decision, add_label, decision_update
from pickwatch.monitor.pipeline.runs import drawn_in_run, with_run_labels
from pickwatch.monitor.storage.spool import Spool
from pickwatch.monitor.times import clamped

# Is given each decision that counts, and whether it does as a forced run.
Observer = Callable[[Outcome, bool], None]
_Place = tuple[str, Series, str | None]  # a decision's event id, series and trace
_OfPick = tuple[str, tuple[str, str, str], list[ReceivedLabel]]  # a trace, a pick's identity and its labels
_DECISIONS_PER_CLOSE: Final = 250_000


class OfflineRun:
    """`counts` holds the result of `run`, and `received` counts the repeats and the conflicts."""

    def __init__(self, observer: Observer | None = None) -> None:
        self.counts = AllSeries({})
        self._observer = observer
        self._context = file_context(None if observer is None else bool)
        self.received = self._context.receipt.counts
        self._latest = 0.0
        self._unclosed = 0
        self._trace_events = Spool[Decision](list[Line])
        self._trace_labels = Spool[Label](list[Label])
        self._events = Spool[Decision](list[Line])
        self._labels = Spool[Label](list[Label])
        self._reports = Spool[ReportedDecision](list[ReportedDecision])
        self._nameless = Spool[Decision](list[Line])
        self._outcomes = Spool[Outcome](list[Outcome])

    def run(self, records: Iterable[Decision | Label]) -> None:
        for record in records:
            if isinstance(record, Label):
                self._sort_label(record)
            elif record.pickless_failures:
                for each in with_failed_runs(record):
                    self._sort_decision(each)
            else:
                self._sort_decision(record)
        self._close()  # which fixes how wide the buckets are
        posted = self._posted_by_trace()
        of_traces = self._trace_events.partitions(), self._trace_labels.partitions(), posted.partitions()
        for events, labels, of_picks in zip(*of_traces, strict=True):
            self._by_trace(events, labels, of_picks)
        spools = self._events.partitions(), self._labels.partitions(), self._reports.partitions()
        for events, labels, reports in zip(*spools, strict=True):
            self._by_decision(events, labels, reports)
        for events, outcomes in zip(self._nameless.partitions(), self._outcomes.partitions(), strict=True):
            self._by_unit(events, outcomes)
        self._close()

    def _sort_decision(self, decision: Decision) -> None:
        ts, event_id = decision.ts, decision.event_id
        if ts is not None:
            if self._latest < ts < END_OF_TIME:
                self._latest = ts
            elif ts != ts:  # as a data frame leaves it for an undated decision
                decision = replace(decision, ts=None)
        if event_id is not None and (span := span_of(event_id)):
            if span != (decision.trace_id, decision.span_id):
                decision = replace(decision, trace_id=span[0], span_id=span[1])
            self._trace_events.add(span[0], decision)
        elif decision.trace_id is not None:
            self._trace_events.add(decision.trace_id, decision)
        elif event_id is not None:
            self._events.add(event_id, decision)
        elif (unit := unit_of(decision)) is not None:
            self._nameless.add(unit, decision)  # nothing can name it, so it only has to meet its unit
        else:
            self._enter(decision)

    def _sort_label(self, label: Label) -> None:
        if trace_id := _trace_of(label):
            self._trace_labels.add(trace_id, label)
        elif label.event_id is not None:
            self._labels.add(label.event_id, label)
        elif label.query_id is not None:
            self._context.count("labels", "by_query")

    def _posted_by_trace(self) -> Spool[_OfPick]:
        """The labels that name a pick by its event id, for its trace, which sums up the run."""
        posted = Spool[_OfPick](list[_OfPick])
        if not (self._labels and self._trace_events):
            return posted
        named, context = Spool[_Place](list[_Place]), file_context()
        for events in self._trace_events.partitions(keep=True):
            for each in events:
                if each.event_id is not None and not span_of(each.event_id):
                    named.add(each.event_id, _place(each))
        spools = named.partitions(), self._events.partitions(keep=True), self._labels.partitions(keep=True)
        for places, events, labels in zip(*spools, strict=True):
            inputs, homes = StageInputs(), dict[str, dict[Series, str | None]]()
            for label in labels:
                add_label(inputs, label)
            for event_id, series, trace in [*map(_place, events), *places]:
                homes.setdefault(event_id, {})[series] = trace
            for key, update in inputs.decisions.items():
                traces = homes.get(key.decode(), {})
                for series, own in by_owner(context.receive([], update.labels, 0.0), traces)[0].items():
                    if trace := traces[series]:
                        posted.add(trace, (trace, (series[0], series[1], key.decode()), own))
        return posted

    def _by_trace(self, events: list[Decision], labels: list[Label], posted: list[_OfPick]) -> None:
        inputs, labelled = StageInputs(), set(map(_trace_of, labels))
        by_pick = {identity: own for _, identity, own in posted}
        traces: dict[str | None, list[Decision]] = {}
        for decision in _named(events):
            traces.setdefault(decision.trace_id, []).append(decision)
        for trace, decisions in traces.items():
            if trace in labelled or len({each.event_id for each in decisions}) < len(decisions):
                for decision in decisions:
                    add_decision(inputs, decision)
            else:
                self._plain_trace(decisions, by_pick)
        for trace, identity, own in posted:
            if (joining := inputs.traces.get(bytes.fromhex(trace))) is not None:
                joining.posted[identity] = own
        for label in labels:
            add_label(inputs, label)
        for trace_id, update in inputs.traces.items():
            record = TraceRecord()
            update_trace(trace_id, record, update, self._context)
            for report in record.forwarded:
                self._reports.add(report.pick.event_id, report)
            self._pass_on()

    def _plain_trace(self, decisions: list[Decision], posted: Posted) -> None:
        """No label names it and no decision in it is repeated, so there is nothing to join."""
        if len(decisions) > 1:
            decisions.sort(key=_in_trace_order)
        picks = [pick_of(each, END_OF_TIME) for each in decisions]
        inline = [inline_labels(each, END_OF_TIME) for each in decisions]
        labels = [merged(pick, inline[at]) for at, pick in enumerate(picks)]
        if len(picks) > 1:
            said = [
                merged(pick, [*inline[at], *posted[pick.identity]])
                if posted and pick.identity in posted
                else labels[at]
                for at, pick in enumerate(picks)
            ]
            picks = with_run_labels(drawn_in_run(picks), said)
        for at, pick in enumerate(picks):
            if span_of(pick.event_id):
                self._context.enter(Outcome(pick, labels[at]), +1)
            else:
                self._reports.add(pick.event_id, ReportedDecision(pick, inline[at]))
        self._pass_on(len(picks))

    def _by_decision(
        self, events: list[Decision], labels: list[Label], reports: list[ReportedDecision]
    ) -> None:
        inputs = StageInputs()
        arrivals = Counter([each.event_id for each in events])
        arrivals.update([each.event_id for each in labels] + [each.pick.event_id for each in reports])
        for decision in events:
            if arrivals[decision.event_id] == 1:
                self._enter(decision)
            else:
                decision_update(inputs, decision.event_id or "").events.append(decision)
        for label in labels:
            add_label(inputs, label)
        for report in reports:
            if arrivals[report.pick.event_id] == 1:
                self._context.enter(outcome_of([report], (), self._context), +1)
                self._pass_on()
            else:
                decision_update(inputs, report.pick.event_id).traces.setdefault(b"", []).append(report)
        for update in inputs.decisions.values():
            update_decision(DecisionRecord(), update, self._context)
            self._pass_on()

    def _by_unit(self, nameless: list[Decision], outcomes: list[Outcome]) -> None:
        context, units = self._context, list(map(unit_of, nameless))
        members = Counter(units + [each.pick.unit for each in outcomes])
        # An id serves only to draw among the members of a unit.
        sharing = _named([each for at, each in enumerate(nameless) if members[units[at]] > 1])
        for decision in sharing + [each for at, each in enumerate(nameless) if members[units[at]] == 1]:
            outcomes.append(outcome := outcome_alone(decision, END_OF_TIME))
            context.deltas.show(outcome, +1)
        updates: dict[object, UnitUpdate] = {}
        for outcome in outcomes:
            pick = outcome.pick
            if members[pick.unit] == 1 and not (pick.unit or "").startswith(TRACE_UNIT):
                count_alone(outcome, context, +1)
            else:
                updates.setdefault((pick.selector, pick.tag, pick.unit), UnitUpdate()).outcomes[
                    pick.event_id
                ] = outcome
        for update in updates.values():
            update_unit(UnitRecord(), update, context)
        self._pass_on(len(outcomes))

    def _enter(self, decision: Decision) -> None:
        self._context.enter(outcome_alone(decision, END_OF_TIME), +1)
        self._pass_on()

    def _pass_on(self, decisions: int = 1) -> None:
        context = self._context
        for outcome, _ in context.entered:
            if route_to_unit(outcome, context, +1):
                self._outcomes.add(outcome.pick.unit or "", outcome)
        context.entered.clear()
        if self._observer is not None:
            for outcome, _, is_probe in context.counted:
                self._observer(outcome, is_probe)
            context.counted.clear()
        self._unclosed += decisions
        if self._unclosed >= _DECISIONS_PER_CLOSE:
            self._close()

    def _close(self) -> None:
        """Buckets are as wide as in a monitor that has just seen the log's last decision."""
        changes = self._context.deltas.closed(END_OF_TIME, {})
        self.counts = self.counts.aged(bucket_limits(self._latest, 0.0)).plus([changes])
        self._context.deltas, self._unclosed = Deltas(self.counts.limits[0]), 0


def _place(decision: Decision) -> _Place:
    series = decision.selector or DEFAULT_SELECTOR, decision.tag or UNTAGGED
    return decision.event_id or "", series, decision.trace_id


def _in_trace_order(decision: Decision) -> tuple[float, str, str | None]:
    return clamped(decision.ts, END_OF_TIME), decision.span_id or "", decision.event_id


def _trace_of(label: Label) -> str | None:
    if label.event_id is None:
        return label.trace_id
    span = span_of(label.event_id)
    return span[0] if span else None


def _named(decisions: list[Decision]) -> list[Decision]:
    """Decisions with the same content are in the same partition, so they get the ids that a stream gives."""
    seen: dict[bytes, int] = {}
    for at, decision in enumerate(decisions):
        if decision.event_id is None:
            is_numbered = isinstance(decision, Line) and decision.number
            digest = content_digest(replace(decision, number=0) if is_numbered else decision)
            seen[digest] = seen.get(digest, 0) + 1
            decisions[at] = numbered(decision, digest, seen[digest])
    return decisions
