"""The hooks inside the real OpenAI and Anthropic clients, against a scripted model on loopback."""

import json
import threading
from http.server import ThreadingHTTPServer

import pytest

from pickwatch import Case, pinned_tools, run_probes, tool_choice
from support.answering import Answering

pytestmark = pytest.mark.peers
NAMES = [f"tool_{at}" for at in range(8)]
SCHEMA = {"type": "object", "properties": {}}
MESSAGES = [{"role": "user", "content": "Hello"}]


class Model(Answering):
    """Calls the tool that it is made to, and otherwise the first on offer."""

    def do_POST(self):  # noqa: N802
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        choice = request["tool_choice"]
        tool = request["tools"][0] if choice in ("auto", {"type": "auto"}) else choice
        call = {"name": tool.get("function", tool)["name"], "arguments": "{}"}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]}
        reply = {
            "/chat/completions": {
                "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]
            },
            "/responses": {"output": [{"type": "function_call", "call_id": "1", **call}]},
            "/v1/messages": {"content": [{"type": "tool_use", "id": "1", "name": call["name"], "input": {}}]},
        }[self.path]
        self.answer(200, {"Content-Type": "application/json"}, json.dumps(reply).encode())


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests = []
        server.settings = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def chat(settings, is_async):
    import openai
    from openai.types.chat import ChatCompletionNamedToolChoiceParam

    create = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**settings).chat.completions.create
    return (
        lambda **request: create(model="m", messages=MESSAGES, **request),
        [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES],
        lambda reply: reply.choices[0].message.tool_calls[0].function.name,
        ChatCompletionNamedToolChoiceParam,
    )


def responses(settings, is_async):
    import openai
    from openai.types.responses import ToolChoiceFunctionParam

    create = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**settings).responses.create
    return (
        lambda **request: create(model="m", input="Hello", **request),
        [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES],
        lambda reply: reply.output[0].name,
        ToolChoiceFunctionParam,
    )


def messages(settings, is_async):
    import anthropic
    from anthropic.types import ToolChoiceToolParam

    create = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**settings).messages.create
    return (
        lambda **request: create(model="m", max_tokens=9, messages=MESSAGES, **request),
        [{"name": name, "input_schema": SCHEMA} for name in NAMES],
        lambda reply: reply.content[0].name,
        ToolChoiceToolParam,
    )


APIS = {"openai": chat, "openai-responses": responses, "anthropic": messages}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("provider", APIS)
def test_each_hook_makes_the_model_call_the_target(model, provider, is_async):
    from pydantic import TypeAdapter

    create, tools, called, declared_type = APIS[provider](model.settings, is_async)
    automatic = tool_choice(provider)

    def agent(hook):
        if hook == "tool_choice":
            return create(tools=tools, tool_choice=tool_choice(provider))
        return create(tools=pinned_tools(tools), tool_choice=automatic)

    cases = [Case(name + hook, hook, name) for name in NAMES for hook in ("tool_choice", "pinned_tools")]
    results = run_probes(cases, agent, lambda reply, case: called(reply) == case.target, workers=4)
    assert [(each.forced_ok, each.error) for each in results] == [(True, None)] * len(cases)
    # The clients send any dictionary, so the shape is held to the type that each one declares.
    forced = [each["tool_choice"] for each in model.requests if each["tool_choice"] != automatic]
    assert len(forced) == len(NAMES)
    assert TypeAdapter(list[declared_type]).validate_python(forced, strict=True) == forced
