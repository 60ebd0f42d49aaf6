"""Tool calls and tool results in chat messages, in the shapes that the conventions and providers use.

Only the structure is read. Text, arguments and results are never searched, so they cannot forge a call.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Final

from pickwatch.collector.dialects.values import fields_of, id_of, is_list, items_of, name_of, parsed, text_of
from pickwatch.monitor.traces.naming import HANDOFF_PREFIX

Turn = tuple[Any, bool]  # a role, and whether the turn holds a tool result

# Google ADK hands off through one tool, whose argument is the real choice.
TRANSFER_TOOL: Final = "transfer_to_agent"

_PROMPT_ROLES: Final = ("user", "human", "system", "developer")
_RESULT_ROLES: Final = ("tool", "function", "tool-response")
# OpenAI's hosted tools are offered as `web_search` and called as `web_search_call`.
_HOSTED_CALLS: Final = {
    f"{tool}_call": tool
    for tool in (
        *("web_search", "file_search", "tool_search", "code_interpreter", "image_generation"),
        *("computer", "local_shell", "shell", "apply_patch"),
    )
}
_CALL_TYPES: Final = {
    *("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"),
    *("server_tool_call", "server_tool_use", "mcp_call", "mcp_tool_use", *_HOSTED_CALLS),
}
_RESULT_TYPES: Final = {"tool_call_response", "tool_result", "tool-result", "tool"}
_CALL_KEYS: Final = ("toolUse", "function_call", "functionCall")
_RESULT_KEYS: Final = ("toolResult", "function_response", "functionResponse")
# An instrumentor that does not know a call writes it as Python prints it.
_PRINTED_CALLS: Final = ("ResponseFunctionToolCall(", "ChatCompletionMessageFunctionToolCall(")


class Call:
    def __init__(
        self, name: str | None, call_id: str | None = None, handoff: bool = False, arguments: Any = None
    ) -> None:
        self.name = name
        self.id = call_id
        self.handoff = handoff
        self.arguments = arguments  # unparsed, and read only for the name of a skill
        self.skill: str | None = None  # where the span names it outright


def call(name: Any, call_id: Any = None, arguments: Any = None) -> Call:
    tool = name_of(name)
    if tool is None or not tool.startswith(HANDOFF_PREFIX):
        return Call(_HOSTED_CALLS.get(name, tool) if tool else None, id_of(call_id), False, arguments)
    agent = name_of(fields_of(parsed(arguments)).get("agent_name")) if tool == TRANSFER_TOOL else None
    return Call(agent or tool, id_of(call_id), handoff=True)


def calls_in(message: Any) -> list[Call]:
    """The calls of one output message, or of one item of a response."""
    fields = _unwrapped(message)
    calls = calls_among(fields.get("parts") or fields.get("content"))
    if calls:
        return calls
    for key in ("tool_calls", "invalid_tool_calls", "toolCalls"):
        if key in fields:
            calls += [listed_call(fields_of(entry)) for entry in items_of(parsed(fields[key]))]
    if not calls and (raw := fields_of(fields.get("additional_kwargs"))):
        calls = calls_in({key: raw.get(key) for key in ("tool_calls", "function_call")})
    return calls or calls_among([fields])


def role_of(message: Any) -> str:
    fields = _unwrapped(message)
    return text_of(fields.get("role") or fields.get("type")).lower()


def is_the_models(message: Any) -> bool:
    role = role_of(message)
    return role in ("assistant", "model", "ai", "reasoning") or role in _CALL_TYPES


def _unwrapped(message: Any) -> Mapping[str, Any]:
    """LangChain serialises a message as the arguments of its constructor."""
    fields = fields_of(message)
    return fields_of(fields.get("kwargs")) if "lc" in fields else fields


def calls_among(parts: Any) -> list[Call]:
    calls = []
    for part in map(fields_of, items_of(parts)):
        kind = text_of(part.get("type"))
        if kind in _CALL_TYPES:
            calls.append(call(kind, part.get("id")) if kind in _HOSTED_CALLS else listed_call(part))
        elif not kind:
            calls += [listed_call(fields_of(part[key])) for key in _CALL_KEYS if part.get(key)]
        elif kind == "text" and text_of(part.get("content")).startswith(_PRINTED_CALLS):
            calls.append(Call(None))
    return calls


def listed_call(entry: Mapping[str, Any]) -> Call:
    named = entry if entry.get("name") else fields_of(entry.get("function") or entry.get("custom")) or entry
    return call(
        named.get("name") or named.get("toolName"),
        entry.get("call_id") or entry.get("id") or entry.get("toolCallId") or entry.get("toolUseId"),
        named.get("arguments") or named.get("args") or named.get("input"),
    )


def calls_across(messages: Iterable[Any]) -> list[Call]:
    return [each for message in messages for each in calls_in(message)]


def responses_in(payload: Any) -> list[list[Call]] | None:
    """The calls of each alternative in a provider's raw response, or None if it has no known shape."""
    if is_list(payload):
        is_items = payload and all("role" in item or "type" in item for item in map(fields_of, payload))
        if len(payload) == 1 and not fields_of(payload[0]).keys().isdisjoint(("choices", "generations")):
            return responses_in(payload[0])  # a whole response, which was taken for a message
        return _if_shown(payload) if is_items else None
    fields = fields_of(payload)
    if choices := items_of(fields.get("choices") or fields.get("candidates")):
        messages = [each.get("message") or each.get("content") for each in map(fields_of, choices)]
        return [calls_in(message) for message in messages] if all(map(_shows_something, messages)) else None
    if generations := items_of(fields.get("generations")):
        first = next(iter(items_of(generations[0])), None)
        return _if_shown([fields_of(first).get("message")])
    if "role" in fields or "type" in fields or fields.get("tool_calls") or "toolCalls" in fields:
        return _if_shown([fields])
    inner = fields.get("output") or fields.get("message")  # the Responses API, Bedrock and Ollama
    return responses_in(inner) if inner else None


def _if_shown(messages: Sequence[Any]) -> list[list[Call]] | None:
    calls = calls_across(messages)
    return [calls] if calls or any(map(_shows_something, messages)) else None


def _shows_something(message: Any) -> bool:
    """A message with nothing in it may hold a call in a place that we do not know."""
    fields = _unwrapped(message)
    return any(fields.get(key) for key in ("content", "parts", "text", "refusal", "audio")) or bool(
        calls_in(fields)
    )


def finish_reasons_in(payload: Any) -> list[Any]:
    """Those of a provider's raw response, wherever it keeps them."""
    fields = fields_of(payload)
    choices = [*items_of(fields.get("choices") or fields.get("candidates"))]
    choices += [
        fields_of(each).get("generation_info")
        for row in items_of(fields.get("generations"))
        for each in items_of(row)
    ]
    keys = ("finish_reason", "finishReason", "stop_reason", "stopReason", "status")
    return [each[key] for each in (*map(fields_of, choices), fields) for key in keys if key in each]


def answers_a_tool(turns_backwards: Iterator[Turn]) -> bool | None:
    """Whether a tool result came since the model last spoke. None if the input is hidden.

    Anthropic takes a result and text in one turn, which instrumentors split in two, so the last turn alone
    does not tell.
    """
    answer = None
    for role, holds_result in turns_backwards:
        if holds_result or role in _RESULT_ROLES:
            return True
        answer = False
        if role not in _PROMPT_ROLES:
            break
    return answer


def ends_in_tool_result(messages: Any) -> bool | None:
    return answers_a_tool(_visible_turns(messages))


def _visible_turns(messages: Any) -> Iterator[Turn]:
    for message in takewhile(bool, map(fields_of, reversed(items_of(messages)))):
        yield role_of(message), _holds_result(message)


def request_answers_a_tool(request: Any) -> bool | None:
    """The same for a provider's raw request, or its bare messages."""
    fields = fields_of(request)
    if isinstance(fields.get("input"), str):
        return False
    return ends_in_tool_result(messages_of(request))


def messages_of(request: Any) -> Sequence[Any]:
    fields = fields_of(request)
    messages = items_of(fields.get("messages") or fields.get("input") or fields.get("contents") or request)
    return messages[0] if len(messages) == 1 and is_list(messages[0]) else messages  # LangChain sends a batch


def has_tool_result(parts: Any) -> bool:
    return any(
        text_of(part.get("type")) in _RESULT_TYPES or any(part.get(key) for key in _RESULT_KEYS)
        for part in map(fields_of, items_of(parts))
    )


def _holds_result(message: Mapping[str, Any]) -> bool:
    is_item = text_of(message.get("type")).endswith("_call_output")
    return is_item or has_tool_result(message.get("parts") or message.get("content"))
