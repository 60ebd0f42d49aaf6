"""One scripted step in the wire format of each model API: a whole reply, or a list of streamed events."""

import json
from uuid import uuid4

ANSWER = "Here it is."


def _id(prefix):
    return f"{prefix}{uuid4().hex}"


def chat_completions(request, calls, cut):
    message = {"role": "assistant", "content": None if calls else ANSWER}
    if calls:
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
        message["tool_calls"] = [
            {"index": at, "id": _id("call_"), "type": "function", "function": function}
            for at, function in enumerate(functions)
        ]
    finish = "tool_calls" if calls else "length" if cut else "stop"
    reply = {"id": _id("chatcmpl-"), "created": 1, "model": request["model"]}
    reply["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not request.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return {**reply, "object": "chat.completion", "choices": choices}
    deltas = ({"delta": message, "finish_reason": None}, {"delta": {}, "finish_reason": finish})
    return [{**reply, "object": "chat.completion.chunk", "choices": [{"index": 0, **d}]} for d in deltas]


def responses(request, calls, cut):
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    items = [
        {"type": "function_call", "call_id": _id("call_"), "name": name, "arguments": json.dumps(given)}
        for name, given in calls
    ] or [{"type": "message", "role": "assistant", "content": [text]}]
    items = [{**item, "id": _id("item_"), "status": "completed"} for item in items]
    reply = {"id": _id("resp_"), "object": "response", "created_at": 1, "model": request["model"]}
    reply |= {"status": "incomplete" if cut else "completed", "output": items, "tool_choice": "auto"}
    reply |= {"tools": request.get("tools", []), "parallel_tool_calls": True}
    if not request.get("stream"):
        return reply
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return [
        {"type": "response.created", "response": reply},
        *done,
        {"type": "response.completed", "response": reply},
    ]


def messages(request, calls, cut):
    blocks = [
        {"type": "tool_use", "id": _id("toolu_"), "name": name, "input": given} for name, given in calls
    ]
    stop = {"stop_reason": "tool_use" if calls else "max_tokens" if cut else "end_turn"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    reply = {
        "id": _id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "usage": usage,
    }
    blocks = blocks or [{"type": "text", "text": ANSWER}]
    if not request.get("stream"):
        return {**reply, **stop, "content": blocks}
    events = [{"type": "message_start", "message": {**reply, "content": []}}]
    for at, block in enumerate(blocks):
        if calls:
            empty, delta = (
                {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": ANSWER}
        events += [
            {"type": "content_block_start", "index": at, "content_block": block | empty},
            {"type": "content_block_delta", "index": at, "delta": delta},
            {"type": "content_block_stop", "index": at},
        ]
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def generate_content(request, calls, cut):
    parts = [{"functionCall": {"name": name, "args": given}} for name, given in calls] or [{"text": ANSWER}]
    candidate = {
        "content": {"role": "model", "parts": parts},
        "finishReason": "MAX_TOKENS" if cut else "STOP",
    }
    return {"candidates": [candidate], "responseId": _id(""), "usageMetadata": {"totalTokenCount": 2}}


BY_PATH = {
    "/chat/completions": chat_completions,
    "/responses": responses,
    "/messages": messages,
    ":generateContent": generate_content,
    ":streamGenerateContent": lambda *step: [generate_content(*step)],
}
