"""Counts what a body holds before it is decoded, since two bytes of input can decode into two hundred."""

from typing import Any, Final

import numpy as np

from pickwatch.events.errors import TooLargeError

MAX_RECORDS: Final = 500_000
# A Collector's batch of 8,192 spans with 128 attributes each has about half as many.
MAX_VALUES: Final = 2_000_000
TOO_MANY_RECORDS: Final = f"the request has more than {MAX_RECORDS:,} records: send smaller batches"
_TOO_MANY_VALUES: Final = (
    f"the request has more than {MAX_VALUES:,} attributes, events and list items: send smaller batches"
)
# How deep in a request its spans or log records lie.
_PROTOBUF_DEPTH: Final = 3
OTLP_JSON_DEPTH: Final = 6
_RECORDS_FIELD: Final = 2
_DEEPEST: Final = 100  # upb refuses more
_FIELDS_PER_VALUE: Final = 5
_COMMAS_PER_VALUE: Final = 2
_COMMAS_PER_RECORD: Final = 16
_NOT_PUNCTUATION: Final = bytes(set(range(256)) - set(b'"[]{},'))
_BLOCK_BYTES: Final = 2**20


class Schema:
    """Which fields of a protobuf message are messages, by their number, and which of those are lists."""

    def __init__(self, descriptor: Any, known: "dict[str, Schema] | None" = None) -> None:
        known = {} if known is None else known
        known[descriptor.full_name] = self
        self.messages: list[Schema | None] = [None] * (max(descriptor.fields_by_number) + 1)
        self.is_list = [False] * len(self.messages)
        for field in descriptor.fields:
            if inner := field.message_type:
                self.messages[field.number] = known.get(inner.full_name) or Schema(inner, known)
                self.is_list[field.number] = not field.has_presence


def check_protobuf(body: bytes, schema: Schema) -> None:
    """Malformed input is left to the decoder, which says what is wrong with it."""
    # Whatever is counted takes at least two bytes, so most requests need little or no walking.
    if len(body) > 2 * MAX_RECORDS:
        _Walk(body, _DEEPEST if len(body) > 2 * MAX_VALUES else _PROTOBUF_DEPTH).through(schema, len(body), 1)


def check_json(body: bytes, record_depth: int, lines: int = 0) -> None:
    """By the commas outside strings. Those between records lie inside `record_depth` brackets."""
    if body.count(b",") < (_most_commas(lines) if lines else MAX_RECORDS):
        return
    body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    quotes = depth = records = commas = 0
    for at in range(0, len(body), _BLOCK_BYTES):
        marks = np.frombuffer(body[at : at + _BLOCK_BYTES].translate(None, _NOT_PUNCTUATION), np.uint8)
        is_quote = marks == ord('"')
        marks = marks[(np.cumsum(is_quote) + quotes) % 2 == 0]
        steps = np.isin(marks, list(b"[{")).astype(np.int64) - np.isin(marks, list(b"]}"))
        comma_depths = (np.cumsum(steps) + depth)[marks == ord(",")]
        quotes, depth = quotes + int(is_quote.sum()), depth + int(steps.sum())
        records, commas = records + int((comma_depths == record_depth).sum()), commas + len(comma_depths)
        if records >= MAX_RECORDS:
            raise TooLargeError(TOO_MANY_RECORDS)
        if commas > _most_commas(lines or records):
            raise TooLargeError(_TOO_MANY_VALUES)


def _most_commas(records: int) -> int:
    return _COMMAS_PER_VALUE * MAX_VALUES + _COMMAS_PER_RECORD * records


class _Walk:
    """Steps over protobuf's wire format: https://protobuf.dev/programming-guides/encoding/"""

    def __init__(self, body: bytes, deepest: int) -> None:
        self._body = body
        self._deepest = deepest
        self._at = self._records = self._values = self._fields = 0

    def through(self, schema: Schema, end: int, depth: int) -> None:
        while self._at < end:
            tag = self._varint(end)
            number, wire_type = tag >> 3, tag & 7
            if wire_type == 2:
                size = self._varint(end)
                stop = min(self._at + size, end)
                if number < len(schema.messages) and (inner := schema.messages[number]) is not None:
                    if schema.is_list[number]:
                        self._count_item(depth == _PROTOBUF_DEPTH and number == _RECORDS_FIELD)
                    if depth < self._deepest:
                        self.through(inner, stop, depth + 1)
                self._at = stop
            elif wire_type == 0:
                self._varint(end)
            else:
                self._at += 8 if wire_type == 1 else 4 if wire_type == 5 else 0
            self._fields += 1
            if self._fields > _FIELDS_PER_VALUE * MAX_VALUES:
                raise TooLargeError(_TOO_MANY_VALUES)

    def _count_item(self, is_record: bool) -> None:
        if is_record:
            self._records += 1
        else:
            self._values += 1
        if self._records > MAX_RECORDS or self._values > MAX_VALUES:
            raise TooLargeError(TOO_MANY_RECORDS if is_record else _TOO_MANY_VALUES)

    def _varint(self, end: int) -> int:
        """Only its first five bytes, which hold any tag or size."""
        value = shift = 0
        while self._at < end:
            byte = self._body[self._at]
            self._at += 1
            if shift < 35:
                value |= (byte & 127) << shift
            if byte < 128:
                break
            shift += 7
        return value
