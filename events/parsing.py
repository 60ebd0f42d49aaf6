"""Turns JSON, as people and tools really write it, into decisions and labels."""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Final, TypeVar

import msgspec
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import (
    LABEL_VALUES,
    Decision,
    Kind,
    Label,
    LabelSource,
    Name,
    Probability,
    Score,
    SpanId,
    Target,
    Timestamp,
    TraceId,
    Trajectory,
    misses,
)

Record = TypeVar("Record", Decision, Label)
Text = str | bytes | msgspec.Raw
# What spreadsheets, data frames and people write where they have no value.
NO_VALUE_WORDS: Final = frozenset(("n/a", "#n/a", "<na>", "nan", "null", "?", "-"))
# Python writes NaN for a missing value of a data frame, and -Infinity for a score that was masked out.
LENIENT_JSON: Final = json.JSONDecoder(parse_constant=lambda word: None)
_LONGEST_NO_VALUE: Final = max(map(len, NO_VALUE_WORDS))
_LONGEST_SLICE: Final = 100
_ID_DECORATION: Final = re.compile(r"^(0x|tr-|trace:/.*/)|-")
_TEXTS: Final = (str, bytes, msgspec.Raw)
_COLLECTIONS: Final = (list, tuple, set)

_DECODERS: Final[dict[type, Any]] = {kind: msgspec.json.Decoder(kind).decode for kind in (Decision, Label)}
_decode_object: Final = msgspec.json.Decoder(dict[str, Any]).decode
_decode_time: Final = msgspec.json.Decoder(datetime, strict=False).decode


def decision_from(source: Text | Mapping[str, Any]) -> Decision:
    decision = record_from(source, Decision)
    wrong, target = decision.wrong, decision.target
    if (
        type(target) is str
        and len(target) <= _LONGEST_NO_VALUE
        and is_blank(target)
        and target != decision.chosen
    ):
        return replace(decision, target=None)
    if wrong is None or target is None or decision.deferred:
        return decision
    if wrong != misses(decision.judged_picks, target):
        raise BadInputError("`wrong` contradicts `target`")
    return decision


def label_from(source: Text | Mapping[str, Any]) -> Label:
    """A label sent apart from its decision, which must say what it is about and where it is from."""
    label = record_from(source, Label)
    if label.target is not None and is_blank(label.target):
        label = replace(label, target=None)
    if label.event_id is None and label.trace_id is None:
        return _by_query(label)
    if label.withdrawn:
        if label.origin is None:
            raise BadInputError("a withdrawal must name the `origin` of the labels that it takes back")
    elif label.target is None and label.wrong is None:
        if not label.asked and all(getattr(label, name) is None for name in LABEL_VALUES):
            raise BadInputError(f"a label must carry one of {', '.join(LABEL_VALUES)}")
    elif label.label_source is None:
        raise BadInputError(
            "a label must state its `label_source`: gold (complete, or a random sample)"
            " or feedback (someone chose what to report). `push --label-source` states it for a whole file"
        )
    return label


def _by_query(label: Label) -> Label:
    """It need not state its source, since it does not matter how its query was chosen."""
    if label.query_id is None:
        raise BadInputError("a label must name its decision by `event_id` or `trace_id`, or its `query_id`")
    if label.withdrawn and label.origin is not None:
        return Label(query_id=label.query_id, selector=label.selector, origin=label.origin, withdrawn=True)
    if label.target is None or label.label_source == "feedback":
        raise BadInputError("a label by `query_id` holds for every tag, so it must give a gold `target`")
    target = label.target
    if isinstance(target, str) and "|" in target:  # as a sheet of disagreements is filled in
        target = tuple([name.strip() or target for name in target.split("|")])
    return Label(
        query_id=label.query_id, selector=label.selector, origin=label.origin, ts=label.ts, target=target
    )


def record_from(source: Text | Mapping[str, Any], kind: type[Record]) -> Record:
    """Accept each unambiguous spelling of a field, such as 17 for "17" or 1 for true, and refuse the rest."""
    given: Any = source  # mypyc would narrow it to the types that it knows, and then refuse `msgspec.Raw`
    is_text = bool(isinstance(given, _TEXTS))
    if not is_text:
        given = msgspec.to_builtins(given, builtin_types=(datetime, bytes), enc_hook=_from_numpy)
    try:  # the model refuses whatever tidying would change
        if is_text:
            record: Record = _DECODERS[kind](given)
            return record
        return msgspec.convert(given, kind)
    except (ValueError, RecursionError):
        fields = parse_object(given) if is_text else given
    tidied = {
        name: _TIDY[name](value) if name in _TIDY else value
        for name, value in fields.items()
        if value is not None or name == "chosen"
    }
    try:
        return msgspec.convert(tidied, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(str(error).replace("`$.", "`")) from None


def parse_object(text: Text) -> dict[str, Any]:
    try:
        return _decode_object(text)
    except (ValueError, RecursionError) as error:
        cause = str(error)
    with suppress(ValueError, RecursionError):
        given: Any = text
        fields = LENIENT_JSON.decode(given if type(given) is str else str(given, "utf-8"))
        return _decode_object(msgspec.json.encode(fields))  # which refuses what no store could take
    raise BadInputError(cause)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.lower() in NO_VALUE_WORDS))


def hex_id(text: str) -> str:
    """A trace or span id without the dashes of a UUID, the console's `0x` or MLflow's `tr-`."""
    return _ID_DECORATION.sub("", text.strip().lower())


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise BadInputError(f"a field cannot hold a {type(value).__name__}")
    return value.tolist()


def _name(value: Any) -> Any:
    if type(value) is int:
        return f"{value}"
    # Data frames write a column of whole numbers as floats once it holds a null.
    return f"{int(value)}" if type(value) is float and value.is_integer() else value


def _optional_name(value: Any) -> Any:
    return None if value == "" else _name(value)


def _names(value: Any) -> Any:
    return [_name(item) for item in value] if isinstance(value, _COLLECTIONS) else _name(value)


def _hex_id(field: str, digits: int, value: Any) -> Any:
    text = hex_id(str(value))
    if value != "" and not re.fullmatch(f"[0-9a-f]{{{digits}}}", text):
        raise BadInputError(f"`{field}` must have {digits} hexadecimal digits, not {value!r:.60}")
    return text or None


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _scores(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    # A candidate that was masked out has no score.
    return {_name(name): score for name, score in value.items() if score not in (None, -math.inf, math.inf)}


def _signals(value: Any) -> Any:
    # A log may use this name for something of its own.
    numbers = _scores(value) if isinstance(value, Mapping) else {}
    return {
        name: number for name, number in numbers.items() if isinstance(number, float) or type(number) is int
    } or None


def _agent(value: Any) -> Any:
    return None if isinstance(value, (Mapping, list, bool)) else _optional_name(value)


def _slices(value: Any) -> Any:
    pairs = value.items() if isinstance(value, Mapping) else ()
    texts = ((slice_value(name), slice_value(each)) for name, each in pairs)
    return {name: text for name, text in texts if name and text} or None


def slice_value(value: Any) -> str | None:
    """The same text whether a span or a log gave the value. A list or an object is no slice."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{_name(value)}"[:_LONGEST_SLICE] if isinstance(value, (str, int, float)) else None


def _is_set(value: Any) -> bool:
    """A log may keep the error's message here."""
    return bool(value) and not is_blank(value) and _word(value) not in ("false", "no", "0", "none")


def _trajectory(value: Any) -> Any:
    # A log may use this name for something of its own.
    return value if isinstance(value, Mapping) and "picks" in value else None


def _epoch_seconds(value: Any) -> Any:
    if isinstance(value, str):
        try:
            value = _decode_time(msgspec.json.encode(str(value)))  # twice as fast as `msgspec.convert`
        except ValueError:
            raise BadInputError(f"`ts` must be RFC 3339 or epoch seconds, not {value[:40]!r}") from None
    if not isinstance(value, datetime):
        return value
    if value.tzinfo is None:
        raise BadInputError(f"`ts` {value.isoformat()} has no time zone: add Z or an offset")
    return value.timestamp()


_BY_TYPE: Final[dict[object, Callable[[Any], Any]]] = {
    Name | None: _optional_name,
    Target | None: _names,
    tuple[Name, ...]: _names,
    TraceId | None: partial(_hex_id, "trace_id", 32),
    SpanId | None: partial(_hex_id, "span_id", 16),
    dict[Name, Score] | None: _scores,
    Probability | None: lambda value: float(value) if isinstance(value, bool) else value,
    Kind | None: _word,
    LabelSource | None: _word,
    Trajectory | None: _trajectory,
    Timestamp | None: _epoch_seconds,
}
_TIDY: Final = {
    field.name: _BY_TYPE[field.type] for field in msgspec.structs.fields(Decision) if field.type in _BY_TYPE
} | {
    "chosen": _name,  # an empty pick is a mistake, and no abstention
    "signals": _signals,
    "agent": _agent,
    "slices": _slices,
    "tool_error": _is_set,
    "run_failed": _is_set,
}
