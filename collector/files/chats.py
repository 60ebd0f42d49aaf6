"""Logs of chat messages, as OpenAI, Anthropic or Gemini has them. Each turn of the model becomes a span."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import groupby
from typing import Any

from pickwatch.collector.dialects import chat_log
from pickwatch.collector.dialects.common.messages import is_the_models, responses_in, role_of
from pickwatch.collector.dialects.values import fields_of, is_list, items_of, parsed
from pickwatch.collector.files.values import first, id_bytes, time_of
from pickwatch.collector.otlp.spans import Batch, SpanRecord
from pickwatch.collector.otlp.view import View

Fields = Mapping[str, Any]
_MESSAGES = ("messages", "contents", "conversation", "conversations")
_STATED = ("target", "tag", "selector", "query_id", "conversation_id")  # may stand beside the messages
_ROLES = ("user", "assistant", "system", "developer", "tool", "model", "human", "ai")
_SAID = ("content", "parts", "tool_calls", "kwargs")


def message_in(value: Any) -> Fields | None:
    """A line that is one message, bare or as the transcript of a coding agent wraps it."""
    fields = fields_of(value)
    message = fields_of(fields.get("message") or fields.get("payload")) or fields
    return (
        message if "role" in message or str(message.get("type")).endswith(("_call", "_call_output")) else None
    )


def chat_in(value: Any) -> Fields | None:
    """A whole conversation, or one request with its `response`, under the keys of a request."""
    if is_list(value):
        return {"messages": value} if _are_messages(value) else None
    fields = fields_of(value)
    request = {**fields, **fields_of(parsed(first(fields, "request.body", "request", "body")))}
    response = parsed(first(fields, "response.body", "response", "completion")) or fields
    messages = next((each for key in _MESSAGES if _are_messages(each := parsed(request.get(key)))), None)
    if messages is None and "model" in request and (given := request.get("input")):  # the Responses API
        messages = given if is_list(given) else [{"role": "user", "content": given}]
    is_answered = bool(responses_in(response)) and (
        response is not fields or "choices" in fields or "candidates" in fields
    )
    if messages is None and not is_answered:
        return None
    # Without its request, an answer cannot be told from one that closes a run, so it gets no tools.
    tools = parsed(request.get("tools")) if messages else None
    return {
        **request,
        "messages": messages or [],
        "tools": tools,
        "response": response if is_answered else None,
    }


class Chats:
    """The conversations of one file. A line that repeats an earlier one and goes on is the same trace."""

    def __init__(self) -> None:
        self._traces: dict[bytes, bytes] = {}  # by the digest of the messages that a line ended with
        self._count = 0

    def conversation(self, chat: Fields) -> Callable[[], Iterator[Batch]]:
        self._count += 1
        digest, continued = blake2b(digest_size=16), None
        for message in chat["messages"]:
            continued = self._traces.pop(digest.digest(), continued)
            digest.update(json.dumps(message, sort_keys=True).encode())
        own = blake2b(
            json.dumps([self._count, digest.hexdigest(), chat.get("response")]).encode(), digest_size=16
        )
        trace_id = self._traces[digest.digest()] = continued or own.digest()
        if not chat["messages"]:
            del self._traces[digest.digest()]
        thread, trace_id = trace_id[:4], id_bytes(chat.get("trace_id"), 16) or trace_id
        return lambda: iter([Batch(View({}), chat_log.SCOPE, _spans(trace_id, thread, chat))])


def _spans(trace_id: bytes, thread: bytes, chat: Fields) -> Iterator[SpanRecord]:
    """`thread` keeps apart the conversations that name one trace."""
    root = bytes(4) + thread
    time = time_of(first(chat, "ts", "timestamp", "created", "response.created"))
    stated = {f"pickwatch.{name}": chat[name] for name in _STATED if chat.get(name) is not None}
    yield SpanRecord(trace_id, root, b"", stated, "conversation", time, time)
    messages = chat["messages"]
    for at, response in [(len(messages), chat["response"])] if chat.get("response") else _turns(messages):
        attributes = {chat_log.REQUEST: {**chat, "messages": messages[:at]}, chat_log.RESPONSE: response}
        yield SpanRecord(
            trace_id, (at + 1).to_bytes(4) + thread, root, attributes, f"message {at + 1}", time, time
        )


def _turns(messages: Sequence[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Where each turn of the model begins. Its text and its calls may be separate messages."""
    for is_turn, group in groupby(enumerate(messages), lambda each: is_the_models(each[1])):
        if is_turn:
            places, said = zip(*group, strict=True)
            yield places[0], list(said)


def _are_messages(value: Any) -> bool:
    return any(role_of(each) in _ROLES and not each.keys().isdisjoint(_SAID) for each in items_of(value)[:3])
