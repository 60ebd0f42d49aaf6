"""A random sample of decisions, or the disagreements of two versions, laid out for someone to label.

A spreadsheet rounds long numbers, drops leading zeros and turns "1-2" into a date. So all that has to come
back is packed into one cell that it leaves alone, and the other cells are only there to be read.
"""

import csv
import heapq
import io
import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, Self
from zlib import crc32

import msgspec
from msgspec import Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import span_of
from pickwatch.events.links import LINK_FIELDS, link_to
from pickwatch.events.model import TOGETHER, Decision, Disagreement, Name, SpanId, TraceId, target_name

KEY, CORRECT, TARGET = "pickwatch_key", "correct", "target"
NOTHING = target_name(())
SEPARATOR = "|"
TEXT_MARK = "'"  # what spreadsheets take to mean that a cell is text
Items = Sequence[Decision | Disagreement]

_KEY_PREFIX = "pw1"
# Where a cell could begin: a spreadsheet set to another delimiter splits at semicolons and tabs too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")  # noqa: RUF001
_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/%$eE+-]*\d[\d\s.,:/%$eE+-]*|true|false", re.IGNORECASE)
_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Row(Struct, frozen=True, array_like=True):
    """A drawn decision. `number` is its place in the draw, however the sheet is sorted later."""

    number: int
    event_id: Name
    picks: tuple[Name, ...]
    selector: Name | None
    tag: Name | None
    trace_id: TraceId | None
    span_id: SpanId | None

    @property
    def key(self) -> str:
        packed = msgspec.msgpack.encode(self)
        return _KEY_PREFIX + urlsafe_b64encode(packed + _checksum(packed)).decode().rstrip("=")

    @classmethod
    def from_key(cls, key: object) -> Self:
        try:
            data = urlsafe_b64decode(str(key).strip().removeprefix(_KEY_PREFIX) + "==")
            if _checksum(data[:-4]) == data[-4:]:
                return msgspec.msgpack.decode(data[:-4], type=cls)
        except ValueError:
            pass
        raise BadInputError(f"`{KEY}` is not as `pickwatch sample` wrote it")


def random_sample(decisions: Iterable[Decision], n: int, seed: int | None) -> list[Decision]:
    """A uniform draw in random order. A decision that was logged twice has one chance, not two."""
    salt = secrets.token_hex() if seed is None else str(seed)
    drawn: dict[bytes, Decision] = {}
    for decision in decisions:
        identity = msgspec.msgpack.encode((salt, decision.selector, decision.tag, decision.event_id))
        drawn[blake2b(identity, digest_size=16).digest()] = decision
        if len(drawn) > 4 * n:
            drawn = {lot: drawn[lot] for lot in heapq.nsmallest(n, drawn)}
    return [drawn[lot] for lot in heapq.nsmallest(n, drawn)]


def as_jsonl(items: Items, link: str | None) -> bytes:
    return msgspec.json.Encoder().encode_lines(_rows(items, link))


def as_csv(items: Items, link: str | None) -> bytes:
    rows, text = list(_rows(items, link)), io.StringIO()
    writer = csv.DictWriter(text, rows[0] if rows else ("query_id", TARGET))
    writer.writeheader()
    writer.writerows({name: inert_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel does not read UTF-8


def _rows(items: Items, link: str | None) -> Iterator[dict[str, Any]]:
    for number, each in enumerate(items, 1):
        yield (
            _decision_row(number, each, link) if isinstance(each, Decision) else _pair_row(number, each, link)
        )


def _decision_row(number: int, each: Decision, link: str | None) -> dict[str, Any]:
    assert each.event_id is not None
    row = Row(number, each.event_id, each.picks, each.selector, each.tag, each.trace_id, each.span_id)
    return {
        "row": number,
        "chosen": _joined(each.picks),
        CORRECT: None,
        TARGET: None,
        "link": link_to(each, link),
        "time": each.ts and f"{datetime.fromtimestamp(min(each.ts, _LAST_DATE), UTC):%Y-%m-%dT%H:%M:%SZ}",
        **{name: getattr(each, name) for name in ("selector", "tag", *LINK_FIELDS, "query_id")},
        KEY: row.key,
    }


def _pair_row(number: int, each: Disagreement, link: str | None) -> dict[str, Any]:
    """Filled in, it is a label by query. It needs no key, since any rows may be skipped or sorted."""
    trace_id, span_id = span_of(each.query_id) or span_of(each.event_id) or (each.trace_id, None)
    return {
        "row": number,
        "query_id": each.query_id,
        "before": TOGETHER.join(each.before) or NOTHING,
        "after": TOGETHER.join(each.after) or NOTHING,
        TARGET: None,
        "link": link_to(Decision(None, event_id=each.event_id, trace_id=trace_id, span_id=span_id), link),
        "selector": each.selector,
    }


def _joined(picks: tuple[str, ...]) -> str:
    return f" {SEPARATOR} ".join(picks) or NOTHING


def inert_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = _FORMULA.sub(rf"\1{TEXT_MARK}", value)
    return TEXT_MARK + text if value.startswith(TEXT_MARK) or _NUMBER_OR_DATE.fullmatch(text) else text


def _checksum(packed: bytes) -> bytes:
    return crc32(packed).to_bytes(4)
