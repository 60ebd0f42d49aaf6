"""The obvious fixes to a candidate's tools, and the candidate that each gives."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.workbench.shadow.changes import Changes, name_of, recorded_tools

Kind = Literal["leave_out", "put_back", "restore", "describe", "defer"]
# What a fix gives up. One that keeps the tool is preferred unless it helps much less.
PRICES: dict[Kind, float] = {"describe": 0.5, "restore": 0.75, "put_back": 1, "leave_out": 1, "defer": 1}


class Fix(Struct, frozen=True, omit_defaults=True):
    """`definition` takes the place of `tool`. Only a deferral has a `margin`, and it has no tool."""

    kind: Kind
    tool: str = ""
    definition: Json | None = None
    margin: float = 0.0

    def __str__(self) -> str:
        return {
            "leave_out": f"leave out {self.tool!r}",
            "put_back": f"put {self.tool!r} back",
            "restore": f"restore the description of {self.tool!r}",
            "describe": f"describe {self.tool!r} anew",
            "defer": f"defer below a margin of {self.margin:.3g}",
        }[self.kind]


class Library:
    """The candidate's tools. Where the recorded lists differ and are only added to, just the added ones."""

    def __init__(self, changes: Changes, calls: Sequence[RecordedCall]) -> None:
        lists = [call.request.get("tools") for call in calls if call.request]
        distinct = Counter(map(json.dumps, lists))
        if changes.tools is None and len(distinct) == 1 and lists[0]:
            changes = replace(changes, tools=lists[0])
        self.is_whole = changes.tools is not None
        self.tools = {name_of(tool): tool for tool in (*(changes.tools or ()), *changes.added_tools)}
        self._changes = changes
        self.recorded = _commonest(calls, changes.renamed)
        known = {name for call in calls for name in changes.renamed_picks(call)}
        self.new = [name for name in self.tools if name not in self.recorded and name not in known]

    def with_fixes(self, fixes: Sequence[Fix]) -> list[Json]:
        tools: dict[str, Json | None] = {**self.tools, **{fix.tool: fix.definition for fix in fixes}}
        return list(filter(None, tools.values()))

    def changes(self, fixes: Sequence[Fix]) -> Changes:
        tools = self.with_fixes(fixes)
        if self.is_whole:
            return replace(self._changes, tools=tools, added_tools=())
        return replace(self._changes, added_tools=tools)

    def fixes_of(self, name: str, descriptions: Sequence[str]) -> Iterator[Fix]:
        tool, old = self.tools.get(name), self.recorded.get(name)
        if tool is None:
            if old and self.is_whole:
                yield Fix("put_back", name, old)
            return
        for text in descriptions:
            yield Fix("describe", name, _with(tool, description=text))
        if old and description_of(old) != description_of(tool):
            yield Fix("restore", name, _with(tool, description=description_of(old)))
        if name in self.new:
            yield Fix("leave_out", name)


def description_of(tool: Json) -> str:
    return str(tool["function"].get("description") or "")


def min_margin(fixes: Sequence[Fix]) -> float:
    return max((fix.margin for fix in fixes), default=0.0)


def _with(tool: Json, **fields: str) -> Json:
    return tool | {"function": tool["function"] | fields}


def _commonest(calls: Sequence[RecordedCall], renamed: Mapping[str, str]) -> dict[str, Json]:
    """Each recorded tool under its new name, with the description that it most often had."""
    counts, tools = defaultdict[str, Counter[str]](Counter), dict[tuple[str, str], Json]()
    for call in calls:
        for name, tool in recorded_tools(call).items():
            counts[name][text := description_of(tool)] += 1
            tools[name, text] = tool
    return {
        renamed.get(name, name): _with(tools[name, texts.most_common(1)[0][0]], name=renamed.get(name, name))
        for name, texts in counts.items()
    }
