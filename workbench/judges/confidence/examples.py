"""Labelled picks and their signals, out of a log."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from statistics import median_low
from typing import Annotated, Any

import msgspec
import numpy as np

from pickwatch.estimators.calibration.confidence_fit import Flags
from pickwatch.estimators.calibration.signals import TOP_SCORES, consensus, score_signals
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Decision, Label
from pickwatch.events.parsing import decision_from, parse_object
from pickwatch.events.records import parse_record
from pickwatch.workbench.inputs import is_in
from pickwatch.workbench.judges.confidence.model import fingerprints
from pickwatch.workbench.logs import Log, count_lines
from pickwatch.workbench.records import typed
from pickwatch.workbench.repair.deferring import undeferred
from pickwatch.workbench.score_table import ScoreTable

_Signal = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class _Measured(msgspec.Struct, gc=False):
    samples: Annotated[list[str], msgspec.Meta(min_length=2)] | None = None
    signals: dict[str, _Signal | None] | None = None


@dataclass(frozen=True, slots=True)
class Row:
    """A decision, and the signals that its `samples` and `signals` fields give."""

    decision: Decision
    signals: dict[str, float]


class _Pick(msgspec.Struct, frozen=True, gc=False):
    """`row` is that of its scores. `size` counts the scores, or is 0 if they lack the pick."""

    row: int
    chosen: str | None
    wrong: bool
    size: int
    is_lowest: bool
    fingerprint: str


@dataclass(frozen=True)
class Examples:
    """One labelled decision from each unit. `signals` has a row for each, and a column for each name."""

    fingerprints: list[str]
    names: tuple[str, ...]
    signals: Floats
    right: Flags
    selector: str
    top_scores: int
    notes: list[str]


def row_from(fields: Mapping[str, Any]) -> Row:
    return Row(decision_from(fields), _signals_in(fields))


def _signals_in(fields: Mapping[str, Any]) -> dict[str, float]:
    measured = typed(fields, _Measured)
    sampled = consensus(measured.samples).signals if measured.samples else {}
    stated = {name: value for name, value in (measured.signals or {}).items() if value is not None}
    return sampled | stated


def read_rows(path: Path) -> Iterator[Row | Label]:
    def parse(line: str) -> Row | Label | None:
        record = parse_record(line)
        if isinstance(record, Decision):
            return Row(record, _signals_in(parse_object(line)))
        return record if isinstance(record, Label) else record.label

    return (row for _, row in read_lines(path, parse) if row is not None)


def examples_of(
    rows: Iterable[Row | Label],
    names: tuple[str, ...] = (),
    selector: str | None = None,
    tag: str | None = None,
) -> Examples:
    """`names` chooses among the signals, and orders them. The default is all that the log has."""
    counted: dict[int, _Pick] = {}
    prints: list[str] = []
    scores, stated = ScoreTable(), ScoreTable()

    def records() -> Iterator[Decision | Label]:
        for row in rows:
            if isinstance(row, Row) and is_in(row.decision, selector, tag):
                stated.add(row.signals)
                prints.append(next(fingerprints(row.decision)))  # before the stages give it an id
            yield row.decision if isinstance(row, Row) else row

    def take(number: int, decision: Decision) -> None:
        counted[number] = _pick(decision, scores.add(decision.scores or {}), prints[number - 1])

    log = count_lines(Log(undeferred(records()), selector, tag), take)
    if log.selector is None or not counted:
        raise BadInputError(
            "no decision in the log, or under that selector and tag, has a `target` or `wrong`"
        )
    numbers = sorted(counted)
    drawn = [counted[number] for number in numbers]
    top = _top_scores(drawn)
    known = _columns(
        (
            (score_signals(scores[each.row], each.chosen, top) or {}) | stated[number - 1]
            for number, each in zip(numbers, drawn, strict=True)
        ),
        len(drawn),
    )
    if not known:
        raise BadInputError(
            "no labelled decision has `samples`, `signals`, or `scores` for its pick and a rival"
        )
    if unknown := [name for name in names if name not in known]:
        raise BadInputError(f"the log has no signal {unknown[0]!r}, only {', '.join(map(repr, known))}")
    names = tuple(dict.fromkeys(names)) or tuple(known)
    signals = np.column_stack([known[name] for name in names])
    is_whole = ~np.isnan(signals).any(axis=1)
    whole, notes = list(compress(drawn, is_whole)), log.notes
    if lacking := len(drawn) - len(whole):
        notes.append(f"{lacking:,} labelled decisions lack a signal, and are left out.")
    right = np.array([not each.wrong for each in whole], bool)
    return Examples(
        [each.fingerprint for each in whole], names, signals[is_whole], right, log.selector, top, notes
    )


def _pick(decision: Decision, row: int, fingerprint: str) -> _Pick:
    scores, chosen = decision.scores or {}, decision.chosen
    own, every = scores.get(chosen or ""), scores.values()
    size, is_lowest = (0, False) if own is None else (len(scores), own == min(every) < max(every))
    return _Pick(row, chosen, bool(decision.gold_wrong), size, is_lowest, fingerprint)


def _columns(found: Iterable[dict[str, float]], size: int) -> dict[str, "array[float]"]:
    """Each signal, in order of appearance, with NaN for the picks that lack it."""
    columns = defaultdict[str, "array[float]"](lambda: array("d", [math.nan]) * size)
    for at, signals in enumerate(found):
        for name, value in signals.items():
            columns[name][at] = value
    return columns


def _top_scores(picks: list[_Pick]) -> int:
    """How many scores a decision has when no target was added to them, which is so for a right pick."""
    scored = [each for each in picks if each.size and not each.wrong]
    if 2 * sum(each.is_lowest for each in scored) > len(scored):
        raise BadInputError("most picks have the lowest score, so these look like distances: negate them")
    return min(max(median_low([each.size for each in scored] or [TOP_SCORES]), 2), TOP_SCORES)
