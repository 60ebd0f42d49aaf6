"""Reads a filled worksheet. An answer that could be misread is refused, since it would become gold."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import entries_in, refuse_unless_blank
from pickwatch.events.model import Label, Target, acceptable, misses
from pickwatch.events.parsing import parse_object, record_from
from pickwatch.events.sheets.tables import wrong_in
from pickwatch.events.sheets.worksheet import CORRECT, KEY, NOTHING, SEPARATOR, TARGET, TEXT_MARK, Row

_NOT_NAMES = re.compile(r"\W*|none|nothing|null|nan|#?n/?a|unsure|unknown|skip|same|ok|yes|no|#\w+[?!]")
_SERVER_PREFIX = re.compile(r"^(mcp__)?[\w-]+?__")  # as an MCP client puts it before a tool
_LIST_MARKS = re.compile(r"[,;/\n]| or | and ")


def drawn_rows(path: Path) -> list[Row]:
    """The decisions on a worksheet, filled or not."""
    rows = []
    with entries_in(path) as entries:
        for number, entry in entries:
            try:
                rows.append(Row.from_key((parse_object(entry) if isinstance(entry, str) else entry).get(KEY)))
            except BadInputError as error:
                refuse_unless_blank(path, number, entry, error)
    return rows


def answer_in(fields: Mapping[str, Any]) -> tuple[Row, Label | None]:
    """A row of a worksheet, and its gold label unless it was left blank."""
    row = Row.from_key(fields.get(KEY))
    wrong, target = wrong_in(fields.get(CORRECT)), target_in(fields.get(TARGET))
    label = Label(event_id=row.event_id, selector=row.selector, tag=row.tag, label_source="gold")
    if target is None:
        return row, None if wrong is None else replace(label, wrong=wrong)
    if wrong is None:
        check_spelling(target, row.picks)
    elif wrong != misses(row.picks, target):
        has = "includes" if wrong else "leaves out"
        raise BadInputError(f"`{CORRECT}` is {fields[CORRECT]!r}, but `{TARGET}` {has} what was chosen")
    return row, replace(label, target=target)


def target_in(answer: Any) -> Target | None:
    """The acceptable names, from `a | b`, `(nothing)` or a JSON list."""
    if isinstance(answer, str):
        answer = _listed(answer.strip()) if answer.strip() else None
    return record_from({TARGET: answer}, Label).target


def check_spelling(target: Target, picks: tuple[str, ...]) -> None:
    """Refuse a target that misses a pick only by how it is written."""
    names = acceptable(target)
    near = {_loosely(part) for name in names for part in (name, *_LIST_MARKS.split(name), "|".join(names))}
    unprefixed = {_loosely(_SERVER_PREFIX.sub("", name)) for name in names}
    for pick in picks:
        is_near = _loosely(pick) in near | unprefixed or _loosely(_SERVER_PREFIX.sub("", pick)) in near
        if pick not in names and is_near:
            raise BadInputError(
                f"`{TARGET}` is nearly {pick!r}: spell it so, with {SEPARATOR} between names,"
                f" or set `{CORRECT}` to no"
            )


def first_gap(answered: Collection[int]) -> int:
    """The first row of the draw with no answer.

    The rows before it are a random sample wherever the work stopped. Those after it are not, since the rows
    that people skip are the hard ones, and those are more often wrong.
    """
    return next(number for number in count(1) if number not in answered)


def gap_warning(gap: int) -> str:
    return (
        f"`row` {gap} has no usable answer, so those after it are held back: skipping rows biases ε."
        " Answer it, or pass --allow-gaps if the skips have nothing to do with the picks"
    )


def _listed(text: str) -> Any:
    if text.lower() == NOTHING:
        return []
    if text.startswith("["):
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            raise BadInputError(f'`{TARGET}` {text!r} is not a list such as ["a", "b"]') from None
    names = [name.strip() for name in text.removeprefix(TEXT_MARK).split(SEPARATOR)]
    if any(_NOT_NAMES.fullmatch(name.lower()) or name.lower() == NOTHING for name in names):
        raise BadInputError(
            f"`{TARGET}` {text!r} does not look like names: write {NOTHING} if nothing should be picked,"
            ' or exact names as ["a", "b"]'
        )
    return names


def _loosely(name: str) -> str | float:
    """A name without what typing and spreadsheets change: case, spacing and the form of a number."""
    with suppress(ValueError):
        return float(f"{float(name):.5e}")
    return re.sub(r"[\s_'\"-]", "", name).casefold()
