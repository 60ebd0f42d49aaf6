"""Finds the spans in JSON that is not plain OTLP, however deep a tool has wrapped them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from pickwatch.collector.dialects.values import fields_of, is_list, parsed
from pickwatch.collector.files import chats, flat_spans, jaeger, langfuse, langsmith
from pickwatch.collector.files.request import Request
from pickwatch.collector.otlp.foreign import kind_of_json
from pickwatch.collector.otlp.spans import Batch
from pickwatch.events.errors import BadInputError

Fields = Mapping[str, Any]
# How each format is known, and its reader. The first that fits holds.
_FORMATS: list[tuple[Callable[[Fields], bool], Callable[[Fields], Iterable[Batch]]]] = [
    (jaeger.is_trace, jaeger.batches),
    (langfuse.is_observation, langfuse.batches),
    (langsmith.is_run, langsmith.batches),
    (flat_spans.is_span, flat_spans.batches),
]
_OTLP_KEYS = ("resourceSpans", "resourceLogs", "resource_spans", "resource_logs", "batches")
# What stands beside one of these, such as the input of the whole trace, only repeats it.
_SPAN_LISTS = ("observations", "spans")
_METRICS = {"resourceMetrics", "resource_metrics", "scopeMetrics"}  # exporters write them between the spans
_SNAKE_CASE = re.compile(r"_([a-z])")
_MAX_WRAPPERS = 6


class Exports:
    """Reads the JSON documents of one file in turn."""

    def __init__(self) -> None:
        self._chats = chats.Chats()
        self._messages: list[Fields] = []  # of a file that has one on each line
        self._place = ""
        self._unread: list[tuple[str, str]] = []  # each with what it seems to be
        self._broken: list[tuple[str, str]] = []

    def read(self, place: str, body: bytes) -> Iterator[Request]:
        value = parsed(body.strip())
        if value is None:
            self._broken.append((place, f"broken JSON ({_fault_in(body)})"))
        elif message := chats.message_in(value):
            self._messages.append(message)
            self._place = place
        elif requests := list(self._requests(place, value, _MAX_WRAPPERS)):
            yield from requests
        elif _METRICS.isdisjoint(fields_of(value)):
            self._unread.append((place, kind_of_json(value)))

    def finish(self) -> Iterator[Request]:
        if self._messages:
            yield Request(self._place, exported=self._chats.conversation({"messages": self._messages}))
            self._unread.clear()  # a transcript has lines of other kinds too
        if lost := self._broken + self._unread:
            place, kind = lost[0]
            others = f" Nor do {len(lost) - 1:,} more." if len(lost) > 1 else ""
            raise BadInputError(f"{place} holds no spans that can be read: it seems to be {kind}.{others}")

    def _requests(self, place: str, value: Any, depth: int) -> Iterator[Request]:
        fields = fields_of(value)
        if any(is_list(fields.get(key)) for key in _OTLP_KEYS):
            yield from Request.of_json(place, json.dumps(_as_otlp(fields)).encode())
        elif reader := next((read for fits, read in _FORMATS if fits(fields)), None):
            yield Request(place, exported=partial(reader, fields))
        elif flat_spans.is_log(fields):
            yield Request(place, logs=True, exported=partial(flat_spans.log_batches, fields))
        elif spans := next(filter(is_list, map(fields.get, _SPAN_LISTS)), None):
            yield from self._requests(place, spans, depth)
        elif chat := chats.chat_in(value):
            yield Request(place, exported=self._chats.conversation(chat))
        elif depth:
            for inner in fields.values() if fields else value if is_list(value) else ():
                yield from self._requests(place, inner, depth - 1)


def _fault_in(body: bytes) -> str:
    try:
        json.loads(body)
    except (ValueError, RecursionError) as error:
        return str(error)
    return "it holds only null"


def _as_otlp(value: Any) -> Any:
    """With the keys of today's OTLP JSON, where Tempo or protobuf's own printer wrote others."""
    if is_list(value):
        return [_as_otlp(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    return {_otlp_key(key): _as_otlp(each) for key, each in value.items()}


def _otlp_key(key: str) -> str:
    return "resourceSpans" if key == "batches" else _SNAKE_CASE.sub(lambda found: found[1].upper(), key)
