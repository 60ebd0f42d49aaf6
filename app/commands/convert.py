"""`pickwatch convert`: files of traces to selection/v1."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.files.explain import Explanation
from pickwatch.collector.files.otlp import requests_in
from pickwatch.collector.files.request import Request
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.monitor.traces.facts import Reading


def convert(
    files: Annotated[list[Path], Parameter(negative=())],
    /,
    *,
    explain: bool = False,
    conventions: Annotated[Conventions | None, Parameter(name="*")] = None,
) -> None:
    """Print the decisions in files of traces or chat messages, as JSONL.

    Parameters
    ----------
    files
        OTLP, an export of Jaeger, Tempo, Langfuse and the like, or a chat log; plain or gzipped, or - for
        standard input. A trace may be spread over several.
    explain
        Say on standard error why a span gave no decision or no pool size, and what would reveal it.
    """
    conversion = _Conversion(SpanReader(conventions, scores=True), Explanation() if explain else None)
    decisions = decisions_in(reading for path in files for reading in conversion.readings(path))
    sys.stdout.buffer.writelines(map(decision_line, decisions))
    sys.stdout.flush()
    if conversion.explanation is not None:
        for line in conversion.explanation.lines():
            print(line, file=sys.stderr)
    elif not decisions and not conversion.unreadable:
        _warn("no decisions found; --explain says why")
    if conversion.unreadable:
        sys.exit(1)


class _Conversion:
    """Reads what it can: a bad file, line or span is reported, and costs nothing else."""

    def __init__(self, reader: SpanReader, explanation: Explanation | None) -> None:
        self._reader = reader
        self.explanation = explanation
        self.unreadable = 0

    def readings(self, path: Path) -> Iterator[Reading]:
        items, unreadable = 0, self.unreadable
        try:
            for request in requests_in(path):
                reading = self._read(request)
                items += reading.items
                yield reading
        except (BadInputError, OSError) as error:
            self._fail(str(error))
        if not items and self.unreadable == unreadable:
            self._fail(f"{path} holds no spans or log records: it seems to be metrics, or an empty export")

    def _read(self, request: Request) -> Reading:
        try:
            reading = request.read(self._reader)
        except BadInputError as error:
            self._fail(f"{request.place}: {error}")
            return Reading()
        for refusal in reading.refusals:
            _warn(f"{request.place}: refused {refusal}")
        if self.explanation is not None:
            self.explanation.add(reading)
            self.explanation.name_spans(request.spans())
        return reading

    def _fail(self, message: str) -> None:
        self.unreadable += 1
        _warn(message)


def _warn(message: str) -> None:
    print(f"pickwatch: {message}", file=sys.stderr)
