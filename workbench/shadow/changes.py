"""How the candidate's request differs from the recorded one."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.events.errors import BadInputError

_INSTRUCTING = ("system", "developer")
_NOT_SETTABLE = ("messages", "tools", "stream", "n")


@dataclass(frozen=True)
class Changes:
    """`fields` are laid over the request, where None removes one. A function may do without tools."""

    tools: Sequence[Json] | None = None
    added_tools: Sequence[Json] = ()
    system: str | None = None
    fields: Json = field(default_factory=dict)
    needs_tools: bool = True
    renamed: Mapping[str, str] = field(default_factory=dict)

    def applied_to(self, call: RecordedCall) -> Json | None:
        """None if the call was not rebuilt far enough."""
        if call.request is None:
            return None
        request = dict(call.request)
        if (tools := self.tools or request.get("tools")) is not None:
            request["tools"] = [*tools, *self.added_tools]
            _check_names(request["tools"] if self.tools or self.added_tools else ())
        elif self.needs_tools or self.added_tools:
            return None
        if self.renamed:
            request["messages"] = list(map(self._with_new_names, request["messages"]))
        if self.system is not None:
            rest = dropwhile(lambda message: message["role"] in _INSTRUCTING, request["messages"])
            request["messages"] = [{"role": "system", "content": self.system}, *rest]
        return {key: value for key, value in (request | self.fields).items() if value is not None}

    def renamed_picks(self, call: RecordedCall) -> set[str]:
        return {self.renamed.get(name, name) for name in call.decision.picks}

    def alters(self, name: str, call: RecordedCall) -> bool:
        """Whether the candidate may lack this tool of a recorded call, or define it otherwise."""
        return self.tools is not None and recorded_tools(call).get(name) not in self.tools

    def removed_picks(self, call: RecordedCall, *, may_be_skills: bool) -> set[str]:
        """The recorded picks whose tool the candidate is not offered."""
        if self.tools is None:
            return set()
        had = recorded_tools(call) or (() if may_be_skills else call.decision.picks)
        return set(call.decision.picks).intersection(had) - self._names

    def notes_on(self, calls: Sequence[RecordedCall]) -> Iterator[str]:
        """Says when one replacement stands in for several originals, which may be several agents'."""
        requests = [call.request for call in calls if call.request]
        if self.tools is not None:
            lists = {tuple(map(name_of, each["tools"])) for each in requests if "tools" in each}
            if len(lists) > 1:
                yield f"--tools replaces {len(lists):,} different recorded lists of tools."
        if self.system is not None:
            firsts = [each["messages"][0] for each in requests]
            if len(prompts := {str(each["content"]) for each in firsts if each["role"] in _INSTRUCTING}) > 1:
                yield f"--system replaces {len(prompts):,} different recorded system prompts."

    @cached_property
    def _names(self) -> set[str]:
        return set(map(name_of, [*(self.tools or ()), *self.added_tools]))

    def _with_new_names(self, message: Json) -> Json:
        """The candidate would have made the earlier calls by their new names."""
        calls = [
            {**call, "function": {**call["function"], "name": self.renamed.get(name, name)}}
            for call in message.get("tool_calls", ())
            for name in [name_of(call)]
        ]
        return message | {"tool_calls": calls} if calls else message


def recorded_tools(call: RecordedCall) -> dict[str, Json]:
    return {name_of(tool): tool for tool in (call.request or {}).get("tools", ())}


def read_changes(
    model: str | None,
    tools: Path | None,
    added_tools: Sequence[Path],
    system: Path | None,
    request: str | None,
    *,
    needs_tools: bool,
    renamed: Mapping[str, str] | None = None,
) -> Changes:
    fields = json_in(request or "{}", "--request")
    if not isinstance(fields, dict) or not fields.keys().isdisjoint(_NOT_SETTABLE):
        raise BadInputError(f"--request must be a JSON object, and cannot set {', '.join(_NOT_SETTABLE)}")
    return Changes(
        read_tools(tools) if tools else None,
        [tool for path in added_tools for tool in read_tools(path)],
        read_text(system) if system else None,
        fields | ({"model": model} if model else {}),
        needs_tools,
        renamed or {},
    )


def read_tools(path: Path) -> list[Json]:
    """A list in OpenAI's format, or an MCP server's reply to `tools/list`."""
    listing = json_in(read_text(path), str(path))
    if isinstance(listing, dict):
        listing = listing.get("result", listing)
    if isinstance(listing, dict):
        if listing.get("nextCursor"):
            raise BadInputError(
                f"{path} is one page of a longer list: join the pages, and remove `nextCursor`"
            )
        listing = listing.get("tools")
    if not (isinstance(listing, list) and listing):
        raise BadInputError(f"{path} must hold a list of tools, or an MCP server's reply to tools/list")
    return [_tool(entry, f"{path}, tool {number}") for number, entry in enumerate(listing, 1)]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from None


def json_in(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadInputError(f"{place} is not JSON: {error}") from None


def name_of(tool: Json) -> str:
    return str(tool["function"]["name"])


def _tool(entry: Any, place: str) -> Json:
    match entry:
        case {"function": {"name": str()}}:
            return {"type": "function", **entry}
        case {"name": str(name), "inputSchema": dict(schema)}:
            described = {"description": entry["description"]} if entry.get("description") else {}
            return {"type": "function", "function": {"name": name, **described, "parameters": schema}}
    raise BadInputError(
        f"{place} needs `function.name`, as for OpenAI, or `name` and `inputSchema`, as for MCP"
    )


def _check_names(tools: Sequence[Json]) -> None:
    for name, count in Counter(map(name_of, tools)).items():
        if count > 1:
            raise BadInputError(
                f"the candidate would have {count} tools named {name!r}: rename or remove one"
            )
