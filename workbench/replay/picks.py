"""The picks of one replayed query, from what its hook returned or from its spans."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from, parse_object
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.replay.hooks import Run, Seen, field_of, name_of
from pickwatch.workbench.replay.steps import Call

_CALLS = ("tool", "handoff")
_NAMES = ("id", "name", "__name__")
_STATED = ("scores", "pool_size", "signals", "deferred", "shortlist")


class Response(NamedTuple):
    """`calls` gives its picks with their arguments, which are read only if a step asks for them."""

    decision: Decision
    calls: Callable[[], list[Call]]


def responses_of(run: Run, in_spans: Iterable[Response]) -> list[Response]:
    """In order of time. Those of a hook, or else of the spans, where tools go before other selectors."""
    hooks = sorted({repr(each.hook) for each in run.picks})
    if len(hooks) > 1:
        raise BadInputError(f"the hooks {names(hooks)} all made picks: choose one with --selector")
    if run.picks:
        first, *rest = (_from_hook(each, run.selector) for each in run.picks)
        return [first._replace(decision=_completed(first.decision, in_spans)), *rest]
    found = [
        each
        for each in in_spans
        if run.selector in (None, each.decision.selector) and not each.decision.unmatched
    ]
    calls = [each for each in found if each.decision.kind in _CALLS]
    if any(not each.decision.forced for each in calls):
        return calls
    free = [each for each in found if not each.decision.forced]
    return [each for each in free if each.decision.selector == free[0].decision.selector] or calls


def _from_hook(seen: Seen, selector: str | None) -> Response:
    if seen.ranks:
        ranked = list(map(_scored, seen.result))
        pick, stated = ranked[0][0] if ranked else None, {"scores": _scores(ranked)}
    elif type(seen.result) is tuple and len(seen.result) == 2:  # with its scores, or with its margin
        pick, stated = seen.result[0], {"scores": seen.result[1]}
    else:
        pick, stated = seen.result, {name: field_of(seen.result, name) for name in _STATED}
    states_pick = "chosen" in pick if isinstance(pick, Mapping) else hasattr(pick, "chosen")
    chosen = _name(field_of(pick, "chosen") if states_pick else pick)
    fields = dict(seen.noted or {}) | {"selector": selector}
    if chosen is not None or not fields.get("deferred"):  # whoever it was deferred to may have answered
        fields |= {"chosen": chosen, "deferred": False}
    decision = decision_from(fields)
    for name, value in stated.items():
        with suppress(BadInputError):  # the user's object may mean something else by the name
            if value is not None:
                decision = decision_from(fields | {name: value})
                fields[name] = value
    return Response(decision, lambda: [Call(name, _arguments(pick)) for name in decision.picks])


def _completed(decision: Decision, in_spans: Iterable[Response]) -> Decision:
    """With what a span says of the same pick."""
    if decision.scores is None or decision.pool_size is None:
        twins = (each.decision for each in in_spans if each.decision.picks == decision.picks)
        twin = max(twins, key=lambda each: (bool(each.scores), bool(each.pool_size)), default=decision)
        decision = replace(
            decision, **{name: getattr(decision, name) or getattr(twin, name) for name in _STATED}
        )
    return decision


def _scored(result: Any) -> tuple[Any, Any]:
    """A retriever's result is an item that may have a `score`, or a pair of the two."""
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Real):
        return result[0], result[1]
    return result, field_of(result, "score")


def _scores(ranked: Sequence[tuple[Any, Any]]) -> dict[str, float] | None:
    named = [(name_of(item, _NAMES), score) for item, score in reversed(ranked)]  # a repeat keeps its best
    return {name: float(score) for name, score in named if name and isinstance(score, Real)} or None


def _name(pick: Any) -> str | None:
    name = name_of(pick, _NAMES)
    if name is None and pick is not None:
        raise TypeError(f"the pick is a {type(pick).__name__}, which has no `id` or `name`")
    return name


def _arguments(pick: Any) -> Mapping[str, Any] | None:
    given = next((found for key in ("arguments", "args") if (found := field_of(pick, key)) is not None), None)
    with suppress(BadInputError):
        given = parse_object(given) if isinstance(given, str) else given
    return given if isinstance(given, Mapping) else None
