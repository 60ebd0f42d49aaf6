"""Marks where an agent selects, so that a probe can pin the choice and a replay can see it.

Outside a probe or a replay every hook does nothing. Agents import this module, so it needs no library.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeVar, cast, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Tools = TypeVar("Tools", bound=Sequence[Any] | Mapping[str, Any])
Provider = Literal["anthropic", "openai", "openai-responses"]

_FORCED_CHOICES: dict[Provider, Callable[[str], dict[str, Any]]] = {
    "anthropic": lambda tool: {"type": "tool", "name": tool},
    "openai": lambda tool: {"type": "function", "function": {"name": tool}},
    "openai-responses": lambda tool: {"type": "function", "name": tool},
}


class Seen(NamedTuple):
    """What a hook gave: its pick, or its results if it `ranks`."""

    hook: str | None
    result: Any
    ranks: bool
    noted: dict[str, Any] | None


@dataclass
class Run:
    """One query's pass through the agent. A probe has a `pin`, and `selector` limits it to one hook."""

    pin: str | None = None
    selector: str | None = None
    on_pin: Callable[[], object] = lambda: None
    pinned: set[object] = field(default_factory=set)
    picks: list[Seen] = field(default_factory=list)
    noted: dict[str, Any] | None = None  # what a `Selector` did since the last pick

    def note_pinned(self, hook: object) -> None:
        self.pinned.add(hook)
        self.on_pin()


_current: ContextVar[Run | None] = ContextVar("pickwatch_run", default=None)


@contextmanager
def running(run: Run) -> Iterator[None]:
    """Hooks see `run` in this context only, so concurrent runs cannot see each other's pins."""
    token = _current.set(run)
    try:
        yield
    finally:
        _current.reset(token)


@overload
def pinnable(select: Function, /) -> Function: ...
@overload
def pinnable(
    *, name: str | None = None, fetch: Callable[[str], Any] = str
) -> Callable[[Function], Function]: ...
def pinnable(
    select: Function | None = None, /, *, name: str | None = None, fetch: Callable[[str], Any] = str
) -> Any:
    """Marks a router, sync or async. In a probe it is not called, and `fetch(target)` is its choice."""
    if select is None:
        return lambda select: _hooked(select, name or getattr(select, "__name__", None), fetch, ranks=False)
    return pinnable(name=name, fetch=fetch)(select)


def pin_retrieval(search: Function, fetch: Callable[[str], Any], *, name: str | None = None) -> Function:
    """Marks a retriever, sync or async. In a probe it finds `[fetch(target)]` and nothing else."""
    return _hooked(search, name or getattr(search, "__name__", None), fetch, ranks=True)


def tool_choice(provider: Provider, default: Any = None, *, name: str | None = None) -> Any:
    """The `tool_choice` for a model call: the target on a probe's first call, and otherwise `default`.

    Forcing later calls too would never let the model give its answer. With no `default`, it is automatic.
    """
    if provider not in _FORCED_CHOICES:
        raise ValueError(f"provider must be one of {', '.join(_FORCED_CHOICES)}, not {provider!r}")
    run = _run_for(name)
    if run and run.pin is not None and (provider, name) not in run.pinned:
        run.note_pinned((provider, name))
        return _FORCED_CHOICES[provider](run.pin)
    if default is None:
        return {"type": "auto"} if provider == "anthropic" else "auto"
    return default


def pinned_tools(tools: Tools, *, name: str | None = None) -> Tools:
    """In a probe, only the target among `tools`. A list without it is some other selector's, and is kept."""
    run = _run_for(name)
    if run is None or run.pin is None:
        return tools
    if isinstance(tools, Mapping):
        only: Any = {key: tool for key, tool in tools.items() if key == run.pin}
    else:
        only = [tool for tool in tools if name_of(tool, ("name", "__name__", "function")) == run.pin]
    if only:
        run.note_pinned(name)
    return only or tools


def note_selection(fields: Callable[[], dict[str, Any]]) -> None:
    """In a replay, these fields of selection/v1 go with the pick that the hook around this call returns."""
    if run := _current.get():
        run.noted = fields()


def _run_for(hook: str | None) -> Run | None:
    run = _current.get()
    return run if run and run.selector in (None, hook) else None


def _hooked(select: Function, name: str | None, fetch: Callable[[str], Any], *, ranks: bool) -> Function:
    def pinned(item: Any) -> Any:
        return [item] if ranks else item

    def seen(run: Run | None, result: Any) -> Any:
        if run:
            # Copied now, as the agent may change the list. Read later, so that no error reaches the agent.
            is_list = ranks and isinstance(result, Sequence)
            run.picks.append(Seen(name, list(result) if is_list else result, is_list, run.noted))
            run.noted = None
        return result

    @functools.wraps(select)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        run = _run_for(name)
        if run is None or run.pin is None:
            return seen(run, select(*args, **kwargs))
        run.note_pinned(name)
        return pinned(fetch(run.pin))

    @functools.wraps(select)
    async def hooked_async(*args: Any, **kwargs: Any) -> Any:
        run = _run_for(name)
        if run is None or run.pin is None:
            return seen(run, await select(*args, **kwargs))
        run.note_pinned(name)
        item = fetch(run.pin)
        return pinned(await item if inspect.isawaitable(item) else item)

    is_async = any(map(inspect.iscoroutinefunction, (select, type(select).__call__)))
    return cast(Function, hooked_async if is_async else hooked)


def field_of(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def name_of(item: Any, fields: tuple[str, ...]) -> str | None:
    item = item.value if isinstance(item, Enum) else item
    if isinstance(item, str) or hasattr(type(item), "__index__"):
        return str(item)
    for each in fields:
        value = field_of(item, each)
        if value is not None:
            return name_of(value, fields)
    return None
