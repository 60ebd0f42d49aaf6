"""An export as the body of a reply."""

import logging
from collections.abc import Iterator
from itertools import islice

import msgspec

from pickwatch.events.errors import PickwatchError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.model import Decision, Label

_LINES_PER_WRITE = 200
_logger = logging.getLogger("pickwatch")


class ExportQuery(msgspec.Struct, forbid_unknown_fields=True):
    tag: str | None = None
    selector: str | None = None


def body_of(records: Iterator[Decision | Label]) -> Iterator[bytes]:
    """It ends in a blank line, or a whole reply of no stated length would look like a cut one."""
    try:
        while part := list(islice(records, _LINES_PER_WRITE)):
            yield b"".join(map(_line, part))
    except PickwatchError as error:
        _logger.error("an export was cut short: %s", error)
    else:
        yield b"\n"


def _line(record: Decision | Label) -> bytes:
    return decision_line(record) if isinstance(record, Decision) else msgspec.json.encode(record) + b"\n"
