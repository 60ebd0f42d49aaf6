"""How much worse or better a replayed run got. To ε, one needless call is as wrong as doing nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pickwatch.events.model import Trajectory, WrongStep
from pickwatch.events.names import is_spelling_of
from pickwatch.monitor.verdicts.evidence.targets import is_slip

_LOOP = 3  # further needless calls, which weigh as much as a missed step
_RIGHT = WrongStep(1, "", "")


class Runs(NamedTuple):
    at: int  # their row in the matcher's columns
    before: Trajectory
    after: Trajectory


def changes_among(pairs: Sequence[Runs], picked: set[str]) -> Iterator[tuple[int, tuple[int, int, int]]]:
    """Each row, with its change in each of `FirstPart.harms`: 1 is worse, and -1 better."""
    known, gains = frozenset(picked), Counter[str]()
    for _, before, after in pairs:
        gains.update(_strays(after))
        gains.subtract(_strays(before))
    worst = max(sorted(gains), key=gains.__getitem__, default=None)
    for at, before, after in pairs:
        old, new = before.wrong_step or _RIGHT, after.wrong_step or _RIGHT
        extra = new.extra - old.extra
        serious = new.missed - old.missed or extra * (abs(extra) >= _LOOP)
        stray = (worst in _strays(after)) - (worst in _strays(before))
        if old.target == new.target and old.chosen != new.chosen and new.target not in known:
            stray = stray or is_slip(new.target, known)  # a misspelt step makes every run miss it
        yield at, (_sign(serious), _sign(extra), stray)


def _strays(run: Trajectory) -> set[str]:
    """The tools that it called and that no step names."""
    wanted, called = (run.expected or "").split(), {name for picks in run.picks for name in picks}
    return {
        name for name in called if run.wrong_step and not any(is_spelling_of(each, name) for each in wanted)
    }


def _sign(change: int) -> int:
    return (change > 0) - (change < 0)
