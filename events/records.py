"""Reads a log that mixes decisions, labels and the filled rows of a worksheet."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import Entry, entries_in, refuse_unless_blank
from pickwatch.events.model import LABEL_VALUES, Decision, Label, LabelSource
from pickwatch.events.parsing import decision_from, is_blank, label_from, parse_object
from pickwatch.events.sheets.answers import answer_in, first_gap
from pickwatch.events.sheets.tables import Cells
from pickwatch.events.sheets.worksheet import KEY


class Answer(NamedTuple):
    """A row of a worksheet: its place in the sample, and its label unless it was left blank."""

    number: int
    label: Label | None
    subject: Label | None = None  # names the row's decision


_BLANK_LABEL = Answer(0, None)  # a row of labels that says nothing, and has no place in a sample


def answer_from(fields: Mapping[str, Any]) -> Answer:
    row, label = answer_in(fields)
    return Answer(row.number, label, Label(event_id=row.event_id, selector=row.selector, tag=row.tag))


def parse_record(line: Entry, label_source: LabelSource | None = None) -> Decision | Label | Answer:
    """A line with a label's values and no `chosen` is a label. `label_source` is for one that states none."""
    if type(line) is str and '"chosen"' in line and KEY not in line:  # nearly every line: parsed only once
        try:
            return decision_from(line)
        except BadInputError:
            pass
    fields = parse_object(line) if isinstance(line, str) else line
    if KEY in fields:
        return answer_from(fields)
    if isinstance(fields, Cells):
        fields = dict.fromkeys(LABEL_VALUES) | fields.fields()
    if fields.get("asked") is True and "chosen" not in fields:  # an export marks so the runs that were drawn
        return label_from(fields)
    if "chosen" in fields or "pool_size" in fields or fields.keys().isdisjoint(LABEL_VALUES):
        return decision_from(fields)
    if all(is_blank(fields.get(name)) for name in LABEL_VALUES):
        return _BLANK_LABEL
    return label_from({**fields, "label_source": fields.get("label_source") or label_source})


def read_records(path: str | Path, label_source: LabelSource | None = None) -> Iterator[Decision | Label]:
    """The decisions and labels of a log, plain or gzipped, or of standard input for "-"."""
    answered = set()
    with entries_in(path) as entries:
        for number, entry in entries:
            try:
                record = parse_record(entry, label_source)
            except BadInputError as error:
                refuse_unless_blank(path, number, entry, error)
                continue
            if not isinstance(record, Answer):
                yield record
            elif record.label is not None:
                answered.add(record.number)
                yield record.label
    if answered and (gap := first_gap(answered)) < max(answered):
        raise BadInputError(
            f"{path}: `row` {gap} has no answer but later rows do, and skipping rows biases ε"
        )
