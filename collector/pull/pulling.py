"""One pull of a period of time, into decisions or into a sidecar."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.gathering import Gathering
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.collector.pull.labelling import Labeller, Sheet
from pickwatch.collector.pull.source import Page, Period, PulledSpan, Source
from pickwatch.collector.pull.withdrawing import Listing
from pickwatch.events.identity import span_event_id
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Duration
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.monitor.traces.facts import Reading

# Langfuse can show a span ten minutes after it came, and few traces run for longer than the rest of this.
OVERLAP = Duration("15m")
_LABELS_PER_REQUEST = 2_000


@dataclass
class Progress:
    scanned: int = 0
    labels: Counter[str] = field(default_factory=Counter)  # by source, and those withdrawn
    unread: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)


class Puller:
    def __init__(
        self, source: Source, conventions: Conventions, sheet: Sheet | None = None, overlap: float = OVERLAP
    ) -> None:
        self.source = source
        self.overlap = overlap
        self.progress = Progress()
        self._with_scores = Recogniser(conventions, scores=True)
        self._with_margins = Recogniser(conventions, scores=False)
        self._labeller = Labeller(conventions, sheet or Sheet())

    def decisions(self, period: Period) -> list[Decision]:
        """Those that start in the period, oldest first, so that two periods side by side share none."""
        event_ids: dict[str, str] = {}
        readings, inside = [], set[str]()
        for spans, is_inside in self._whole_traces(period):
            readings.append(self._read(spans, self._with_scores))
            inside.update(span.record.trace_id.hex() for span in spans if is_inside)
            event_ids |= event_ids_of(spans) if is_inside else {}
        traces = {trace.trace_id.hex() for reading in readings for trace in reading.traces}
        labels = self.annotations(self._earliest(period), traces).labels
        return renamed(decisions_in([*readings, Reading(labels=labels)]), event_ids, inside)

    def feed(self, period: Period, client: Client, *, labels_only: bool = False) -> None:
        traces: set[str] = set()
        for spans, _ in self._whole_traces(period):
            traces.update(span.record.trace_id.hex() for span in spans)
            if not labels_only:
                self.send_spans(spans, client)
        listing = self.annotations(self._earliest(period), traces)
        self.send_labels(listing.labels, client)
        if traces:
            self.withdraw(listing, [each for each in client.pulled() if each.trace_id in traces], client)

    def spans(self, period: Period) -> Iterator[list[PulledSpan]]:
        for page in self.source.spans(period):
            yield self._counted(page)

    def annotations(self, since: float | None, traces: set[str] | None = None) -> Listing:
        listing = self.source.annotations(since)
        wanted = [each for each in listing if traces is None or each.evaluation.subject.trace_id in traces]
        found = self._labeller.read(wanted)
        self.progress.labels.update(label.label_source or "judge" for label in found.labels)
        self.progress.unread += found.unread
        self.progress.problems += found.problems
        return Listing(self.source, wanted, found.labels)

    def withdraw(self, listing: Listing, held: Collection[Label], client: Client) -> list[Label]:
        """Take back those of a sidecar's labels whose annotations are gone, and return them."""
        gone = list(listing.gone(held))
        self.send_labels([replace(each, withdrawn=True) for each in gone], client)
        self.progress.labels.update("withdrawn" for _ in gone)
        return gone

    def send_spans(self, spans: list[PulledSpan], client: Client) -> None:
        """As facts, so that the sidecar joins the parts of a trace, however many pulls they come in."""
        if spans:
            self._send(self._read(spans, self._with_margins), client)

    def send_labels(self, labels: list[Label], client: Client) -> None:
        for at in range(0, len(labels), _LABELS_PER_REQUEST):
            self._send(Reading(labels=labels[at : at + _LABELS_PER_REQUEST]), client)

    def _whole_traces(self, period: Period) -> Iterator[tuple[list[PulledSpan], bool]]:
        """The spans inside the period, then the rest of the traces that its edges cut.

        Half a trace misleads: without the model's span, a tool's run looks like a decision of its own.
        """
        seen: set[bytes] = set()
        parents: dict[bytes, bytes] = {}  # the trace of each
        running: set[bytes] = set()
        for spans in self.spans(period):
            for span in (each.record for each in spans):
                seen.add(span.span_id)
                parents[span.parent_span_id] = span.trace_id
                if period.until is not None and span.end_time_unix_nano / 1e9 >= period.until:
                    running.add(span.trace_id)
            yield spans, True
        begun = {trace for parent, trace in parents.items() if parent and parent not in seen}
        if begun and period.since is not None:
            # One that began earlier may also run on past the end.
            running |= begun
            yield from self._parts_of(begun, period.since - self.overlap)
        if running and period.until is not None:
            yield from self._parts_of(running, period.until)

    def _parts_of(self, traces: set[bytes], since: float) -> Iterator[tuple[list[PulledSpan], bool]]:
        for page in self.source.spans(Period(since, since + self.overlap)):
            yield [span for span in page.spans if span.record.trace_id in traces], False

    def _earliest(self, period: Period) -> float | None:
        return None if period.since is None else period.since - self.overlap

    def _counted(self, page: Page) -> list[PulledSpan]:
        self.progress.scanned += len(page.spans) + len(page.refusals)
        self.progress.problems += page.refusals
        return page.spans

    def _read(self, spans: list[PulledSpan], recogniser: Recogniser) -> Reading:
        reading = reading_of(spans, recogniser)
        self.progress.problems += reading.refusals
        return replace(reading, items=reading.items - len(reading.refusals), refusals=[])

    def _send(self, reading: Reading, client: Client) -> None:
        summary = client.send_facts(reading)
        if summary.refused:
            self.progress.problems.append(f"the sidecar refused {summary.refused:,}: {summary.errors[0]}")


def reading_of(spans: Iterable[PulledSpan], recogniser: Recogniser) -> Reading:
    gathering = Gathering(recogniser)
    for span in spans:
        gathering.add_spans(Batch(View(span.resource), span.scope, [span.record]))
    reading = gathering.finish()
    for fact in (fact for trace in reading.traces for fact in trace.spans):
        fact.pulled = True
    return reading


def event_ids_of(spans: Iterable[PulledSpan]) -> dict[str, str]:
    return {span.record.span_id.hex(): span.event_id for span in spans}


def renamed(
    decisions: Iterable[Decision], event_ids: dict[str, str], traces: Container[str] = ()
) -> list[Decision]:
    """The decisions of these spans, under the backend's ids unless a span states its own.

    The runs that picked nothing are kept too, for the `traces` that are named.
    """
    kept = []
    for each in decisions:
        assert each.event_id is not None
        if each.unmatched:
            kept += [each] * (each.event_id.partition(":")[0] in traces)
        elif each.trace_id is not None and each.span_id in event_ids:
            event_id = each.event_id.replace(
                span_event_id(each.trace_id, each.span_id), event_ids[each.span_id]
            )
            kept.append(replace(each, event_id=event_id))
    return sorted(kept, key=lambda each: (each.ts or 0, each.event_id))
