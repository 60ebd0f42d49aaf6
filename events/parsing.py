"""Turns JSON, as people and tools really write it, into decisions and labels."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, Label, misses

Record = TypeVar("Record", Decision, Label)
LABEL_VALUES = ("target", "wrong", "judge_wrong", "routed_ok", "forced_ok")
_COLLECTIONS = (list, tuple, set)

_decode_decision = msgspec.json.Decoder(Decision).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_time = msgspec.json.Decoder(datetime, strict=False).decode


def parse_decision(text: str | bytes | msgspec.Raw) -> Decision:
    try:
        decision = _decode_decision(text)
    except (ValueError, RecursionError):
        decision = convert(parse_object(text), Decision)
    return consistent(decision)


def parser_for(example: str) -> Callable[[str], Decision]:
    """`parse_decision`, made quick for lines in which the same fields need tidying as in this one."""
    try:
        fields = parse_object(example)
        untidy = [(name, tidy) for name, tidy in _TIDY.items() if tidy(fields.get(name)) != fields.get(name)]
    except BadInputError:
        return parse_decision

    def parse(text: str) -> Decision:
        try:
            fields = _decode_object(text)
            for name, tidy in untidy:
                if name in fields:
                    fields[name] = tidy(fields[name])
            decision = decision_from(fields)
        except (ValueError, RecursionError):
            return parse_decision(text)
        return consistent(decision)

    return parse if untidy else parse_decision


def parse_label(text: str | bytes | msgspec.Raw) -> Label:
    return label_from(parse_object(text))


def parse_object(text: str | bytes | msgspec.Raw) -> dict[str, Any]:
    try:
        return _decode_object(text)
    except (ValueError, RecursionError) as error:
        raise BadInputError(str(error)) from None


def decision_from(fields: Mapping[str, Any]) -> Decision:
    try:  # several times faster, and the model refuses whatever tidying would change
        return msgspec.convert(fields, Decision)
    except msgspec.ValidationError:
        return convert(fields, Decision)


def label_from(fields: Mapping[str, Any]) -> Label:
    """A label sent apart from its decision, which must say what it is about and where it is from."""
    label = convert(fields, Label)
    if label.event_id is None and label.trace_id is None:
        raise BadInputError("a label must name its decision by `event_id` or `trace_id`")
    if all(getattr(label, name) is None for name in LABEL_VALUES):
        raise BadInputError(f"a label must carry one of {', '.join(LABEL_VALUES)}")
    if label.label_source is None and (label.target is not None or label.wrong is not None):
        raise BadInputError(
            "a label must state its `label_source`: gold (complete, or a random sample)"
            " or feedback (someone chose what to report)"
        )
    return label


def convert(fields: Mapping[str, Any], record: type[Record]) -> Record:
    """Accept each unambiguous spelling of a field, such as 17 for "17" or 1 for true, and refuse the rest."""
    tidied = {
        name: _TIDY[name](value) if name in _TIDY else value
        for name, value in fields.items()
        if value is not None or name == "chosen"
    }
    try:
        return msgspec.convert(tidied, record, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(str(error).replace("`$.", "`")) from None


def consistent(decision: Decision) -> Decision:
    wrong, target = decision.wrong, decision.target
    if wrong is not None and target is not None and wrong != misses(decision.picks, target):
        raise BadInputError("`wrong` contradicts `target`")
    return decision


def _name(value: Any) -> Any:
    if type(value) is int:
        return f"{value}"
    # Data frames write a column of whole numbers as floats once it holds a null.
    return f"{int(value)}" if type(value) is float and value.is_integer() else value


def _optional_name(value: Any) -> Any:
    return None if value == "" else _name(value)


def _names(value: Any) -> Any:
    return [_name(item) for item in value] if isinstance(value, _COLLECTIONS) else _name(value)


def _hex_id(value: Any) -> Any:
    return (value.lower() or None) if isinstance(value, str) else value


def _scores(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    # A candidate that was masked out has no score.
    return {_name(name): score for name, score in value.items() if score not in (None, -math.inf, math.inf)}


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


_TIDY: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("tag", "selector", "event_id", "query_id", "conversation_id"), _optional_name),
    "chosen": _name,
    "target": _names,
    "also_chosen": _names,
    "required": _names,
    "forbidden": _names,
    "trace_id": _hex_id,
    "span_id": _hex_id,
    "scores": _scores,
    "judge_wrong": lambda value: float(value) if isinstance(value, bool) else value,
    "ts": _epoch_seconds,
}
