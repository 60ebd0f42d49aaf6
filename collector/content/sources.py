"""Reads traffic from trace files, folders of them, Phoenix or Langfuse."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pickwatch.collector.content.calls import Traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.files.otlp import requests_in
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.collector.pull.langfuse import Langfuse
from pickwatch.collector.pull.phoenix import Phoenix
from pickwatch.collector.pull.source import Period, Source
from pickwatch.events.errors import BadInputError

_BACKENDS: dict[str, Callable[[str], Source]] = {
    "phoenix": lambda project: Phoenix(project or "default"),
    "langfuse": lambda environment: Langfuse(environment=environment or None),
    "langfuse-v1": lambda environment: Langfuse(api="v1", environment=environment or None),
}


def read_traffic(sources: Iterable[str], period: Period, conventions: Conventions) -> Traffic:
    """A source is a path, or a backend's name and a colon. Only backends are narrowed to `period`."""
    traffic = Traffic(conventions)
    for source in sources:
        name, colon, part = source.partition(":")
        if colon and name in _BACKENDS:
            _pull(_BACKENDS[name](part), period, traffic)
        elif period != Period():
            raise BadInputError(f"--since and --until narrow Phoenix and Langfuse, and {source} is neither")
        else:
            _read(Path(source), traffic)
    return traffic


def _pull(backend: Source, period: Period, traffic: Traffic) -> None:
    for page in backend.spans(period):
        traffic.refusals += page.refusals
        for span in page.spans:
            traffic.add(Batch(View(span.resource), span.scope, [span.record]))


def _read(source: Path, traffic: Traffic) -> None:
    """One line that a crash cut short is only counted. A source with nothing readable in it is a mistake."""
    batches, known = 0, len(traffic.refusals)
    for request in (each for path in _files(source) for each in requests_in(path)):
        try:
            for batch in request.batches(traffic.refusals.append):
                traffic.add(batch, is_logs=request.logs)
                batches += 1
        except BadInputError as error:
            traffic.refusals.append(f"{request.place}: {error}")
    if not batches:
        raise BadInputError(next(iter(traffic.refusals[known:]), f"{source} holds no spans or log records"))


def _files(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        return iter([source])
    return (path for path in sorted(source.iterdir()) if path.is_file() and not path.name.startswith("."))
