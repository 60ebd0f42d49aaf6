"""Records whole model calls, with the spans above them, for the conversations that a hash draws."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from pickwatch.collector.content.folder import Recording, RecordingFolder, level_of
from pickwatch.collector.content.lines import ROUTING, log_line, span_line
from pickwatch.collector.content.requests import MESSAGE_EVENTS
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects import logs
from pickwatch.collector.dialects.table import BY_SCOPE
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View, is_span_id, is_trace_id
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import Origin, SpanFact

# A conversation's id may be on the root span alone, which ends last. A trace waits this long for it.
_QUIET_SECONDS = 60.0
_TICK_SECONDS = 5.0
_MAX_TRACES = 20_000
_MAX_WAITING_BYTES = 32 * 2**20
_logger = logging.getLogger("pickwatch")


@dataclass
class _Trace:
    seen: float = 0.0
    level: int | None = None  # None until it is known which conversation this is, or that there is none
    has_call: bool = False
    waiting: list[bytes] = field(default_factory=list)


class Recorder:
    """Any thread may call it. Nothing that goes wrong here is raised, since verdicts do not depend on it."""

    def __init__(
        self, recording: Recording, conventions: Conventions, clock: Callable[[], float] = time.time
    ) -> None:
        self._folder = RecordingFolder(recording, clock)
        self._recogniser = Recogniser(conventions, scores=False)
        self._clock = clock
        self._traces: OrderedDict[bytes, _Trace] = OrderedDict()  # the longest silent first
        self._waiting_bytes = 0
        self._log_at = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_ticking, name="pickwatch-recorder", daemon=True).start()

    def add(self, batches: Iterable[Batch], *, is_logs: bool = False) -> None:
        self._guarded(partial(self._add, batches, self._add_log if is_logs else self._add_span))

    def tick(self) -> None:
        self._guarded(lambda: self._settle(self._clock() - _QUIET_SECONDS))

    def close(self) -> None:
        self._closed.set()
        self._guarded(lambda: self._settle(float("inf")))

    def _keep_ticking(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self.tick()

    def _guarded(self, work: Callable[[], None]) -> None:
        with self._lock:
            try:
                work()
                self._folder.flush()
            except Exception as error:
                if self._clock() >= self._log_at:
                    self._log_at = self._clock() + _QUIET_SECONDS
                    # Any other error's text might quote content.
                    cause = error if isinstance(error, OSError) else type(error).__name__
                    _logger.warning("model calls were not recorded: %s", cause)

    def _add(self, batches: Iterable[Batch], add: Callable[[View, Origin], None]) -> None:
        for batch in batches:
            for record in batch.records:
                if is_trace_id(record.trace_id) and is_span_id(record.span_id):
                    view = batch.resource.like(record.attributes, record, batch.scope)
                    try:
                        add(view, self._recogniser.stated.origin(batch.resource))
                    except BadInputError:  # the monitor refuses it too, and says why
                        continue
        while len(self._traces) > _MAX_TRACES or self._waiting_bytes > _MAX_WAITING_BYTES:
            self._release(*self._traces.popitem(last=False))

    def _add_span(self, span: View, origin: Origin) -> None:
        record, fact = span.record, SpanFact(span.record.span_id, 0.0, origin)
        if (marks := self._recogniser.marks_on(span.attributes)) or span.scope in BY_SCOPE:
            fact = self._recogniser.read(span, fact, marks)[0]
        trace = self._trace(record.trace_id)
        conversation = (fact.statement and fact.statement.conversation_id) or fact.conversation_id
        if trace.level is None and (conversation or not any(record.parent_span_id)):
            trace.level = level_of(conversation or record.trace_id.hex())
        trace.has_call |= fact.role == "model" or (fact.role in ROUTING and fact.picks is not None)
        self._take(trace, partial(span_line, span, fact))

    def _add_log(self, log: View, origin: Origin) -> None:
        if (name := logs.event_name(log)) in MESSAGE_EVENTS or logs.is_about_a_model(name, log):
            trace = self._trace(log.record.trace_id)
            trace.has_call = True
            self._take(trace, partial(log_line, log, origin))

    def _trace(self, trace_id: bytes) -> _Trace:
        trace = self._traces[trace_id] = self._traces.pop(trace_id, _Trace())
        trace.seen = self._clock()
        return trace

    def _take(self, trace: _Trace, line: Callable[[], bytes]) -> None:
        if trace.level is None or self._folder.takes(trace.level):
            trace.waiting.append(line())
            self._waiting_bytes += len(trace.waiting[-1])
        if trace.level is not None and trace.has_call:
            self._write(trace, trace.level)

    def _settle(self, quiet_since: float) -> None:
        for trace_id, trace in self._traces.items():
            if trace.seen <= quiet_since and trace.has_call:
                self._release(trace_id, trace)

    def _release(self, trace_id: bytes, trace: _Trace) -> None:
        trace.level = level_of(trace_id.hex()) if trace.level is None else trace.level
        self._write(trace, trace.level)

    def _write(self, trace: _Trace, level: int) -> None:
        lines, trace.waiting = trace.waiting, []
        self._waiting_bytes -= sum(map(len, lines))
        if trace.has_call:
            self._folder.add(level, lines)
