"""Turns stored records back into lines, from which the commands on files count what the monitor did."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import END_OF_RUN, span_event_id
from pickwatch.events.model import PULLED, Decision, Label
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.changes import ANY_SELECTOR
from pickwatch.monitor.pipeline.by_trace import join_trace
from pickwatch.monitor.pipeline.context import file_context
from pickwatch.monitor.pipeline.labels import as_line, standing, with_details
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.pipeline.records import DecisionRecord, TraceRecord, TraceUpdate, UnitRecord
from pickwatch.monitor.traces.buffer import unmatched_lines, unmatched_targets
from pickwatch.monitor.verdicts.wording import names

Record = TraceRecord | DecisionRecord | UnitRecord


class Export:
    def __init__(self, counts: AllSeries, tag: str | None, selector: str | None, now: float) -> None:
        self._counts, self._tag, self._selector, self._now = counts, tag, selector, now
        self._series = [series for series, _ in counts if series[0]]
        self._context = file_context()
        if (tag or selector) and not any(self._wants(series) for series, _ in counts):
            known = names(sorted(f"{its!r} of {whose!r}" for whose, its in self._series)) or "none"
            raise BadInputError(f"no decision has that tag and selector. The tags are: {known}")

    def lines(self, parts: Iterable[Mapping[bytes, Record]]) -> Iterator[Decision | Label]:
        for part in parts:
            for key, record in part.items():
                if isinstance(record, TraceRecord):
                    yield from self._of_trace(key, record)
                elif isinstance(record, DecisionRecord):
                    yield from self._of_decision(record)
                else:  # one that has a tag was carried over from a decision, as it will be again
                    answers = (each for each in record.targets if each.tag is None)
                    yield from (
                        each
                        for each in answers
                        if not self._selector or each.selector in (None, self._selector)
                    )

    def _of_trace(self, trace_id: bytes, record: TraceRecord) -> Iterator[Decision | Label]:
        if outcomes := list(filter(self._stands, record.outcomes)):
            found, reported, _ = join_trace(trace_id, record, TraceUpdate(), self._context)
            picks = (reports[0].pick for reports in reported)
            decisions = {
                (pick.series, pick.event_id): each.decision for pick, each in zip(picks, found, strict=True)
            }
            for outcome in outcomes:
                yield from _lines(decisions.get((outcome.pick.series, outcome.pick.event_id)), outcome)
        settled = [
            label
            for label in record.unjoined
            if label.settles <= self._now and label.epoch == self._counts[ANY_SELECTOR, label.tag].marks.epoch
        ]
        for line in unmatched_lines(unmatched_targets(trace_id, record, settled), self._series):
            if self._wants((line.selector or "", line.tag or "")):
                yield line

    def _of_decision(self, record: DecisionRecord) -> Iterator[Decision | Label]:
        for outcome in filter(self._stands, record.outcomes):
            own = [each for each in record.reports if each.pick.series == outcome.pick.series]
            latest = max(own, key=lambda each: (each.pick.when, each.pick.received), default=None)
            yield from _lines(latest.details if latest else None, outcome)

    def _stands(self, outcome: Outcome) -> bool:
        series = outcome.pick.series
        return self._wants(series) and outcome.epoch == self._counts[series].marks.epoch

    def _wants(self, series: Series) -> bool:
        return self._selector in (None, series[0]) and self._tag in (None, series[1])


def pulled_labels(parts: Iterable[Mapping[bytes, Record]]) -> Iterator[Label]:
    records = (each for part in parts for each in part.values() if not isinstance(each, UnitRecord))
    for label in (entry.label for record in records for entry in standing(record.labels)):
        if label.origin and label.origin.startswith(PULLED):
            yield Label(label.event_id, label.trace_id, label.span_id, origin=label.origin, ts=label.ts)


def _lines(details: Decision | None, outcome: Outcome) -> Iterator[Decision | Label]:
    pick, labels = outcome.pick, outcome.labels
    yield (line := as_line(with_details(pick, details), outcome))
    about = Label(event_id=pick.event_id, selector=pick.selector, tag=pick.tag)
    if labels and labels.run_asked and pick.trace_id:
        yield replace(about, event_id=span_event_id(pick.trace_id, END_OF_RUN), asked=True)
    if labels and labels.feedback_wrong is not None and line.label_source != "feedback":
        # A line has one source.
        yield replace(about, label_source="feedback", wrong=labels.feedback_wrong)
