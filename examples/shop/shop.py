"""The support agent of the tutorial. It picks tools by their descriptions, and needs no model.

Run it to answer 3,000 invented requests, and send their spans to an OTLP endpoint.
"""

import json
import random
import re
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HERE = Path(__file__).parent
REQUESTS = 3_000
ITEMS = "chair", "desk", "lamp", "shelf", "sofa", "table", "mirror", "rug"


def route(request: dict) -> str:
    """Stands in for a model: the tool whose name and description best match the request's words."""
    asked = words(request["messages"][-1]["content"])

    def match(tool: dict) -> float:
        described = words(f"{tool['name']} {tool['description']}")
        return len(asked & described) / len(described) ** 0.5

    return max((tool["function"] for tool in request["tools"]), key=match)["name"]


def words(text: str) -> set[str]:
    return set(re.findall("[a-z]{4,}", text.lower()))


def answer(text: str, tools: list[dict]) -> None:
    """Picks a tool, and writes the span that an instrumentation library writes for a model call."""
    name = route({"messages": [{"role": "user", "content": text}], "tools": tools})
    asked = [{"role": "user", "parts": [{"type": "text", "content": text}]}]
    reply = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "call-1", "name": name}]}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.tool.definitions": json.dumps(tools),
        "gen_ai.output.messages": json.dumps(reply),
    }
    trace.get_tracer("shop").start_span("chat", attributes=attributes).end()


def main() -> None:
    random.seed(0)  # which also fixes the trace ids, so that every reader sees the same figures
    provider = TracerProvider(resource=Resource({"service.name": "shop", "service.version": "v1"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=REQUESTS))
    trace.set_tracer_provider(provider)
    tools = json.loads((HERE / "tools.json").read_text())
    requests = (HERE / "requests.txt").read_text().splitlines()
    for _ in range(REQUESTS):
        answer(
            random.choice(requests).format(n=random.randrange(10_000, 100_000), item=random.choice(ITEMS)),
            tools,
        )
    provider.shutdown()
    print(f"Answered {REQUESTS:,} requests.")


if __name__ == "__main__":
    main()
