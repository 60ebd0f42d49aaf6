"""What callers hand to the workbench: logs to choose decisions from, flags and settings."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.output import with_progress


def read_window(path: Path, *, selector: str | None = None, tag: str | None = None) -> Iterator[Decision]:
    """The decisions of a log as they were written, or those of one selector or tag, which must be in it."""
    found, others = False, set()
    for decision in with_progress(read_decisions(path), "Reading"):
        if is_in(decision, selector, tag):
            found = True
            yield decision
        else:
            others.add((decision.selector or DEFAULT_SELECTOR, decision.tag or UNTAGGED))
    if not found:
        raise nothing_found(path, selector, tag, others)


def nothing_found(
    path: Path, selector: str | None, tag: str | None, series: Collection[tuple[str, str]]
) -> BadInputError:
    if not series:
        return BadInputError(f"{path} holds no decisions")
    wanted = " and ".join(f"{k} {v!r}" for k, v in (("selector", selector), ("tag", tag)) if v is not None)
    held = [f"selector {each!r} with tag {its_tag!r}" for each, its_tag in sorted(series)]
    return BadInputError(f"{path} has no decision with {wanted}, only {names(held)}")


def is_in(decision: Decision, selector: str | None, tag: str | None) -> bool:
    """None stands for any selector, or any tag."""
    return tag in (None, decision.tag or UNTAGGED) and selector in (
        None,
        decision.selector or DEFAULT_SELECTOR,
    )


def without_scores(decision: Decision) -> Decision:
    """For holding a whole log, most of whose memory they would be."""
    return replace(decision, scores=None)


def only_selector(selectors: set[str], name: str) -> str | None:
    if len(selectors) > 1:
        mixed = names(sorted(map(repr, selectors)))
        raise BadInputError(f"{name} mixes selectors ({mixed}): choose one with --selector")
    return min(selectors, default=None)


def shares(name: str, values: ArrayLike) -> Floats:
    """A flat array of numbers from 0 to 1."""
    array = np.asarray(list(values) if isinstance(values, Iterator) else values)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise BadInputError(f"{name} must be a flat list of booleans or numbers, with none missing")
    _refuse_any(name, array, ~((array >= 0) & (array <= 1)), "between 0 and 1")
    return array.astype(float)


def flags(name: str, values: ArrayLike) -> Floats:
    """A flat array with 1 for each wrong pick and 0 for each right one."""
    array = shares(name, values)
    _refuse_any(name, array, array % 1 != 0, "true or false")
    return array


def _refuse_any(name: str, array: Floats, is_bad: ArrayLike, wanted: str) -> None:
    for position in np.flatnonzero(is_bad)[:1]:
        raise BadInputError(f"{name}[{position}] must be {wanted}, not {array[position]}")


@contextmanager
def as_bad_input() -> Iterator[None]:
    """An estimator's complaint about its arguments is the caller's to fix."""
    try:
        yield
    except ValueError as error:
        raise BadInputError(str(error)) from None
