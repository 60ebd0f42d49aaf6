"""Reads a log that mixes decisions, labels and the filled rows of a worksheet."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pickwatch.events.answers import answer_in, first_gap
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import LABEL_VALUES, Decision, Label
from pickwatch.events.parsing import decision_from, label_from, parse_object
from pickwatch.events.worksheet import KEY


class Answer(NamedTuple):
    """A row of a worksheet: its place in the sample, and its label unless it was left blank."""

    number: int
    label: Label | None


def answer_from(fields: Mapping[str, Any]) -> Answer:
    row, label = answer_in(fields)
    return Answer(row.number, label)


def parse_record(line: str) -> Decision | Label | Answer:
    """A line with a label's values and no `chosen` is a label."""
    if '"chosen"' in line and KEY not in line:  # nearly every line, which is then parsed only once
        try:
            return decision_from(line)
        except BadInputError:
            pass
    fields = parse_object(line)
    if KEY in fields:
        return answer_from(fields)
    is_label = fields.keys().isdisjoint(("chosen", "pool_size")) and not fields.keys().isdisjoint(
        LABEL_VALUES
    )
    return label_from(fields) if is_label else decision_from(fields)


def read_records(path: str | Path) -> Iterator[Decision | Label]:
    """The decisions and labels of a log, plain or `.gz`, or of standard input for "-"."""
    answered = set()
    for _, record in read_lines(path, parse_record):
        if not isinstance(record, Answer):
            yield record
        elif record.label is not None:
            answered.add(record.number)
            yield record.label
    if answered and (gap := first_gap(answered)) < max(answered):
        raise BadInputError(
            f"{path}: `row` {gap} has no answer but later rows do, and skipping rows biases ε"
        )
