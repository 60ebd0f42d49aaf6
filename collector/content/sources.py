"""Reads traffic from trace files, folders of them, Phoenix or Langfuse."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path

from pickwatch.collector.content.calls import Traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects.coding import gemini_cli
from pickwatch.collector.files.otlp import requests_in
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.collector.pull.langfuse import Langfuse
from pickwatch.collector.pull.phoenix import Phoenix
from pickwatch.collector.pull.source import Period, Source
from pickwatch.events.errors import BadInputError

_TRACE_ID = re.compile(rb'"traceId": ?"([0-9a-f]{32})"')
_BACKENDS: dict[str, Callable[[str], Source]] = {
    "phoenix": lambda project: Phoenix(project or "default"),
    "langfuse": lambda environment: Langfuse(environment=environment or None),
    "langfuse-v1": lambda environment: Langfuse(api="v1", environment=environment or None),
}


def read_traffic(
    sources: Iterable[str], period: Period, conventions: Conventions, traces: Set[str] | None = None
) -> Traffic:
    """A source is a path, or a backend's name and a colon. Only backends are narrowed to `period`.

    If only some `traces` are needed, others may be passed over.
    """
    traffic = Traffic(conventions)
    for source in sources:
        name, _, part = source.partition(":")
        if is_backend(source):
            _pull(_BACKENDS[name](part), period, traffic)
        elif period != Period():
            raise BadInputError(f"--since and --until narrow Phoenix and Langfuse, and {source} is neither")
        else:
            _read(Path(source), traffic, traces)
    return traffic


def is_backend(source: str) -> bool:
    return source.startswith(tuple(f"{name}:" for name in _BACKENDS))


def _pull(backend: Source, period: Period, traffic: Traffic) -> None:
    for page in backend.spans(period):
        traffic.refusals += page.refusals
        for span in page.spans:
            traffic.add(Batch(View(span.resource), span.scope, [span.record]))


def _read(source: Path, traffic: Traffic, traces: Set[str] | None) -> None:
    """One line that a crash cut short is only counted. A source with nothing readable in it is a mistake."""
    batches, known = 0, len(traffic.refusals)
    for request in (each for path in _files(source) for each in requests_in(path)):
        if traces is not None and batches and _has_only_others(request.body, traces):
            continue
        try:
            for batch in request.batches(traffic.refusals.append):
                traffic.add(batch, is_logs=request.logs)
                batches += 1
        except BadInputError as error:
            traffic.refusals.append(f"{request.place}: {error}")
    if not batches:
        raise BadInputError(next(iter(traffic.refusals[known:]), f"{source} holds no spans or log records"))


def _has_only_others(body: bytes, traces: Set[str]) -> bool:
    """Told without parsing it. Gemini CLI's traces go by its session, and not by their ids."""
    ids = {each.decode() for each in _TRACE_ID.findall(body)}
    return bool(ids) and ids.isdisjoint(traces) and gemini_cli.SCOPE.encode() not in body


def _files(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        return iter([source])
    return (path for path in sorted(source.iterdir()) if path.is_file() and not path.name.startswith("."))
