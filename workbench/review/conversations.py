"""What was asked and which tools were on offer, as a reviewer or a judge sees it."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Protocol

from msgspec import Struct

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.events.model import target_name
from pickwatch.workbench.replay.cases import Case
from pickwatch.workbench.review.items import Item

_LATER_STEP = " after "  # in the id of a disagreement that comes after a query's first step
_SOON = 20  # items
_NOT_RECORDED = "The recording does not have this conversation. It may have been deleted for age or space."


class Message(Struct, frozen=True):
    role: str
    text: str


class Tool(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: tuple[str, ...] = ()


class Conversation(Struct, frozen=True):
    """With no messages, `problem` says why."""

    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    problem: str | None = None

    @property
    def request(self) -> str:
        """The user's latest words."""
        said = [each.text for each in self.messages if each.role == "user"]
        return said[-1] if said else self.messages[-1].text if self.messages else ""


class Conversations(Protocol):
    def prepare(self, items: Sequence[Item]) -> None:
        """Do the slow part of looking these up. The first are wanted soonest."""

    def of(self, item: Item) -> Conversation: ...


class Calls(Protocol):
    def calls_of(self, trace_id: str) -> list[RecordedCall]: ...


class Queries:
    """From the file that `replay` takes. A query's `target` is never shown."""

    def __init__(self, cases: Mapping[str, Case], tools: Sequence[Json]) -> None:
        self._cases, self._tools = cases, tools_in(tools)

    def prepare(self, items: Sequence[Item]) -> None:
        pass

    def of(self, item: Item) -> Conversation:
        for query_id, earlier in _readings(item.query_id or ""):
            if case := self._cases.get(query_id):
                steps = [Message("assistant", f"Has called, in this order: {earlier}")] if earlier else []
                return Conversation([*_messages_of_input(case.input), *steps], self._tools)
        return Conversation((), self._tools, "The file of queries does not have this query_id.")


class Recorded:
    """From traces. `tools` are shown beside the recorded ones, with no sign of which version had which.

    A trace that was missing is looked for again after `retry_seconds`, since a live recording lags.
    """

    def __init__(
        self,
        read: Callable[[Set[str]], Calls],
        tools: Sequence[Json] = (),
        retry_seconds: float = float("inf"),
    ) -> None:
        self._read, self._tools, self._retry_seconds = read, tools, retry_seconds
        self._sources: dict[str, Calls] = {}
        self._read_at = time.monotonic()

    def prepare(self, items: Sequence[Item]) -> None:
        soon = [each.trace_id for each in items[:_SOON] if each.trace_id]
        if time.monotonic() - self._read_at > self._retry_seconds:
            missing = {each for each in soon if each in self._sources and not self._calls(each)}
            self._sources = {each: calls for each, calls in self._sources.items() if each not in missing}
            self._read_at = time.monotonic()
        if not self._sources.keys() >= set(soon):
            wanted = {each.trace_id for each in items if each.trace_id} - self._sources.keys()
            self._sources |= dict.fromkeys(wanted, self._read(wanted))

    def of(self, item: Item) -> Conversation:
        call = _call_for(item, self._calls(item.trace_id or ""))
        if call is None or call.request is None:
            problem = f"It cannot be shown: {call.problem}." if call else _NOT_RECORDED
            return Conversation((), tools_in(self._tools), problem)
        tools = tools_in([*call.request.get("tools", ()), *self._tools])
        return Conversation(list(_messages(call.request["messages"])), tools)

    def _calls(self, trace_id: str) -> list[RecordedCall]:
        return self._sources[trace_id].calls_of(trace_id) if trace_id in self._sources else []


def tools_in(definitions: Iterable[Json]) -> list[Tool]:
    """By name. A tool that the versions describe differently has both descriptions."""
    by_name: dict[str, list[Json]] = {}
    for each in definitions:
        by_name.setdefault(str(each["function"]["name"]), []).append(each["function"])
    return [
        Tool(
            name,
            "\n\n".join(sorted({str(each["description"]) for each in forms if each.get("description")})),
            tuple(sorted({str(key) for each in forms for key in _properties(each.get("parameters"))})),
        )
        for name, forms in sorted(by_name.items(), key=lambda entry: (entry[0].casefold(), entry[0]))
    ]


def _properties(schema: Any) -> Iterable[Any]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else ()


def _call_for(item: Item, calls: list[RecordedCall]) -> RecordedCall | None:
    """The call that the item names. A query that was put to both versions names the step where they part."""
    name = item.query_id or item.event_id
    if named := next((call for call in calls if call.query_id == name), None):
        return named
    if item.query_id is None or any(item.query_id.startswith(f"{call.decision.trace_id}:") for call in calls):
        return None
    steps = [call for call in calls if item.selector in (None, call.decision.selector)]
    earlier = [target_name(call.decision.picks) for call in steps]
    for at in reversed(range(1, len(steps))):
        if item.query_id.endswith(_LATER_STEP + ", ".join(earlier[:at])):
            return steps[at]
    is_first = steps and set(steps[0].decision.picks) == set(item.picks[-1].names)
    return steps[0] if is_first else None


def _readings(name: str) -> Iterator[tuple[str, str]]:
    """Each way to take a name as a query's id and the steps before the disagreement."""
    yield name, ""
    parts = name.split(_LATER_STEP)
    for at in reversed(range(1, len(parts))):
        yield _LATER_STEP.join(parts[:at]), _LATER_STEP.join(parts[at:])


def _messages_of_input(given: Any) -> Iterable[Message]:
    chat = given.get("messages") if isinstance(given, dict) else given
    if chat and isinstance(chat, list) and all(isinstance(each, dict) and "role" in each for each in chat):
        return _messages(chat)
    return [Message("user", _text(given))]


def _messages(chat: Iterable[Json]) -> Iterator[Message]:
    for message in chat:
        lines = [_text(message.get("content")), *map(_call_text, message.get("tool_calls") or ())]
        yield Message(str(message["role"]), "\n".join(filter(None, lines)))


def _call_text(call: Any) -> str:
    match call:
        case {"function": {"name": name, "arguments": arguments}}:
            return f"Calls {name} with {_text(arguments)}"
    return f"Calls {_text(call)}"


def _text(content: Any) -> str:
    """An image is never loaded, since its address would tell its host who is looking."""
    match content:
        case None:
            return ""
        case str(text) | {"type": "text", "text": str(text)}:
            return text.encode(errors="replace").decode()
        case {"type": "image_url"}:
            return "(an image)"
        case [{"type": _}, *_]:
            return "\n".join(map(_text, content))
    return _text(json.dumps(content, ensure_ascii=False, indent=1))
