"""What the dialects keep of a span: small facts with no prompts, arguments or document text.

Facts are stored and sent as msgpack arrays, so a new field goes last and has a default.
"""

from collections import Counter
from typing import Literal

from msgspec import Struct, field

from pickwatch.events.model import Decision, Kind, Label, Name, Score, Target, Timestamp

# "stated" is a span known only by the decision it states. "other" only shows that the trace is an agent's.
Role = Literal["other", "model", "tool", "retrieval", "rerank", "agent", "stated"]
# How a model call ended, where that changes the reading: in a call, cut short, or in an error.
Ending = Literal["call", "cut", "failed"]
# What carried a fact: the span itself, or a log record about it.
Carrier = Literal["", "choice", "details"]
Gap = Literal[
    "app_function",
    "attribute_limit",
    "closing_answer",
    "corpus_size_unknown",
    "documents_hidden",
    "documents_unnamed",
    "evaluation_unmapped",
    "input_hidden",
    "model_failed",
    "no_choice",
    "no_documents",
    "no_tools_offered",
    "output_hidden",
    "output_truncated",
    "output_unread",
    "pool_hidden",
    "pseudo_tool",
    "record_without_span",
    "skill_hidden",
    "span_overwritten",
    "tool_name_hidden",
]
Named = tuple[tuple[str, str], ...]  # names and their values
AGENT = ""  # the slice that tells agents apart, under a name that no attribute has
CONTENT_HASH = "content:"  # begins the name of a document that has no id


class Origin(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The series that a span's decisions belong to, as far as the span and its resource say."""

    service: Name | None = None
    selector: Name | None = None
    tag: Name | None = None
    slices: Named = ()


class Statement(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What a span's own `pickwatch.*` attributes say, which outranks anything inferred."""

    has_pick: bool = False
    pool_size: int | None = None
    query_id: Name | None = None
    event_id: Name | None = None
    selector: Name | None = None
    tag: Name | None = None
    conversation_id: Name | None = None
    kind: Kind | None = None
    forced: bool | None = None
    ts: Timestamp | None = None
    scores: dict[Name, Score] | None = None
    required: Target | None = None
    forbidden: Target | None = None
    signals: dict[Name, Score] | None = None
    deferred: bool | None = None
    shortlist: tuple[Name, ...] | None = None


class SpanFact(Struct, array_like=True, omit_defaults=True, gc=False):
    """A span that some dialect recognised. Any such span makes its trace an agent's."""

    span_id: bytes
    start: float
    origin: Origin
    received: float = 0.0  # set by the monitor
    label: Label | None = None  # what the span itself says of how it went; it names nothing
    role: Role = "other"
    end: float = 0.0
    library: int = 0  # a checksum of the instrumentation scope, since two libraries may describe one call
    picks: tuple[Name, ...] | None = None  # None when the span does not show them
    call_ids: tuple[str, ...] = ()
    pool_size: int | None = None
    gap: Gap | None = None  # why this span, on its own, gives no decision or no pool size
    ending: Ending | None = None
    after_tool: bool | None = None  # whether a model's input ends in a tool result; None when hidden
    response_id: str | None = None
    conversation_id: str | None = None
    statement: Statement | None = None
    sampling: int | None = None
    forced: bool = False
    handoff: bool = False
    handoff_pool: int | None = None  # the agents that one transfer tool offers; 0 when it hides them
    pool_on_agent: bool = False  # this library lists a model's tools on the agent's span
    assumed_pool: int | None = None  # from the settings
    pseudo_tools: tuple[str, ...] = ()  # names whose calls are no picks, such as a search for tools
    agent: str | None = None  # an agent's own name, or on a handoff that of the agent which gives it
    scores: dict[str, float] | None = None
    carrier: Carrier = ""
    choice: int = 0  # which of several alternative responses to one request
    pulled: bool = False  # read back from a backend, which keeps less than the span had
    skills: tuple[
        tuple[Name, Name | None], ...
    ] = ()  # each call that loads one: its tool, and the skill if shown
    skill_pool: int | None = None  # the skills that the loading tool lists
    returned: int | None = None  # how many documents a retrieval gave
    logged: bool = False  # a tool run that is known from a log record, and has no span of its own
    is_call_loop: bool = False  # Semantic Kernel's span around the calls that a model makes
    is_twin: bool = False  # another trace has the same response, and counts it
    has_error: bool = False  # by the span's status
    slices: Named = ()
    tool_digests: Named = ()  # on only a few spans of a series, since the tools seldom change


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
    is_named: bool = False  # its id was given, and not made from the span's


class Reading(Struct):
    """What one request, file or run of SDK spans held."""

    traces: list[TraceFacts] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)  # evaluations; each names its subject
    items: int = 0  # spans or log records, refused ones included
    refusals: list[str] = field(default_factory=list)  # one cause for each refused item
    gaps: Counter[str] = field(default_factory=Counter)  # why spans gave no decision or no pool size
