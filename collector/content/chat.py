"""Messages and tools of any provider or convention, in the shape of OpenAI's chat completions.

What has no equivalent there is refused, since a request that lacks a part is a different question.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pickwatch.collector.dialects.common.messages import role_of
from pickwatch.collector.dialects.values import REDACTED, fields_of, is_list, items_of, parsed, text_of
from pickwatch.events.calls import Json
from pickwatch.events.tools import SCHEMA_KEYS

HIDDEN = "the input was not recorded"
CUT = "a limit on attributes cut the request short"
PARTIAL_HISTORY = "the request holds only a part of the conversation"
UNSUPPORTED = "the request has a part that chat completions lack, such as a file or a hosted tool's result"
TOOLS_HIDDEN = "the tool definitions were not recorded (give them with --tools)"
TOOLS_UNSUPPORTED = "a tool is not a function, so only its provider can offer it (give a list with --tools)"

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "user",  # smolagents writes both as text
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")  # only the model that wrote them can take them
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool_result", "tool-result", "function_call_output")
# Bedrock and Gemini give a part no type, and wrap it in one of these keys.
_WRAPPERS = {
    **dict.fromkeys(("toolUse", "function_call", "functionCall"), "tool_call"),
    **dict.fromkeys(("toolResult", "function_response", "functionResponse"), "tool_result"),
}
_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")


class NotRebuiltError(Exception):
    """Its text is one of the fixed reasons above, and never quotes content."""


def chat_messages(messages: Iterable[Any], system: Any = None) -> list[Json]:
    given = [{"role": "system", "content": system}] if system else []
    chat: list[Json] = []
    for message in (each for entry in (*given, *messages) for each in _converted(fields_of(entry))):
        # The Responses API has an item for each parallel call, and the results must follow them all.
        if "tool_calls" in message and not message["content"] and chat and chat[-1]["role"] == "assistant":
            chat[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
        else:
            chat.append(message)
    if len(chat) == len(given):
        raise NotRebuiltError(HIDDEN)
    _link_results(chat)
    return chat


def chat_tools(definitions: Iterable[Any]) -> list[Json]:
    entries = [fields_of(parsed(each)) for each in definitions]
    return [
        _tool(tool)
        for entry in entries
        for tool in items_of(_first(entry, "function_declarations", "functionDeclarations")) or [entry]
    ]


def _tool(definition: Any) -> Json:
    fields = fields_of(definition)
    function = fields_of(fields.get("function")) or fields
    schema = parsed(_first(function, *SCHEMA_KEYS))
    if fields.get("type") not in (None, "function") and "input_schema" not in fields:
        raise NotRebuiltError(TOOLS_UNSUPPORTED)
    if not text_of(function.get("name")) or (
        schema is None and function is fields and "description" not in fields
    ):
        raise NotRebuiltError(TOOLS_HIDDEN)
    kept = {key: function.get(key) for key in ("name", "description", "strict")} | {"parameters": schema}
    return {"type": "function", "function": {key: value for key, value in kept.items() if value is not None}}


def _converted(message: Mapping[str, Any]) -> Iterator[Json]:
    role = _ROLES.get(role_of(message))
    if "lc" in message:  # LangChain serialises a message as the arguments of its constructor
        message = fields_of(message.get("kwargs"))
    if is_item := role is None and "role" not in message and "type" in message:  # of the Responses API
        role = "assistant"
    if role is None:
        raise NotRebuiltError(UNSUPPORTED if message.get("role") else HIDDEN)
    parts = [message] if is_item else _parts(_first(message, "parts", "content"))
    results = [part for part in parts if part["type"] in _RESULTS]
    if role == "tool" and not results:
        yield _result(message)
        return
    yield from map(_result, results)
    calls = items_of(message.get("tool_calls")) or [part for part in parts if part["type"] in _CALLS]
    calls = calls or [each for each in [message.get("function_call")] if each]
    content = _content([part for part in parts if part["type"] not in (*_CALLS, *_RESULTS, *_THOUGHTS)])
    name = {"name": message["name"]} if message.get("name") and not is_item else {}
    if calls:
        yield {"role": "assistant", "content": content or None, "tool_calls": list(map(_call, calls)), **name}
    elif content or (not parts and message.get("content") == ""):
        yield {"role": role, "content": content, **name}
    elif not parts and role != "assistant":
        raise NotRebuiltError(HIDDEN)


def _parts(content: Any) -> list[Mapping[str, Any]]:
    return [_typed(part) for part in (content if is_list(content) else [content] if content else [])]


def _typed(part: Any) -> Mapping[str, Any]:
    fields = fields_of(part) or {"text": part}
    if fields.get("type"):
        return fields
    for key, kind in _WRAPPERS.items():
        if fields.get(key):
            return {**fields_of(fields[key]), "type": kind}
    return {**fields, "type": "reasoning" if fields.get("thought") else "text" if "text" in fields else None}


def _content(parts: list[Mapping[str, Any]]) -> str | list[Json]:
    if all(part["type"] in _TEXTS for part in parts):
        return "\n".join(filter(None, map(_text, parts)))
    return [
        {"type": "text", "text": _text(part)} if part["type"] in _TEXTS else _image(part) for part in parts
    ]


def _text(part: Mapping[str, Any]) -> str:
    text = _first(part, "text", "content", "refusal")
    if text is None or text == REDACTED:
        raise NotRebuiltError(HIDDEN)
    return _as_text(text)


def _image(part: Mapping[str, Any]) -> Json:
    source = _first(part, "image_url", "source", "image")
    fields = fields_of(fields_of(source).get("image") or source) or {"url": source}
    url = fields.get("url") or (
        fields.get("data") and f"data:{fields.get('media_type')};base64,{fields['data']}"
    )
    if "image" not in text_of(part["type"]) or not text_of(url).startswith(("http", "data:")):
        raise NotRebuiltError(UNSUPPORTED)
    detail = {"detail": fields["detail"]} if "detail" in fields else {}
    return {"type": "image_url", "image_url": {"url": url, **detail}}


def _call(entry: Any) -> Json:
    fields = fields_of(entry)
    function = fields_of(fields.get("function")) or fields
    name, arguments = _first(function, "name", "toolName"), _first(function, "arguments", "args", "input")
    if not name or REDACTED in (name, arguments):
        raise NotRebuiltError(HIDDEN)
    named = {"name": name, "arguments": _as_text(arguments or {})}
    return {"id": _first(fields, *_IDS), "type": "function", "function": named}


def _result(fields: Mapping[str, Any]) -> Json:
    value = _first(fields, "response", "result", "output", "content", "parts")
    if fields_of(value).keys() == {"type", "value"}:  # Vercel's wrapper
        value = value["value"]
    parts = [_typed(each) for each in items_of(value) if fields_of(each)]
    if any(part["type"] in ("image", "image_url", "input_image", "document") for part in parts):
        raise NotRebuiltError(UNSUPPORTED)
    if parts and all(part["type"] in _TEXTS for part in parts):
        value = _content(parts)
    if value == REDACTED:
        raise NotRebuiltError(HIDDEN)
    return {"role": "tool", "tool_call_id": _first(fields, *_IDS), "content": _as_text(value)}


def _link_results(chat: list[Json]) -> None:
    """Each call needs its result, by id. Where a library kept no ids, or unlike ones, they go by order."""
    waiting: list[str] = []
    for at, message in enumerate(chat):
        if (message["role"] == "tool") != bool(waiting):
            raise NotRebuiltError(PARTIAL_HISTORY)
        if waiting:
            if message["tool_call_id"] not in waiting:
                message["tool_call_id"] = waiting[0]
            waiting.remove(message["tool_call_id"])
        for number, call in enumerate(message.get("tool_calls", ())):
            call["id"] = call["id"] or f"call_{at}_{number}"
            waiting.append(call["id"])
    if waiting:
        raise NotRebuiltError(PARTIAL_HISTORY)


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)
