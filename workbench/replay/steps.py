"""The steps that a query should take, and where a run first leaves them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import (
    MAX_NAME_LENGTH,
    NO_PICK_WORDS,
    THEN,
    Name,
    WrongStep,
    acceptable,
    target_name,
)
from pickwatch.events.names import is_spelling_of

# The first four are agentevals' modes. The last is DeepEval's `should_consider_ordering`.
Match = Literal["strict", "unordered", "subset", "superset", "subsequence"]
MAX_STEPS = 200
_NOTHING = target_name(())
_Tools = Name | Annotated[tuple[Name, ...], Meta(min_length=1)]


class Call(NamedTuple):
    name: str
    arguments: Mapping[str, Any] | None = None  # None if they cannot be seen


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A call of one of these tools, with at least these arguments."""

    tool: _Tools
    arguments: dict[str, Any] = {}

    def names(self, call: Call) -> bool:
        return any(is_spelling_of(name, call.name) for name in acceptable(self.tool))

    def other_arguments(self, call: Call) -> list[str]:
        given = call.arguments or {}
        return [
            key for key, value in self.arguments.items() if key not in given or not _same(given[key], value)
        ]


class _Given(Struct, frozen=True):
    steps: Annotated[tuple[_Tools | Step, ...], Meta(max_length=MAX_STEPS)]
    match: Match = "strict"


class Steps:
    """Parallel calls come in no order, so those of one response may fill neighbouring steps either way."""

    def __init__(self, steps: object, match: object) -> None:
        try:
            given = msgspec.convert({"steps": steps, "match": match}, _Given)
        except msgspec.ValidationError as error:
            raise BadInputError(
                '`steps` is a list, each a name, a list of names or {"tool": ..., "arguments": {...}}, and'
                f" `match` is one of {', '.join(get_args(Match))}: {error}".replace("`$.", "`")
            ) from None
        self.match = given.match
        self._steps = [each if isinstance(each, Step) else Step(each) for each in given.steps]
        if self._steps and target_name(self._steps[-1].tool).lower() in NO_PICK_WORDS:
            self._steps.pop()  # the closing answer, which is no call
        if not self._steps and self.match in ("superset", "subsequence"):
            raise BadInputError(
                f"every run matches no `steps` as a {self.match}: for no call, match strictly"
            )
        self.has_arguments = any(step.arguments for step in self._steps)

    def __str__(self) -> str:
        return THEN.join(target_name(step.tool) for step in self._steps)[:MAX_NAME_LENGTH] or _NOTHING

    def first_wrong(self, responses: Sequence[Sequence[Call]]) -> WrongStep | None:
        steps, calls = self._steps, list(chain(*responses))
        for call in calls if self.has_arguments else ():
            if call.arguments is None and any(step.arguments and step.names(call) for step in steps):
                raise BadInputError(
                    f"the arguments of {call.name!r} cannot be seen: have the instrumentation record content"
                )
        left, spare = _unmatched(steps, calls)
        missed = len(left) * (self.match != "subset")
        extra = len(spare) * (self.match not in ("superset", "subsequence"))
        place: tuple[int, Step | None, Call | None] | None = None
        if self.match == "strict":
            place = self._in_order(responses)
        elif self.match == "subsequence":
            place = self._with_gaps(responses)
        elif extra:
            place = spare[0], _nearest((steps[at] for at in left), calls[spare[0]]), calls[spare[0]]
        elif missed:
            place = (
                left[0],
                steps[left[0]],
                next((calls[at] for at in spare if steps[left[0]].names(calls[at])), None),
            )
        if place is None:
            return None
        at, step, made = place
        chosen = made.name if made else _NOTHING
        if step and made and step.names(made):
            chosen = f"{chosen} with another {', '.join(step.other_arguments(made))}"[:MAX_NAME_LENGTH]
        return WrongStep(at + 1, target_name(step.tool) if step else _NOTHING, chosen, missed, extra)

    def _in_order(self, responses: Iterable[Sequence[Call]]) -> tuple[int, Step | None, Call | None] | None:
        at = 0
        for calls in responses:
            due = self._steps[at : at + len(calls)]
            left, spare = _unmatched(due, calls)
            if spare:
                return (
                    (at + left[0], due[left[0]], calls[spare[0]])
                    if left
                    else (at + len(due), None, calls[spare[0]])
                )
            at += len(calls)
        return (at, self._steps[at], None) if at < len(self._steps) else None

    def _with_gaps(self, responses: Iterable[Sequence[Call]]) -> tuple[int, Step, None] | None:
        at = 0
        for calls in responses:
            start = at
            while at < len(self._steps) and not _unmatched(self._steps[start : at + 1], calls)[0]:
                at += 1
        return (at, self._steps[at], None) if at < len(self._steps) else None


def _unmatched(steps: Sequence[Step], calls: Sequence[Call]) -> tuple[list[int], list[int]]:
    """The steps that no call fills, and the calls that fill no step, when as many are matched as can be.

    Taking the first that fits would not do: a step with several tools could use up the call of another.
    """
    filled: dict[int, int] = {}
    tried = set[int]()

    def place(call: int) -> bool:
        fitting = [
            at
            for at, step in enumerate(steps)
            if step.names(calls[call]) and not step.other_arguments(calls[call])
        ]
        for at in sorted(fitting, key=filled.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in filled or place(filled[at]):
                    filled[at] = call
                    return True
        return False

    spare = []
    for call in range(len(calls)):
        if len(filled) < len(steps) and place(call):
            tried.clear()
        else:
            spare.append(call)
    return [at for at in range(len(steps)) if at not in filled], spare


def _nearest(steps: Iterable[Step], call: Call) -> Step | None:
    return min(steps, key=lambda step: not step.names(call), default=None)


def _same(given: Any, expected: Any) -> bool:
    """As JSON compares, where true is not 1."""
    if isinstance(given, Mapping) and isinstance(expected, Mapping):
        return given.keys() == expected.keys() and all(_same(given[key], expected[key]) for key in given)
    if isinstance(given, list | tuple) and isinstance(expected, list):
        return len(given) == len(expected) and all(map(_same, given, expected))
    return isinstance(given, bool) == isinstance(expected, bool) and bool(given == expected)
