"""Reads a filled worksheet. An answer that could be misread is refused, since it would become gold."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import numbered_lines, read_lines
from pickwatch.events.model import Label, Target, acceptable, misses
from pickwatch.events.parsing import parse_object, record_from
from pickwatch.events.worksheet import CORRECT, KEY, NOTHING, SEPARATOR, TARGET, TEXT_MARK, Row

_WRONG = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "correct", "right"), False),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "incorrect", "wrong"), True),
}
_NOT_NAMES = re.compile(r"\W*|none|nothing|null|nan|#?n/?a|unsure|unknown|skip|same|ok|yes|no|#\w+[?!]")
_LIST_MARKS = re.compile(r"[,;/\n]| or | and ")


def is_table(path: Path) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadInputError(f"{path}: a worksheet is CSV or JSONL, so save it as CSV in UTF-8")
    return suffix in (".csv", ".tsv")


def table_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows beneath the header, wherever it is and whichever delimiter it has, by line number."""
    lines = numbered_lines(path)
    number, delimiter, header = _header(path, lines)

    def texts() -> Iterator[str]:
        nonlocal number
        for number, line in lines:  # noqa: B007
            yield line

    try:
        for cells in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(map(str.strip, cells)) and _names(cells) != header:
                yield number, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise BadInputError(f"{path}, line {number}: {error}") from None


def drawn_rows(path: Path) -> list[Row]:
    """The decisions on a worksheet, filled or not."""
    rows = table_rows(path) if is_table(path) else read_lines(path, parse_object)
    try:
        return [Row.from_key(fields.get(KEY)) for _, fields in rows]
    except BadInputError as error:
        raise BadInputError(f"{path} is not a whole worksheet: {error}") from None


def answer_in(fields: Mapping[str, Any]) -> tuple[Row, Label | None]:
    """A row of a worksheet, and its gold label unless it was left blank."""
    row = Row.from_key(fields.get(KEY))
    wrong, target = _wrong_in(fields.get(CORRECT)), target_in(fields.get(TARGET))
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
    near = {_loosely(part) for name in names for part in (name, *_LIST_MARKS.split(name))}
    for pick in picks:
        if pick not in names and (_loosely(pick) in near or _loosely(pick) == _loosely("|".join(names))):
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


def _header(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[int, str, list[str]]:
    for number, line in lines:
        for delimiter in ",;\t" if KEY in line.lower() else "":
            names = _names(line.split(delimiter))
            if KEY in names and len(names) > 1:
                if sorted(name for name in names if name in (CORRECT, TARGET)) != [CORRECT, TARGET]:
                    raise BadInputError(f"{path} needs one column `{CORRECT}` and one column `{TARGET}`")
                return number, delimiter, _names(next(csv.reader([line], delimiter=delimiter)))
    raise BadInputError(
        f"{path} has no column `{KEY}` between commas, semicolons or tabs:"
        " a table must come from `pickwatch sample`"
    )


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().strip('"').strip().lower() for cell in cells]


def _wrong_in(answer: object) -> bool | None:
    word = "" if answer is None else str(answer).strip().lower()
    if word and word not in _WRONG:
        raise BadInputError(f"`{CORRECT}` must be yes or no, not {answer!r}")
    return _WRONG.get(word)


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
