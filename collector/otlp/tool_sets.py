"""Reads which tools a model was offered. That is slow and seldom changes, so few spans are read for it."""

from contextlib import suppress
from typing import Any, Final

from msgspec.structs import replace

from pickwatch.collector.dialects.openinference import TOOLS
from pickwatch.collector.dialects.values import fields_of, items_of, parsed, remembering
from pickwatch.collector.otlp.view import View
from pickwatch.events.model import MAX_NAME_LENGTH, UNTAGGED
from pickwatch.events.tools import digest, tool_digests
from pickwatch.monitor.times import MINUTE
from pickwatch.monitor.traces.facts import Named, Origin, SpanFact

_MOST_REMEMBERED: Final = 10_000
_MOST_TOOLS: Final = 2_000
# A list of definitions, or a request that holds one.
_WHOLE: Final = (
    *("gen_ai.tool.definitions", "ai.prompt.tools", "mlflow.chat.tools", "model_request_parameters"),
    *("llm.invocation_parameters", "gcp.vertex.agent.llm_request", "langfuse.observation.input"),
)
_HOLDERS: Final = ("config", "tools", "functions", "function_tools", "function_declarations")


class ToolSets:
    """Unless the tools make the tag, it reads one span a minute for each origin and size of pool."""

    def __init__(self, makes_tags: bool) -> None:
        self._makes_tags = makes_tags
        self._read: set[tuple[Origin, int | None, int]] = set()

    def note(self, span: View, facts: list[SpanFact]) -> None:
        fact = facts[0]
        if fact.role != "model":
            return
        if self._makes_tags and (tools := _offered(span)):
            tag = f"{fact.origin.tag or UNTAGGED}+{digest(tools)}"[-MAX_NAME_LENGTH:]
            for each in facts:
                each.origin = replace(each.origin, tag=tag)
        key = fact.origin, fact.pool_size, int(fact.start) // MINUTE
        # A closing answer becomes no decision, and so could not carry them.
        if key not in self._read and (fact.picks or not fact.after_tool):
            if len(self._read) >= _MOST_REMEMBERED:
                self._read.clear()
            self._read.add(key)
            fact.tool_digests = _offered(span)


def _offered(span: View) -> Named:
    for key in _WHOLE:
        if key in span.attributes and (tools := _digests_in(span.text(key) or span.value(key))):
            return tools
    if span.overflowed:  # a flattened list may have lost some of its tools
        return ()
    schemas = [span.text(TOOLS[at]) for at in range(TOOLS.count(span.attributes))]
    return _digests_in(f"[{','.join(schemas)}]") or _digests_in(_functions(span))


def _functions(span: View) -> list[dict[str, Any]]:
    """OpenLLMetry flattens each field."""
    found: list[dict[str, Any]] = []
    while name := span.text(f"{(prefix := f'llm.request.functions.{len(found)}')}.name"):
        schema = parsed(span.text(f"{prefix}.parameters"))
        found.append({"name": name, "description": span.text(f"{prefix}.description"), "parameters": schema})
    return found


@remembering
def _digests_in(value: Any) -> Named:
    with suppress(UnicodeEncodeError, OverflowError, TypeError, RecursionError):  # no provider takes those
        return tuple(sorted(tool_digests(_definitions(parsed(value))[:_MOST_TOOLS]).items()))
    return ()


def _definitions(value: Any) -> list[Any]:
    if not (fields := fields_of(value)):
        return [each for item in items_of(value) for each in _definitions(parsed(item))]
    inner = [each for key in _HOLDERS for each in _definitions(fields.get(key))]
    return inner or ([] if "role" in fields else [fields])
