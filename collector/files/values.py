"""Ids, times and attributes, as exports spell them."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pickwatch.collector.dialects.scopes import scope_shown_by
from pickwatch.collector.dialects.values import fields_of, is_list
from pickwatch.collector.otlp.spans import Batch, SpanRecord
from pickwatch.collector.otlp.view import View
from pickwatch.collector.pull.source import nanoseconds, span_id_of, trace_id_of
from pickwatch.events.parsing import hex_id

_YEAR_2286 = 10**10  # in seconds, so any time beyond it has a finer unit


def first(fields: Mapping[str, Any], *paths: str) -> Any:
    """The first of these that has a value. `context.span_id` is one key, or one within another."""
    for path in paths:
        outer, _, inner = path.partition(".")
        if value := fields.get(path) or (inner and fields_of(fields.get(outer)).get(inner)):
            return value
    return None


def id_bytes(name: Any, size: int) -> bytes:
    """From hex, which may lack its leading zeros, a UUID, a number or base64. Other text is hashed."""
    if not name:
        return b""
    digits = f"{name:x}" if type(name) is int else hex_id(str(name))
    if re.fullmatch(f"[0-9a-f]{{1,{2 * size}}}", digits):
        return bytes.fromhex(digits.zfill(2 * size))
    with suppress(ValueError):
        if len(decoded := b64decode(str(name), validate=True)) == size:
            return decoded
    return trace_id_of(str(name)) if size == 16 else span_id_of(str(name))


def time_of(value: Any) -> int:
    """Nanoseconds, from a date and time, from Node's pair of numbers, or from an epoch time in any unit."""
    with suppress(ValueError, TypeError, OverflowError):
        if is_list(value) and len(value) == 2:
            return int(value[0]) * 10**9 + int(value[1])
        if isinstance(value, str) and ":" in value:
            return max(nanoseconds(datetime.fromisoformat(value)), 0)
        number = float(value)
        return next(
            (
                max(int(number * unit), 0)
                for unit in (10**9, 10**6, 10**3, 1)
                if number * unit < _YEAR_2286 * 10**9
            ),
            0,
        )
    return 0


def batch_of(record: SpanRecord, resource: Mapping[str, Any], scope: Any) -> Batch:
    return Batch(
        View(resource), scope if scope and isinstance(scope, str) else scope_shown_by(record), [record]
    )
