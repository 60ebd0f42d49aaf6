"""What a backend gives: spans as near as can be to how they were sent, and annotations on them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from hashlib import blake2b
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from pickwatch.collector.dialects.evaluations import Evaluation
from pickwatch.collector.dialects.values import fields_of
from pickwatch.collector.otlp.spans import SpanRecord
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import MAX_NAME_LENGTH, PULLED, Label
from pickwatch.monitor.config import Duration

T = TypeVar("T")
Moment = datetime | str | float | None
# How many attributes a span has once the SDK's limit of 128 is reached. A backend loses or adds a few.
FULL_SPAN = range(124, 130)
_SCALARS = frozenset((str, int, float, bool))
_HEX = re.compile("[0-9a-fA-F]+")


class Period(Struct, frozen=True):
    """Spans that start at or after `since` and before `until`, in epoch seconds."""

    since: float | None = None
    until: float | None = None

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise BadInputError("`since` must come before `until`")


class PulledSpan(Struct, gc=False):
    event_id: str  # of a decision that this span anchors
    record: SpanRecord
    resource: Mapping[str, Any]
    scope: str


class Page(Struct, gc=False):
    spans: list[PulledSpan]
    refusals: list[str]


class Handle(Struct, frozen=True, array_like=True, gc=False):
    """An annotation, by the backend's own ids."""

    trace: str
    span: str | None
    id: str


class Annotation(Struct, gc=False):
    evaluation: Evaluation
    by_person: bool


class Source(Protocol):
    project: str  # tells this project from any other, and holds no secret
    place: str  # the same for the part of it that is read

    def spans(self, period: Period) -> Iterator[Page]: ...

    def annotations(self, since: float | None) -> Iterator[Annotation]:
        """At least those on the spans read so far that start at or after `since`, whenever they were made."""

    def recall(self, period: Period) -> None:
        """Make `annotations` cover spans that are not going to be read."""

    def is_deleted(self, handle: Handle) -> bool:
        """Whether, asked for it alone, the backend lacks an annotation and still has what it was on."""


def page_of(records: Iterable[Any], translate: Callable[[Any], PulledSpan | None]) -> Page:
    page = Page([], [])
    for record in records:
        try:
            if span := translate(record):
                page.spans.append(span)
        except BadInputError as error:
            page.refusals.append(f"record {str(fields_of(record).get('id'))[:64]!r}: {error}")
    return page


def shaped(record: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(record, shape)
    except msgspec.ValidationError as error:
        raise BadInputError(f"not the shape of {shape.__name__.strip('_')}: {error}") from None


def trace_id_of(name: str) -> bytes:
    return _id_of(name, 16)


def span_id_of(name: str) -> bytes:
    return _id_of(name, 8)


def subject_of(project: str, handle: Handle, time: datetime | None) -> Label:
    """Its origin lets any later pull look the annotation up."""
    span_id = span_id_of(handle.span).hex() if handle.span else None
    origin = f"{origin_of(project)} {msgspec.json.encode(handle).decode()}"[:MAX_NAME_LENGTH]
    ts = nanoseconds(time) / 1e9 or None
    return Label(trace_id=trace_id_of(handle.trace).hex(), span_id=span_id, ts=ts, origin=origin)


def origin_of(project: str) -> str:
    return PULLED + _id_of(project, 8).hex()


def flattened(value: Any, prefix: str = "", *, lists: bool = False) -> Iterator[tuple[str, Any]]:
    """Nested values under dotted keys, as attributes are."""
    if isinstance(value, Mapping) or (lists and isinstance(value, list)):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            path = f"{prefix}.{key}" if prefix else str(key)
            if type(each) in _SCALARS:  # as nearly all are, and a call for each would triple the time
                yield path, each
            else:
                yield from flattened(each, path, lists=lists)
    elif value is not None:
        yield prefix, value


def nanoseconds(time: datetime | None) -> int:
    # Both backends keep their times in UTC.
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1_000 if time else 0


def rfc3339(seconds: float | None) -> str | None:
    return (
        None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
    )


def seconds_of(moment: Moment, now: float) -> float | None:
    """From epoch seconds, a time with its zone, a date in UTC, or an age such as "24h"."""
    if isinstance(moment, str) and moment.endswith(("d", "h", "m", "s")):
        return max(now - Duration(moment), 0.0)
    if isinstance(moment, str):
        moment = _time_in(moment)
    if not isinstance(moment, datetime):
        return moment
    if moment.tzinfo is None:
        raise BadInputError(f"{moment.isoformat()} has no time zone: add Z or an offset")
    return moment.timestamp()


def _time_in(text: str) -> datetime:
    try:
        if len(text) == len(date.min.isoformat()):
            return datetime.strptime(text, "%Y-%m-%d").replace(tzinfo=UTC)
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadInputError(f"{text!r} is not like 2026-11-01T00:00:00Z, 2026-11-01 or 24h") from None


def _id_of(name: str, size: int) -> bytes:
    """Older Langfuse SDKs use any text as an id. Its hash joins spans and scores just as well."""
    if len(name) == 2 * size and _HEX.fullmatch(name):
        return bytes.fromhex(name)
    return blake2b(name.encode(errors="replace"), digest_size=size).digest()
