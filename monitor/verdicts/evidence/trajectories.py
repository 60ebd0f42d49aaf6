"""How much worse or better a replayed run got. To ε, one needless call is as wrong as doing nothing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pickwatch.events.model import Trajectory, WrongStep
from pickwatch.monitor.verdicts.evidence.targets import is_slip

_LOOP = 3  # further needless calls, which weigh as much as a missed step
_RIGHT = WrongStep(1, "", "")


class Runs(NamedTuple):
    at: int  # their row in the matcher's columns
    before: Trajectory
    after: Trajectory


def changes_among(pairs: Iterable[Runs], picked: set[str]) -> Iterator[tuple[int, int, int]]:
    """Each row, with how it changed in serious faults and in needless calls: 1 is worse, and -1 better."""
    known = frozenset(picked)
    for at, before, after in pairs:
        old, new = before.wrong_step or _RIGHT, after.wrong_step or _RIGHT
        extra = new.extra - old.extra
        serious = new.missed - old.missed or extra * (abs(extra) >= _LOOP)
        is_hidden = old.target == new.target
        if is_hidden and not serious and before.picks != after.picks and new.target not in known:
            serious = is_slip(new.target, known)  # a misspelt step makes every run miss it
        yield at, _sign(serious), _sign(extra)


def _sign(change: int) -> int:
    return (change > 0) - (change < 0)
