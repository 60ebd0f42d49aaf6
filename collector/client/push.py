"""Sends a file of decisions, labels or worksheet rows to a sidecar."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec
from msgspec.structs import replace

from pickwatch.collector.client.line_ids import LineIds
from pickwatch.collector.client.sidecar import Client, Summary
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import Entry, entries_in, is_blank_line
from pickwatch.events.model import Decision, Label, LabelSource
from pickwatch.events.parsing import Record
from pickwatch.events.records import Answer, parse_record
from pickwatch.events.sheets.answers import first_gap, gap_warning

_LINES_PER_REQUEST = 2_000
_BYTES_PER_REQUEST = 4 * 2**20
_SPOOL_BYTES = 32 * 2**20
_ERRORS_KEPT = 20

_encode = msgspec.json.Encoder(order="deterministic").encode
_decode_decision = msgspec.json.Decoder(Decision).decode
_decode_label = msgspec.json.Decoder(Label).decode


@dataclass
class Report:
    """What became of the lines of a file."""

    accepted: int = 0
    refused: int = 0
    blank: int = 0  # rows of a worksheet or of labels that have no answer
    held: int = 0  # answers that come after such a row
    errors: list[str] = field(default_factory=list)

    def add(self, part: Summary) -> None:
        self.accepted += part.accepted
        self.refused += part.refused
        self.errors += part.errors[: max(_ERRORS_KEPT - len(self.errors), 0)]


class Contents:
    """A file read to its end, since a cut file must send nothing."""

    def __init__(self, decisions: IO[bytes], labels: IO[bytes]) -> None:
        self.report = Report()
        self.answers: list[tuple[int, Label]] = []  # each with its place in the draw
        self.unanswered: list[Label] = []
        self.ids = LineIds()
        self._decisions = decisions
        self._labels = labels

    def add(self, number: int, line: Entry, label_source: LabelSource | None) -> None:
        try:
            self._add(parse_record(line, label_source))
        except BadInputError as error:
            self.report.add(Summary(0, 1, [f"line {number}: {error}"]))

    def decisions(self) -> Iterator[Decision]:
        """Each with an id, which is the same whenever the file is read."""
        self._decisions.seek(0)
        return self.ids.named(map(_decode_decision, self._decisions))

    def labels(self) -> Iterator[Label]:
        self._labels.seek(0)
        return map(_decode_label, self._labels)

    def _add(self, record: Decision | Label | Answer) -> None:
        if isinstance(record, Decision):
            tidy = _encode(record) + b"\n"
            self.ids.add(record, tidy)
            self._decisions.write(tidy)
        elif isinstance(record, Label):
            self._labels.write(_encode(record) + b"\n")
        elif record.label is None:
            self.report.blank += 1
            self.unanswered += filter(None, [record.subject])
        else:
            self.answers.append((record.number, record.label))


@contextmanager
def contents_of(
    path: Path, *, as_table: bool = False, label_source: LabelSource | None = None
) -> Iterator[Contents]:
    with SpooledTemporaryFile(_SPOOL_BYTES) as decisions, SpooledTemporaryFile(_SPOOL_BYTES) as labels:
        contents = Contents(decisions, labels)
        with entries_in(path, as_table) as entries:
            for number, entry in entries:
                if not is_blank_line(entry):
                    contents.add(number, entry, label_source)
        yield contents


def push_file(
    path: Path,
    client: Client,
    defaults: Mapping[str, str | None],
    *,
    as_table: bool = False,
    allow_gaps: bool = False,
    label_source: LabelSource | None = None,
) -> Report:
    """Send every line that can be read, and account for the rest."""
    defaults = {name: value for name, value in defaults.items() if value is not None}
    with contents_of(path, as_table=as_table, label_source=label_source) as contents:
        report = contents.report
        if report.refused and contents.ids.depend_on_order:
            report.errors.append(
                "put the corrected lines in a file of their own: the others have no `event_id`,"
                " so they would count again if this file changed"
            )
        answers = contents.answers if allow_gaps else _before_first_gap(contents.answers, report)
        # Dated by the file, so that an answer which is changed and then changed back is no mere repeat.
        saved, origin = (path.stat().st_mtime, _origin_of(path)) if path.is_file() else (None, None)
        sourced = defaults | {"label_source": label_source} if label_source == "feedback" else defaults
        _send(contents.ids.place(client.held, defaults), {}, client.send_labels, Report())
        _send(contents.decisions(), sourced, client.send_events, report)
        _send(contents.labels(), defaults, client.send_labels, report)
        dated = (replace(label, ts=saved, origin=origin) for _, label in answers)
        _send(dated, defaults, client.send_labels, report)
        if origin is not None:  # a blank cell may have been cleared
            cleared = (replace(each, ts=saved, origin=origin, withdrawn=True) for each in contents.unanswered)
            _send(cleared, defaults, client.send_labels, Report())
    if report == Report():
        report.errors.append("there is nothing in it to send")
    return report


def _origin_of(sheet: Path) -> str:
    """Two people may each fill in a part of one sheet, and neither's blanks may erase the other's answers."""
    return blake2b(os.fsencode(f"{platform.node()}:{sheet.resolve()}"), digest_size=8).hexdigest()


def _before_first_gap(answers: list[tuple[int, Label]], report: Report) -> list[tuple[int, Label]]:
    gap = first_gap({number for number, _ in answers})
    unbroken = [answer for answer in answers if answer[0] < gap]
    report.held = len(answers) - len(unbroken)
    if report.held:
        report.errors.append(gap_warning(gap))
    return unbroken


def _send(
    records: Iterable[Record],
    defaults: Mapping[str, str | None],
    send: Callable[[list[bytes]], Summary],
    report: Report,
) -> None:
    batch, size = [], 0
    for record in records:
        missing = {name: value for name, value in defaults.items() if getattr(record, name) is None}
        batch.append(_encode(replace(record, **missing)))
        size += len(batch[-1])
        if len(batch) >= _LINES_PER_REQUEST or size >= _BYTES_PER_REQUEST:
            report.add(send(batch))
            batch, size = [], 0
    if batch:
        report.add(send(batch))
