"""Replayed runs that are wrong in both versions. ε cannot rise there, but the runs can still get worse."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pickwatch.events.model import Trajectory
from pickwatch.monitor.verdicts.evidence.targets import is_slip


class BothWrong(NamedTuple):
    at: int  # its row in the matcher's columns
    before: Trajectory
    after: Trajectory


def changes_among(pairs: Iterable[BothWrong], picked: set[str]) -> Iterator[tuple[int, int]]:
    """Each row, with 1 if its run got worse and -1 if it got better. A missed step outweighs extra calls."""
    known = frozenset(picked)
    for at, before, after in pairs:
        if (old := before.wrong_step) is None or (new := after.wrong_step) is None:
            continue
        was, now = (old.missed, old.extra), (new.missed, new.extra)
        if was != now:
            yield at, 1 if now > was else -1
        elif before.picks != after.picks and new.target not in known and is_slip(new.target, known):
            yield at, 1  # a misspelt step makes every run wrong, and so would hide this one
