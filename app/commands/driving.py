"""What `run-probes` and `replay` share: their options, seeing an agent's spans, and sending the results."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.content.arguments import Attributes, arguments_by_decision
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.events.atomic import is_stream
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.model import Decision
from pickwatch.monitor.traces.buffer import TraceBuffer
from pickwatch.workbench.replay.picks import Response
from pickwatch.workbench.replay.steps import Call

_EVENTS_PER_REQUEST = 1_000
_STAMPS = frozenset(("pickwatch.query_id", "pickwatch.tag"))

AgentName = Annotated[
    str, Parameter(help="MODULE:FUNCTION, sync or async, which takes a query's input and returns the output.")
]
GraderName = Annotated[
    str | None,
    Parameter(help="MODULE:FUNCTION from (output, case) to True, False or None. The default is `expected`."),
]
Timeout = Annotated[float, Parameter(help="Seconds for each query. One that takes longer has failed.")]


def check_outputs(out: Path | None, server: str | None) -> None:
    if out is None and server is None:
        raise BadInputError("say where the results go: --out, --server or both")
    if out is not None and is_stream(out):
        raise BadInputError("--out must be a file, since it is rewritten as the run goes on")


class Sender:
    """Sends a growing list of decisions to a sidecar, each once. With no server it does nothing."""

    def __init__(self, server: str | None) -> None:
        self._client = Client(server) if server else None
        self._sent = 0

    def catch_up(self, decisions: list[Decision]) -> None:
        while self._client and (batch := decisions[self._sent : self._sent + _EVENTS_PER_REQUEST]):
            summary = self._client.send_events(map(decision_line, batch))
            if summary.refused:
                raise PickwatchError(f"the sidecar refused {summary.refused:,} results: {summary.errors[0]}")
            self._sent += len(batch)


class SpanTap(SpanProcessor):
    """Listens to the global tracer provider, and sets one up if the agent has not."""

    def __init__(self) -> None:
        self._spans: dict[int, list[ReadableSpan]] = defaultdict(list)
        self._reader = SdkReader()
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(TracerProvider())
        if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
            provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context:
            self._spans[span.context.trace_id].append(span)

    def responses(self, trace_id: int) -> Iterator[Response]:
        """The trace is let go at once, but its spans are read only if the responses are."""
        return self._responses_in(self._spans.pop(trace_id, []))

    def _responses_in(self, spans: list[ReadableSpan]) -> Iterator[Response]:
        if all(_STAMPS.issuperset(each.attributes or ()) for each in spans):
            return  # the replay's own span is all that an untraced agent has
        reading, buffer = self._reader.read(spans), TraceBuffer()
        buffer.add(reading, now=0)
        calls = cache(partial(arguments_by_decision, reading, spans))
        for each in buffer.flush():
            yield Response(each, partial(_calls_of, each, calls))


def _calls_of(
    decision: Decision, found: Callable[[], dict[str | None, list[Attributes | None]]]
) -> list[Call]:
    return list(map(Call, decision.picks, found()[decision.event_id]))
