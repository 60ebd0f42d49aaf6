"""Labelled picks and their signals, out of a log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Annotated, Any

import msgspec
import numpy as np

from pickwatch.estimators.betting import Floats
from pickwatch.estimators.confidence_fit import Flags
from pickwatch.estimators.signals import TOP_SCORES, consensus, score_signals
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from, parse_object
from pickwatch.workbench.inputs import is_in
from pickwatch.workbench.records import typed
from pickwatch.workbench.sample import Sample

_Signal = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class _Measured(msgspec.Struct, gc=False):
    samples: Annotated[list[str], msgspec.Meta(min_length=2)] | None = None
    signals: dict[str, _Signal | None] | None = None


@dataclass(frozen=True, slots=True)
class Row:
    """A decision, and the signals that its `samples` and `signals` fields give."""

    decision: Decision
    signals: dict[str, float]


@dataclass(frozen=True)
class Examples:
    """One labelled decision from each unit. `signals` has a row for each, and a column for each name."""

    decisions: list[Decision]
    names: tuple[str, ...]
    signals: Floats
    right: Flags
    selector: str
    top_scores: int
    notes: list[str]


def row_from(fields: Mapping[str, Any]) -> Row:
    measured = typed(fields, _Measured)
    sampled = consensus(measured.samples).signals if measured.samples else {}
    stated = {name: value for name, value in (measured.signals or {}).items() if value is not None}
    return Row(decision_from(fields), sampled | stated)


def read_rows(path: Path, *, selector: str | None = None, tag: str | None = None) -> Iterator[Row]:
    for _, row in read_lines(path, lambda line: row_from(parse_object(line))):
        if is_in(row.decision, selector, tag):
            yield row


def examples_of(rows: Iterable[Row], names: tuple[str, ...] = ()) -> Examples:
    """`names` chooses among the signals, and orders them. The default is all that the log has."""
    labelled = [row for row in rows if row.decision.gold_wrong is not None]
    sample = Sample((row.decision for row in labelled), "the log")
    if sample.selector is None:
        raise BadInputError(
            "no decision in the log, or under that selector and tag, has a `target` or `wrong`"
        )
    drawn = [labelled[entry.position - 1] for entry in sample.gold]
    top = _top_scores([row.decision for row in drawn])
    found = [
        (score_signals(row.decision.scores, row.decision.chosen, top) or {}) | row.signals for row in drawn
    ]
    known = tuple({name: None for signals in found for name in signals})
    if not known:
        raise BadInputError(
            "no labelled decision has `samples`, `signals`, or `scores` for its pick and a rival"
        )
    if unknown := [name for name in names if name not in known]:
        raise BadInputError(f"the log has no signal {unknown[0]!r}, only {', '.join(map(repr, known))}")
    names = tuple(dict.fromkeys(names)) or known
    whole = [at for at, signals in enumerate(found) if all(name in signals for name in names)]
    notes = sample.notes()
    if lacking := len(drawn) - len(whole):
        notes.append(f"{lacking:,} labelled decisions lack a signal, and are left out.")
    decisions = [drawn[at].decision for at in whole]
    signals = np.array([[found[at][name] for name in names] for at in whole], float)
    right = np.array([not decision.gold_wrong for decision in decisions], bool)
    return Examples(decisions, names, signals, right, sample.selector, top, notes)


def _top_scores(decisions: list[Decision]) -> int:
    """How many scores a decision has when no target was added to them, which is so for a right pick."""
    scored = [
        (each.scores[each.chosen], each.scores.values())
        for each in decisions
        if each.scores and each.chosen and each.chosen in each.scores and not each.gold_wrong
    ]
    if 2 * sum(own == min(scores) < max(scores) for own, scores in scored) > len(scored):
        raise BadInputError("most picks have the lowest score, so these look like distances: negate them")
    return min(max(median_low([len(scores) for _, scores in scored] or [TOP_SCORES]), 2), TOP_SCORES)
