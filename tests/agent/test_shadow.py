"""`shadow` against llama.cpp's server, on calls that OpenAI's client made under stock OpenInference."""

import subprocess
from pathlib import Path

import pytest
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider

from pickwatch import SelectionSpanProcessor
from plan_agent.convert import convert
from support.agent import listening
from support.shadowing import lines, shadow, written

pytestmark = pytest.mark.peers
# SmolLM2's own template has no tools. This one shows the model, and llama.cpp, the form of a call.
TEMPLATE = """{% for tool in tools or [] %}<|im_start|>user
{{ tool.function.description }}<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "{{ tool.function.name }}", "arguments": {}}
</tool_call><|im_end|>
{% endfor %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": SCHEMA}}
    for name, text in {
        "weather": "Get the weather.",
        "email": "Write an email.",
        "time": "Get the time.",
    }.items()
]
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
LATER_STEP = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "Rain."},
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    convert(folder / "model.gguf")
    (folder / "template").write_text(TEMPLATE)
    flags = ["--model", folder / "model.gguf", "--chat-template-file", folder / "template", "--threads", 1]
    flags += ["--parallel", 1, "--ctx-size", 512, "--cache-ram", 0]
    with listening(["llama-server", *flags], "/health", stderr=subprocess.DEVNULL) as (address, _):
        yield f"{address}/v1"


def test_the_same_model_agrees_with_its_recording_and_failures_count_against_it(url, sidecar):
    provider, instrumentor, picked = TracerProvider(), OpenAIInstrumentor(), []
    provider.add_span_processor(SelectionSpanProcessor(sidecar.monitor, tag="v1", record="calls"))
    instrumentor.instrument(tracer_provider=provider)
    with OpenAI(base_url=url, api_key="none") as client:
        for text, history in [
            ("Get the weather now.", []),
            ("Write an email now.", []),
            ("Is it wet?", LATER_STEP),
        ]:
            reply = client.chat.completions.create(
                model="smollm2",
                messages=[{"role": "user", "content": text}, *history],
                tools=TOOLS,
                tool_choice="required",
                parallel_tool_calls=False,
                temperature=0,
                max_tokens=60,
            )
            picked.append(reply.choices[0].message.tool_calls[0].function.name)
    instrumentor.uninstrument()
    provider.shutdown()

    def tried(*flags):
        return shadow("--force", *flags, source="calls", endpoint=url)

    same = tried()
    assert (same.said["pairs"], same.said["disagreements"]) == (3, 0), same.stderr
    assert sorted(each["chosen"] for each in lines("v2/after.jsonl")) == sorted(picked)
    others = [each for each in TOOLS if each["function"]["name"] != picked[0]]
    assert tried("--tools", written("tools.json", others)).said["disagreements"] == picked.count(picked[0])
    assert (
        "3 failed, and count against ALLOW: the reply was cut short"
        in tried("--request", '{"max_tokens": 2}').stderr
    )
    Path("long.txt").write_text("Be brief. " * 400)
    assert "exceed_context_size_error" in tried("--system", "long.txt").stderr
