"""Rebuilds a model's request from what each convention wrote about it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from pickwatch.collector.content import chat
from pickwatch.collector.content.chat import NotRebuiltError, chat_messages, chat_tools
from pickwatch.collector.dialects import adk, chat_log, langfuse, langsmith, mlflow, openinference, vercel
from pickwatch.collector.dialects.values import (
    REDACTED,
    fields_of,
    is_cut_json,
    is_list,
    items_of,
    parsed,
    remembering,
    text_of,
)
from pickwatch.events.calls import Json

MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
DEFINITIONS = "gen_ai.tool.definitions"
INSTRUCTIONS = "gen_ai.system_instructions"
# What can change a pick. The rest, such as `user`, `store` and `stream`, is not sent on.
_PARAMETERS = (
    *("model", "temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "parallel_tool_calls", "response_format"),
    *("logit_bias", "verbosity"),
)
_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name", "langfuse.observation.model.name")
_QUERY_KEYS = ("gen_ai.retrieval.query.text", "input.value", "langfuse.observation.input")


class Content(Struct):
    """All that a span, its events and its log records say. `messages` are those that came one by one."""

    attributes: dict[str, Any] = field(default_factory=dict)
    messages: list[Json] = field(default_factory=list)
    scope: str = ""
    overflowed: bool = False


class Rebuilt(Struct):
    """`problem` says why there is no request, or why it has no tools."""

    request: Json | None = None
    problem: str | None = None


def model_request(content: Content) -> Rebuilt:
    try:
        given = _provider_request(content)
        if given.get("previous_response_id") or given.get("conversation"):
            raise NotRebuiltError(chat.PARTIAL_HISTORY)
        messages = chat_messages(items_of(given.get("messages")), given.get("system"))
    except NotRebuiltError as error:
        return Rebuilt(problem=str(error))
    request = {"messages": messages, **_parameters(given, content.attributes)}
    try:
        # As text, so that the calls which have the same tools share one list.
        listed = given.get("tools") or given.get("functions")
        tools = _tools(listed if isinstance(listed, str) else json.dumps(listed, default=str))
    except NotRebuiltError as error:
        return Rebuilt(request, str(error))
    return Rebuilt(request | {"tools": tools}) if tools else Rebuilt(request, chat.TOOLS_HIDDEN)


def query_request(content: Content) -> Rebuilt:
    """The query of a retriever or a router, as the only message."""
    if (query := query_in(content.attributes)) is None:
        return Rebuilt(problem=chat.HIDDEN)
    return Rebuilt({"messages": [{"role": "user", "content": query}]}, chat.TOOLS_HIDDEN)


def query_in(attributes: Mapping[str, Any]) -> str | None:
    query = next(filter(None, (text_of(attributes.get(key)) for key in _QUERY_KEYS)), REDACTED)
    # LlamaIndex and Haystack write the arguments of the call, as JSON.
    arguments = fields_of(parsed(query))
    arguments = fields_of(arguments.get("query_bundle")) or arguments
    query = text_of(arguments.get("query_str") or arguments.get("query")) or query
    return None if query == REDACTED else query


@remembering
def _tools(definitions: Any) -> list[Json]:
    return chat_tools(items_of(parsed(definitions)))


def _provider_request(content: Content) -> Json:
    """`messages`, `system`, `tools` and the parameters, each still in the shape that it was recorded in."""
    attributes = content.attributes
    if content.scope == chat_log.SCOPE:
        # In a log, `conversation` is a name for the messages, not a history that the provider keeps.
        return _raw(attributes.get(chat_log.REQUEST)) | {"conversation": None}
    if mlflow.INPUT in attributes:
        return _payload(attributes[mlflow.INPUT], attributes.get("mlflow.chat.tools"), attributes)
    if content.scope == langsmith.SCOPE and langsmith.INPUT in attributes:
        return _payload(
            attributes[langsmith.INPUT], attributes.get(DEFINITIONS) or attributes.get("tools"), attributes
        )
    if openinference.KIND in attributes:
        return _openinference(content)
    if vercel.OPERATION in attributes:
        choice = parsed(attributes.get("ai.prompt.toolChoice"))
        messages = _whole(attributes.get("ai.prompt.messages"))
        return _genai(content) | {
            "messages": messages,
            "tools": attributes.get("ai.prompt.tools"),
            "tool_choice": choice,
        }
    if adk.REQUEST in attributes:
        return _raw(_whole(attributes[adk.REQUEST]))
    given = _genai(content)
    return _langfuse(attributes) if langfuse.TYPE in attributes and not given["messages"] else given


def _openinference(content: Content) -> Json:
    attributes = content.attributes
    parameters = dict(fields_of(parsed(attributes.get("llm.invocation_parameters"))))
    value = None if attributes.get("input.mime_type") == "text/plain" else attributes.get("input.value")
    raw = _raw(parsed(value))
    if content.overflowed and is_list(parsed(value)) and "instructions" in (reply := _response(attributes)):
        # The OpenAI Agents SDK's input is the bare items, and the response repeats the rest of the request.
        raw = _raw({**reply, "input": parsed(value)})
    tools = raw.get("tools") or parameters.get("tools")
    if not (tools or content.overflowed):
        tools = [
            fields_of(each.get("tool")).get("json_schema") for each in _numbered(attributes, "llm.tools")
        ]
    # A framework's raw input may be only its own arguments, without the system prompt that it adds.
    if raw.get("messages") and ("model" in raw or not _numbered(attributes, "llm.input_messages")):
        return parameters | raw | {"tools": tools}
    # LangChain's instrumentor writes the input, the messages and the parameters in that order.
    is_whole = content.scope.endswith(".langchain") and value and parameters
    if content.overflowed and not is_whole:
        raise NotRebuiltError(chat.CUT)
    if is_cut_json(value) and any(
        key.startswith("llm.input_messages.") and len(text_of(each)) == len(text_of(value))
        for key, each in attributes.items()
    ):
        raise NotRebuiltError(chat.CUT)
    messages = [
        _flat_message(fields_of(each.get("message"))) for each in _numbered(attributes, "llm.input_messages")
    ]
    return parameters | {"messages": messages, "system": None, "tools": tools}


def _response(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    is_json = attributes.get("output.mime_type") == "application/json"
    return fields_of(parsed(attributes.get("output.value"))) if is_json else {}


def _flat_message(message: Mapping[str, Any]) -> Json:
    parts = [fields_of(each.get("message_content")) for each in _in_order(message.get("contents"))]
    calls = [each.get("tool_call") for each in _in_order(message.get("tool_calls"))]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    role = "tool" if "tool_call_id" in message else message.get("role")
    return {**message, "role": role, "content": parts or message.get("content"), "tool_calls": calls}


def _genai(content: Content) -> Json:
    attributes = content.attributes
    messages = _whole(attributes.get("gen_ai.input.messages")) or content.messages
    if not messages and content.overflowed:
        raise NotRebuiltError(chat.CUT)
    if text_of(attributes.get("gen_ai.conversation.id")).startswith("resp_"):  # the provider has the rest
        raise NotRebuiltError(chat.PARTIAL_HISTORY)
    prompts = _numbered(attributes, "gen_ai.prompt")
    functions = None if content.overflowed else _numbered(attributes, "llm.request.functions")
    instructions = attributes.get(INSTRUCTIONS)
    has_system = any(fields_of(each).get("role") == "system" for each in items_of(messages))
    return {name: attributes.get(f"gen_ai.request.{name}") for name in _PARAMETERS} | {
        "messages": messages
        or [{**each, "tool_calls": _in_order(each.get("tool_calls"))} for each in prompts],
        "system": None if has_system else _whole(instructions) if _is_parts(instructions) else instructions,
        "tools": attributes.get(DEFINITIONS) or functions,
    }


def _is_parts(instructions: Any) -> bool:
    return text_of(instructions).startswith("[{")


def _langfuse(attributes: Mapping[str, Any]) -> Json:
    given = _whole(attributes.get("langfuse.observation.input"))
    parameters = dict(fields_of(parsed(attributes.get("langfuse.observation.model.parameters"))))
    if not is_list(given):
        return parameters | _raw(given)
    entries = list(map(fields_of, given))
    tools = [each["content"] for each in entries if langfuse.is_definition(each)]
    return parameters | {
        "messages": [each for each in entries if not langfuse.is_definition(each)],
        "tools": tools,
    }


def _payload(request: Any, tools: Any, attributes: Mapping[str, Any]) -> Json:
    """The arguments of a provider's client, or of a LangChain model, which takes a batch of conversations."""
    given = _whole(request)
    fields = {**fields_of(parsed(attributes.get("invocation_params"))), **fields_of(given)}
    messages = given if is_list(given) else fields.get("messages")
    if len(batch := items_of(messages)) == 1 and is_list(batch[0]):
        messages = batch[0]
    return _raw(fields | {"messages": messages, "tools": fields.get("tools") or tools})


def _raw(body: Any) -> Json:
    """A request to OpenAI, Anthropic, Bedrock or Gemini. It has no `messages` if it is none of them."""
    fields = {**fields_of(body), **fields_of(fields_of(body).get("config"))}
    messages = fields.get("messages") or fields.get("contents") or fields.get("input")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    is_known = all("role" in each or "type" in each for each in map(fields_of, items_of(messages)))
    system = fields.get("system") or fields.get("instructions") or fields.get("system_instruction")
    system = system or fields.get("systemInstruction")
    system = fields_of(system).get("parts") or system
    return fields | {"messages": messages if is_known else None, "system": system}


def _parameters(given: Mapping[str, Any], attributes: Mapping[str, Any]) -> Json:
    kept = {name: given[name] for name in _PARAMETERS if given.get(name) not in (None, [], "")}
    if model := kept.get("model") or next(filter(None, map(attributes.get, _MODEL_KEYS)), None):
        kept["model"] = model
    if limit := given.get("max_output_tokens"):
        kept["max_completion_tokens"] = limit
    choice = given.get("tool_choice")
    if (fields_of(choice).get("type") or choice) in ("required", "any"):
        kept["tool_choice"] = "required"
    elif name := fields_of(fields_of(choice).get("function") or choice).get("name"):
        # A forced tool that loads skills still leaves a choice.
        kept["tool_choice"] = {"type": "function", "function": {"name": name}}
    elif fields_of(choice).get("type") == "allowed_tools":
        kept["tool_choice"] = choice
    if fields_of(choice).get("disable_parallel_tool_use"):
        kept["parallel_tool_calls"] = False
    return kept


def _whole(value: Any) -> Any:
    if is_cut_json(value):
        raise NotRebuiltError(chat.CUT)
    return parsed(value)


def _numbered(attributes: Mapping[str, Any], prefix: str) -> Sequence[Mapping[str, Any]]:
    """The list that was flattened into keys such as `prefix.0.message.role`."""
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, leaf = key.removeprefix(f"{prefix}.").split(".")
            node = tree
            for step in path:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node[leaf] = value
    return _in_order(tree)


def _in_order(numbered: Any) -> Sequence[Mapping[str, Any]]:
    """An entry that was lost comes out empty, and is then refused as hidden."""
    entries = fields_of(numbered)
    return [fields_of(entries.get(str(at))) for at in range(sum(map(str.isdigit, entries)))]
