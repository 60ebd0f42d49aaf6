"""Our own dialect: any span may state any field of selection/v1 as `pickwatch.<field>`."""

import re
from collections.abc import Collection
from math import isfinite
from operator import attrgetter
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from pickwatch.collector.conventions import STATED_FIELDS, Conventions
from pickwatch.collector.dialects import mlflow
from pickwatch.collector.dialects.common.outcomes import MAX_PICKS
from pickwatch.collector.dialects.values import is_list, name_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.estimators.calibration.signals import consensus
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import KINDS, LABEL_VALUES, MAX_NAME_LENGTH, Decision, Label
from pickwatch.events.parsing import record_from, slice_value
from pickwatch.monitor.traces.facts import Named, Origin, SpanFact, Statement

_STRUCTURED_FIELDS: Final = (
    "target",
    "also_chosen",
    "scores",
    "required",
    "forbidden",
    "signals",
    "samples",
    "shortlist",
)
_NODE_VERSION: Final = re.compile(r"v\d+\.\d+\.\d+")
_MAX_SAMPLES: Final = 100  # each is compared with every other
_stated_values: Final = attrgetter(*Statement.__struct_fields__[1:])
_MAX_SERVICE_LENGTH: Final = MAX_NAME_LENGTH - max(len(f"/{kind}") for kind in KINDS)


class StatedDialect:
    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions
        # Our own attribute comes last, so that it wins when a span has both.
        self._fields = [
            *((key, field) for field, key in conventions.attributes.items()),
            *((f"pickwatch.{field}", field) for field in STATED_FIELDS),
        ]
        self.keys = frozenset(key for key, _ in self._fields)

    def origin(self, resource: View) -> Origin:
        conventions = self._conventions
        service = name_of(resource.value("service.name"))
        if service and len(service) > _MAX_SERVICE_LENGTH:
            raise BadInputError(f"`service.name` is longer than {_MAX_SERVICE_LENGTH} characters")
        tag = self._named(resource, "tag") or conventions.tag or _version(resource, service)
        slices = slices_on(resource, conventions.slice)
        return Origin(service, self._named(resource, "selector"), tag or conventions.fallback_tag, slices)

    def read(self, span: View, facts: list[SpanFact], keys: Collection[str]) -> list[SpanFact]:
        """Lay what the span states over what another dialect found on it."""
        fields = {field: span.value(key) for key, field in self._fields if key in keys}
        if span.scope == mlflow.SCOPE:
            fields = {field: mlflow.decoded(value) for field, value in fields.items()}
        decision = checked(fields)
        states_pick = "chosen" in fields or (
            facts[0].role in ("other", "agent") and bool(decision.deferred or decision.shortlist)
        )
        statement = replace(
            Statement(states_pick, *_stated_values(decision)),
            forced=decision.forced if "forced" in fields else None,
            deferred=decision.deferred or None,
            shortlist=decision.shortlist or None,
        )
        first = facts[0]
        first.label = label_in(decision)
        if states_pick:
            facts = [first]
            first.picks, first.gap, first.ending, first.pseudo_tools = decision.picks, None, None, ()
            first.skills = ()
            first.role = "stated" if first.role in ("other", "agent") else first.role
        origin = first.origin
        if decision.selector or decision.tag:
            origin = replace(
                origin, selector=decision.selector or origin.selector, tag=decision.tag or origin.tag
            )
        for fact in facts:
            fact.statement, fact.origin = statement, origin
        return facts

    def _named(self, resource: View, field: str) -> str | None:
        other_key = self._conventions.attributes.get(field)
        return _label(resource.value(f"pickwatch.{field}")) or _label(other_key and resource.value(other_key))


def slices_on(holder: View, keys: tuple[str, ...]) -> Named:
    return tuple([(key, value) for key in keys if (value := slice_value(_unquoted(holder.value(key))))])


def checked(fields: dict[str, Any]) -> Decision:
    """Stated fields, held to the same rules as a line of a log."""
    # Attributes cannot be null in most SDKs, so an empty string stands for no pick, or for no value.
    given: dict[str, Any] = {"chosen": None}
    given |= {field: bare for field, value in fields.items() if (bare := _unquoted(value)) != ""}
    for field in _STRUCTURED_FIELDS:
        if type(text := given.get(field)) is str and text.startswith(("[", "{")):
            given[field] = text if (value := parsed(text)) is None else value
    if is_list(picks := given["chosen"]):
        given["chosen"], given["also_chosen"] = (picks[0] if picks else None), picks[1:]
    try:
        given["signals"] = _signals(given.get("signals"), given.pop("samples", None))
        decision = record_from(given, Decision)
        msgspec.msgpack.encode(decision)  # fails on half a surrogate pair, which no store could take
    except (BadInputError, UnicodeEncodeError) as error:
        raise BadInputError(f"a stated field is invalid: {error}") from None
    if max(len(decision.also_chosen), len(decision.shortlist)) > MAX_PICKS:
        raise BadInputError(f"a span states more than {MAX_PICKS} picks")
    return decision


def _unquoted(value: Any) -> Any:
    """Several libraries write every value as JSON, and so do people who call `json.dumps` on it."""
    is_quoted = type(value) is str and value.startswith('"') and type(inner := parsed(value)) is str
    return inner if is_quoted else value


def _signals(stated: Any, samples: Any) -> dict[str, float] | None:
    """The samples' text goes no further than here."""
    if stated is None and samples is None:
        return None
    try:
        own = msgspec.convert({} if stated is None else stated, dict[str, float | None])
    except msgspec.ValidationError:
        raise BadInputError("`signals` must be an object of numbers, by name") from None
    signals = {name: value for name, value in own.items() if value is not None and isfinite(value)}
    if samples is None:
        return signals
    if not (
        is_list(samples) and 2 <= len(samples) <= _MAX_SAMPLES and all(type(each) is str for each in samples)
    ):
        raise BadInputError(f"`samples` must be a list of 2 to {_MAX_SAMPLES} texts")
    return consensus(samples).signals | signals


def label_in(decision: Decision) -> Label | None:
    values = {name: value for name in LABEL_VALUES if (value := getattr(decision, name)) is not None}
    if not values:
        return None
    is_verdict = "target" in values or "wrong" in values
    source = decision.label_source or ("gold" if is_verdict else None)
    return Label(label_source=source, judge_name=decision.judge_name, **values)


def _version(resource: View, service: str | None) -> str | None:
    version = _label(resource.value("service.version"))
    # Gemini CLI writes Node's, and a new Node is no new version of the agent.
    return None if service == "gemini-cli" and _NODE_VERSION.fullmatch(version or "") else version


def _label(value: Any) -> str | None:
    """A version such as 1.2 may arrive as a number."""
    return name_of(str(value) if type(value) is float else value)
