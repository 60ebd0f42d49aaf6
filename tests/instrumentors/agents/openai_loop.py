"""A hand-written loop on the OpenAI client, under whichever instrumentors INSTRUMENTORS names."""

import os

from harness import TOOLS, play
from openai import OpenAI

if "openinference" in os.environ["INSTRUMENTORS"]:
    from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference

    OpenInference().instrument()
if "genai" in os.environ["INSTRUMENTORS"]:
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as GenAI

    GenAI().instrument()

PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}}
OFFER = [
    {"type": "function", "function": {"name": tool.__name__, "parameters": PARAMETERS}} for tool in TOOLS
]
client = OpenAI()


def ask(script):
    messages = [{"role": "user", "content": script}]
    while True:
        reply = client.chat.completions.create(model="scripted", messages=messages, tools=OFFER).choices[0]
        if not reply.message.tool_calls:
            return
        messages.append(reply.message.model_dump(exclude_none=True))
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": "Done."} for c in reply.message.tool_calls
        ]


play(ask)
