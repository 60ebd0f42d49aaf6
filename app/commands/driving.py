"""What `run-probes` and `replay` share: loading an agent, seeing its spans, and saving the results."""

import pkgutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import STDIN, decision_line
from pickwatch.events.model import Decision
from pickwatch.monitor.traces.buffer import TraceBuffer
from pickwatch.workbench.output import with_progress

T = TypeVar("T")
INTERRUPTED = 130
_SAVE_SECONDS = 2.0
_WORK_PER_SAVE = 20  # so that rewriting a large log takes a twentieth of the run at most
_EVENTS_PER_REQUEST = 1_000

AgentName = Annotated[
    str, Parameter(help="MODULE:FUNCTION, sync or async, which takes a query's input and returns the output.")
]
GraderName = Annotated[
    str | None,
    Parameter(help="MODULE:FUNCTION from (output, case) to True, False or None. The default is `expected`."),
]


def load_function(name: str) -> Callable[..., Any]:
    """As for `python -m`, modules in the working directory come first."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInputError(f"cannot load {name!r} as MODULE:FUNCTION: {error}") from None
    if not callable(function):
        raise BadInputError(f"{name!r} is not a function: name one as MODULE:FUNCTION")
    return function


def check_outputs(out: Path | None, server: str | None) -> None:
    if out is None and server is None:
        raise BadInputError("say where the results go: --out, --server or both")
    if out is not None and (str(out) == STDIN or (out.exists() and not out.is_file())):
        raise BadInputError("--out must be a file, since it is rewritten as the run goes on")


def drive(results: Generator[T], total: int, save: Callable[[list[T]], None]) -> list[T]:
    """Collect results until they end or the run is stopped. They are saved as they come, and at the end."""
    finished: list[T] = []
    save_at = 0.0
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Closing drops the queries that are queued. What an agent prints must not spoil --json.
        with closing(results), redirect_stdout(sys.stderr):
            for result in with_progress(results, "Running", total):
                finished.append(result)
                if (start := time.monotonic()) >= save_at:
                    save(finished)
                    save_at = start + max(_SAVE_SECONDS, _WORK_PER_SAVE * (time.monotonic() - start))
    except KeyboardInterrupt:
        pass
    finally:
        signal.signal(signal.SIGTERM, previous)
    save(finished)
    return finished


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

    def decisions(self, trace_id: int) -> Iterator[Decision]:
        """The trace is let go at once, but its spans are read only if the decisions are."""
        return self._decisions_in(self._spans.pop(trace_id, []))

    def _decisions_in(self, spans: list[ReadableSpan]) -> Iterator[Decision]:
        buffer = TraceBuffer()
        buffer.add(self._reader.read(spans), now=0)
        yield from buffer.flush()
