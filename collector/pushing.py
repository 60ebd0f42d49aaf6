"""Sends a file of decisions and labels to a sidecar."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from pathlib import Path
from tempfile import SpooledTemporaryFile

import msgspec
from msgspec.structs import replace

from pickwatch.collector.client import Client, Summary
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import numbered_lines
from pickwatch.events.model import Decision, Label
from pickwatch.events.parsing import LABEL_VALUES, decision_from, label_from, parse_decision, parse_object

_LINES_PER_REQUEST = 2_000
_BYTES_PER_REQUEST = 4 * 2**20
_SPOOL_BYTES = 32 * 2**20
_ERRORS_KEPT = 20


def push_file(path: Path, client: Client, defaults: Mapping[str, str | None]) -> Summary:
    """Send every line that can be read, and account for the rest."""
    total = Summary(0, 0, [])
    with SpooledTemporaryFile(_SPOOL_BYTES) as decisions, SpooledTemporaryFile(_SPOOL_BYTES) as labels:
        # The digest is of what the file says, so that line endings and spacing do not change the ids.
        digest = blake2b(digest_size=12)
        for number, line in numbered_lines(path):
            try:
                record = _parsed(line)
            except BadInputError as error:
                _add(total, Summary(0, 1, [f"line {number}: {error}"]))
                continue
            tidy = msgspec.json.encode(record, order="deterministic") + b"\n"
            digest.update(tidy)
            (labels if isinstance(record, Label) else decisions).write(tidy)
        decisions.seek(0)
        labels.seek(0)
        named = (
            _completed(parse_decision(line), {**defaults, "event_id": f"{digest.hexdigest()}-{number}"})
            for number, line in enumerate(decisions, 1)
        )
        send_in_batches(named, client.send_events, total)
        send_in_batches(labels, client.send_labels, total)
    return total


def send_in_batches(lines: Iterable[bytes], send: Callable[[list[bytes]], Summary], total: Summary) -> None:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if len(batch) >= _LINES_PER_REQUEST or size >= _BYTES_PER_REQUEST:
            _add(total, send(batch))
            batch, size = [], 0
    if batch:
        _add(total, send(batch))


def _parsed(line: str) -> Decision | Label:
    fields = parse_object(line)
    is_label = fields.keys().isdisjoint(("chosen", "pool_size")) and not fields.keys().isdisjoint(
        LABEL_VALUES
    )
    return label_from(fields) if is_label else decision_from(fields)


def _completed(decision: Decision, defaults: Mapping[str, str | None]) -> bytes:
    missing = {name: value for name, value in defaults.items() if getattr(decision, name) is None}
    return msgspec.json.encode(replace(decision, **missing))


def _add(total: Summary, part: Summary) -> None:
    total.accepted += part.accepted
    total.refused += part.refused
    total.errors += part.errors[: _ERRORS_KEPT - len(total.errors)]
