"""What the dialects keep of a span: small facts with no prompts, arguments or document text.

Facts are stored and sent as msgpack arrays, so a new field goes last and has a default.
"""

from collections import Counter

from msgspec import Struct, field

from pickwatch.events.model import Decision, Label


class Origin(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The series that a span's decisions belong to, as far as the span and its resource say."""

    service: str | None = None
    selector: str | None = None
    tag: str | None = None


class SpanFact(Struct, array_like=True, omit_defaults=True, gc=False):
    """A span that some dialect recognised. Any such span makes its trace an agent's."""

    span_id: bytes
    start: float
    origin: Origin
    received: float = 0.0  # set by the monitor
    label: Label | None = None  # what the span itself says of how it went; it names nothing


class TraceFacts(Struct, array_like=True, omit_defaults=True, gc=False):
    """Part or all of one trace."""

    trace_id: bytes
    parents: dict[bytes, bytes]  # of every span, recognised or not; a root's is empty
    spans: list[SpanFact]


class Found(Struct, gc=False):
    """A decision, without its labels, and every span that describes it."""

    decision: Decision
    span_ids: tuple[bytes, ...]
    sampling: int | None = None  # the `ot=th` threshold in the span's tracestate


class Reading(Struct):
    """What one request, file or run of SDK spans held."""

    traces: list[TraceFacts] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)  # evaluations; each names its subject
    items: int = 0  # spans or log records, refused ones included
    refusals: list[str] = field(default_factory=list)  # one cause for each refused item
    gaps: Counter[str] = field(default_factory=Counter)  # why spans gave no decision or no pool size
