"""Tables as spreadsheets and data frames save them: worksheets, labels and logs."""

import ast
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import LABEL_VALUES, NO_PICK_WORDS, Decision
from pickwatch.events.parsing import NO_VALUE_WORDS
from pickwatch.events.sheets.worksheet import CORRECT, KEY, SEPARATOR, TARGET, TEXT_MARK

_DELIMITERS = ",;\t|"
_OTHER_NAMES = {
    "trace_id": ("trace", "context.trace_id"),
    "span_id": ("span", "context.span_id", "observation_id"),
    "chosen": ("pick", "picked", "predicted", "prediction", "selected"),
    TARGET: ("expected", "gold", "ground_truth", "correct_tool", "correct_skill"),
    CORRECT: ("is_correct",),
}
_BOOLEANS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}
_IS_RIGHT = _BOOLEANS | {"correct": True, "right": True, "incorrect": False, "wrong": False}
_UNEVEN = "(uneven)"  # marks a row whose cells do not match the header


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_FIELDS = {_bare(name): name for name in (*Decision.__struct_fields__, KEY, CORRECT, "row")}
_ALIASES = {
    _bare(name + noun): field
    for field in _FIELDS.values()
    for name in (field, *_OTHER_NAMES.get(field, ()))
    for noun in (("", "tool", "skill") if field in ("chosen", TARGET) else ("",))
}


class Cells(dict[str, str]):
    """A row, by the field that each column holds."""

    def fields(self) -> dict[str, Any]:
        """The same as a line of JSONL would have them."""
        if _UNEVEN in self:
            raise BadInputError(
                "it has fewer or more cells than the header: a cell with a separator needs quotes"
            )
        texts = {name: cell.strip().removeprefix(TEXT_MARK) for name, cell in self.items()}
        fields = {
            name: _CELL_READERS.get(name, _text)(name, text)
            for name, text in texts.items()
            if text
            and (text.lower() not in NO_VALUE_WORDS or text == texts.get("chosen") == texts.get(TARGET))
        }
        if "chosen" in texts:
            picks = fields.get("chosen")
            first, *rest = (picks or [None]) if isinstance(picks, list) else [picks]
            fields["chosen"] = None if str(first).lower() in NO_PICK_WORDS else first
            fields["also_chosen"] = rest or fields.get("also_chosen")
        if CORRECT in fields:
            fields.setdefault("wrong", wrong_in(fields.pop(CORRECT)))
        return fields


def is_table(path: Path) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadInputError(f"{path}: a table is read as CSV, so save it as CSV in UTF-8")
    return suffix in (".csv", ".tsv")


def is_header(line: str) -> bool:
    return _header_in(line) is not None


def table_rows(path: str | Path, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Cells]]:
    """The rows beneath the header, wherever it is and whichever delimiter it has, by line number."""
    number, delimiter, header = _header(path, lines)

    def texts() -> Iterator[str]:
        nonlocal number
        for number, line in lines:  # noqa: B007
            yield line

    columns = _columns(path, header)
    titles = _trimmed(header[at] for at in columns.values())
    try:
        for cells in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            # In a log, a blank pick is an abstention, so a note or a cut line must not pass for one.
            is_short = "chosen" in columns and len(cells) <= max(columns.values())
            cells += [""] * (len(header) - len(cells))
            row = Cells({name: cells[at] for name, at in columns.items()})
            if is_short or any(map(str.strip, cells[len(header) :])):
                row[_UNEVEN] = ""
            if any(map(str.strip, cells)) and _trimmed(row.values()) != titles:
                yield number, row
    except csv.Error as error:
        raise BadInputError(f"{path}, line {number}: {error}") from None


def _trimmed(cells: Iterable[str]) -> list[str]:
    return [cell.strip('\ufeff" ') for cell in cells]  # files that were joined repeat their header


def wrong_in(answer: object) -> bool | None:
    """From a cell of the column `correct`."""
    word = "" if answer is None else str(answer).strip().lower()
    if word and word not in _IS_RIGHT:
        raise BadInputError(f"`{CORRECT}` must be yes or no, not {answer!r}")
    return not _IS_RIGHT[word] if word else None


def _header(path: str | Path, lines: Iterator[tuple[int, str]]) -> tuple[int, str, list[str]]:
    for number, line in lines:
        if found := _header_in(line):
            return number, *found
    raise BadInputError(
        f"{path} has no header that names its columns: a log needs `chosen`, labels need `trace_id`,"
        f" `event_id` or `query_id` beside `{TARGET}` or `{CORRECT}`, and a worksheet needs its `{KEY}`"
    )


def _header_in(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and the titles, if this line is a header."""
    for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
        names = {_ALIASES.get(_bare(title)) for title in line.split(delimiter)}
        is_labels = names & {"trace_id", "event_id", "query_id"} and names & {CORRECT, *LABEL_VALUES}
        if is_labels or KEY in names or ("chosen" in names and (len(names) > 1 or _bare(line) == "chosen")):
            return delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return None


def _columns(path: str | Path, header: list[str]) -> dict[str, int]:
    """Where each field is. A column that has the field's own name outranks one that has another."""
    titles = list(map(_bare, header))
    columns: dict[str, int] = {}
    for at, title in enumerate(titles):
        name = _ALIASES.get(title)
        is_outranked = title not in _FIELDS and _bare(name or "") in titles
        if name and not is_outranked and columns.setdefault(name, at) != at:
            raise BadInputError(f"{path} has two columns for `{name}`, and needs one column")
    if KEY in columns and not {CORRECT, TARGET} <= columns.keys():
        raise BadInputError(f"{path} needs one column `{CORRECT}` and one column `{TARGET}`")
    if KEY not in columns and {"row", "chosen", CORRECT, TARGET} <= columns.keys():
        raise BadInputError(f"{path} looks like a worksheet, but has no column `{KEY}`")
    return columns


def _text(name: str, cell: str) -> str:
    return cell


def _name(name: str, cell: str) -> str:
    # A data frame writes a column of whole numbers as floats once it holds a blank.
    return cell.removesuffix(".0") if cell.removesuffix(".0").isdecimal() else cell


def _names(name: str, cell: str) -> Any:
    if cell.startswith("["):
        return _literal(name, cell)
    names = [_name(name, each.strip()) for each in cell.split(SEPARATOR)]
    if len(names) == 1 and re.fullmatch(r"[\w.-]+(\s*[,;]\s*[\w.-]+)+", cell):
        raise BadInputError(
            f'`{name}` {cell!r} may be a list: write a {SEPARATOR} b, or one name as ["a, b"]'
        )
    return names if len(names) > 1 or name in ("also_chosen", "shortlist") else names[0]


def _literal(name: str, cell: str) -> Any:
    """A data frame writes a list or a dictionary as Python does, which covers JSON's too."""
    try:
        return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        example = '{"a": 0.9}' if cell.startswith("{") else '["a", "b"]'
        raise BadInputError(f"`{name}` {cell[:40]!r} is not like {example}") from None


_OF_RUNS = ("run_wrong", "stop_wrong", "pickless", "of_part")
_CELL_READERS: dict[str, Callable[[str, str], Any]] = {
    **dict.fromkeys(("chosen", "also_chosen", "shortlist", TARGET, "required", "forbidden"), _names),
    **dict.fromkeys(("event_id", "query_id", "conversation_id"), _name),
    **dict.fromkeys(
        ("scores", "signals", "trajectory", "slices", "tool_digests", "pickless_failures"), _literal
    ),
    **dict.fromkeys(
        ("wrong", "forced", "routed_ok", "forced_ok", "unmatched", "deferred", *_OF_RUNS),
        lambda name, cell: _BOOLEANS.get(cell.lower(), cell),
    ),
    **dict.fromkeys(("judge_wrong", "sample_rate"), lambda name, cell: cell.replace(",", ".")),
}
