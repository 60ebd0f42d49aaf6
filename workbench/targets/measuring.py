"""Measures sets of state with a user's function, and keeps each result, since a run costs money."""

import secrets
import sys
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.output import INTERRUPTED, collect
from pickwatch.workbench.records import as_lines, typed, versioned
from pickwatch.workbench.replay.calling import Caller, CallError, call_each
from pickwatch.workbench.replay.loading import digest, fingerprint, load_function
from pickwatch.workbench.targets.fixtures import Fixture, Group, Kept, Run, Scores
from pickwatch.workbench.targets.invariants import is_forbidden, is_required

SCHEMA = "state-run/v2"
Wanted = tuple[str, Sequence[Group], Kept]  # a fixture's id, its groups, and those to show


class _Saved(Struct):
    """`key` is a digest of the function's code, the fixture's id and the groups that were shown."""

    schema: str
    attempt: str  # shared by a command's runs, and by those of the commands that resume it
    key: str
    fixture_id: str
    run: Run


class Measurer:
    """`function` names one that takes a fixture's id and the ids to show. `saved` only ever grows.

    Earlier runs count only with `resume`, since a model or a fixture's text can change under the same code.
    """

    def __init__(self, function: str, saved: Path, *, resume: bool, workers: int, timeout: float) -> None:
        self._saved, self._workers, self._timeout = saved, workers, timeout
        self._function, self._code = load_function(function), fingerprint(function)
        lines = read_lines(saved, lambda line: versioned(parse_object(line), _Saved, SCHEMA))
        earlier = [each for _, each in lines] if resume and saved.exists() else []
        self._attempt = earlier[-1].attempt if earlier else secrets.token_hex(8)
        self._runs = {each.key: each.run for each in earlier if each.attempt == self._attempt}

    def measure(self, wanted: Iterable[Wanted]) -> list[Run]:
        """A run for each, in order. A forbidden group is never shown."""
        jobs = [self._job(*each) for each in wanted]
        waiting = {key: (key, name, shown) for key, name, shown in jobs if key not in self._runs}

        def save(finished: list[_Saved]) -> None:
            fresh = [each for each in finished if each.key not in self._runs]
            append_lines(self._saved, b"".join(as_lines(fresh)))
            self._runs |= {each.key: each.run for each in fresh}

        running = call_each(self._run, waiting.values(), workers=self._workers, timeout=self._timeout)
        try:
            finished = collect(running, "Measuring", len(waiting), save)
        except PickwatchError as error:
            raise PickwatchError(f"{error}. {self._advice()}") from None
        if len(finished) < len(waiting):
            print(f"Stopped. {self._advice()}", file=sys.stderr)
            raise SystemExit(INTERRUPTED)
        return [self._runs[key] for key, _, _ in jobs]

    def _advice(self) -> str:
        if not self._runs:  # --resume would take up the attempt before this one
            return "No run had finished."
        return "The runs so far are saved, and the same command with --resume goes on from there."

    def _job(self, fixture_id: str, groups: Sequence[Group], kept: Kept) -> tuple[str, str, list[str]]:
        shown = [group for group in groups if group.id in kept and not is_forbidden(group.flags)]
        described = [(group.id, group.kind, group.tokens, group.features) for group in shown]
        return digest([self._code, fixture_id, described]), fixture_id, [group.id for group in shown]

    def _run(self, job: tuple[str, str, list[str]], call: Caller) -> _Saved:
        key, fixture_id, shown = job
        try:
            scores = _scores_of(call(self._function, fixture_id, list(shown)))
        except (CallError, BadInputError) as error:
            # Scored as 0, an outage would teach that the state which happened to be shown does harm.
            raise PickwatchError(f"the run of {fixture_id!r} with {shown} failed: {error}") from None
        run = Run(scores.quality, scores.safety, kept=tuple(shown))
        return _Saved(SCHEMA, self._attempt, key, fixture_id, run)


def ablated(fixtures: list[Fixture], measurer: Measurer) -> list[Fixture]:
    """The same fixtures, with a run for each set of groups that tells what a group is worth."""
    missing = [[kept for kept in _ablations(each) if kept not in each.measured()] for each in fixtures]
    pairs = list(zip(fixtures, missing, strict=True))
    runs = iter(measurer.measure((each.id, each.groups, kept) for each, sets in pairs for kept in sets))
    return [replace(each, runs=[*each.runs, *(next(runs) for _ in sets)]) for each, sets in pairs]


def _ablations(fixture: Fixture) -> list[Kept]:
    """A group that another can stand in for shows its worth only alone, so each is tried both ways."""
    required = frozenset(group.id for group in fixture.groups if is_required(group.flags))
    optional = [group.id for group in fixture.groups if not group.flags]
    sets = [fixture.allowed, required]
    sets += [kept for name in optional for kept in (fixture.allowed - {name}, required | {name})]
    return list(dict.fromkeys(sets))


def _scores_of(result: object) -> Scores:
    fields = result if isinstance(result, Mapping) else {"quality": result}
    return typed({k: float(v) if isinstance(v, Real | np.bool) else v for k, v in fields.items()}, Scores)
