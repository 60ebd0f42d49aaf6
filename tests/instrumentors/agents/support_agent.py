"""A pydantic-ai support agent with a billing sub-agent. Its model is a script, and a version is a flaw in it.

As a program it takes a sidecar's address and a number of rounds, in each of which every version serves a
customer. It prints a line for each run.
"""

import asyncio
import json
import sys
from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

RIGHT = {"support": ["find_order", "ask_billing"], "billing": ["refund"]}
VERSIONS = {
    "v1": {"support": ["find_order", "read_policy", "ask_billing"]},
    "no_needless_call": {},
    "wrong_second_call": {"support": ["find_order", "cancel_order"]},
    "early_stop": {"support": ["find_order"]},
    "loop": {"support": [*["find_order"] * 9, "ask_billing"]},
    "wrong_sub_agent": {"billing": ["send_invoice"]},
}


@dataclass
class Order:
    number: int
    done: list = field(default_factory=list)


def _tool(name):
    async def act(context: RunContext[Order], order: int) -> str:
        """Act on an order."""
        context.deps.done.append(name)
        return "ok"

    act.__name__ = act.__qualname__ = name
    return act


def _agent(name, version, tools, provider):
    async def reply(messages, _):
        wish, order = messages[0].parts[-1].content.split()
        calls = (RIGHT | VERSIONS[version])[name] if wish == "refund" else ["find_order"]
        taken = sum(isinstance(each, ModelResponse) for each in messages)
        if taken == len(calls):
            return ModelResponse([TextPart("All done!")])
        return ModelResponse([ToolCallPart(calls[taken], {"order": int(order)})])

    agent = Agent(FunctionModel(reply), name=name, tools=tools, deps_type=Order)
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    return agent


def build(version, provider=None):
    """A function from a customer's message to whether the task was done, and in how many calls."""
    billing = _agent("billing", version, [_tool("refund"), _tool("send_invoice")], provider)

    async def ask_billing(context: RunContext[Order], order: int) -> str:
        """Have billing refund an order."""
        return (await billing.run(f"refund {order}", deps=context.deps)).output

    tools = [*map(_tool, ("find_order", "read_policy", "cancel_order")), ask_billing]
    support = _agent("support", version, tools, provider)

    async def serve(message):
        order = Order(int(message.split()[1]))
        await support.run(message, deps=order)
        is_done = ("refund" in order.done) == message.startswith(
            "refund"
        ) and "cancel_order" not in order.done
        return {"done": is_done, "calls": len(order.done)}

    return serve


def __getattr__(version):
    """For `pickwatch replay --agent support_agent:VERSION`."""
    if version not in VERSIONS:
        raise AttributeError(version)
    return build(version)


async def main(address, rounds):
    versions = {}
    for version in VERSIONS:
        provider = TracerProvider(resource=Resource({"service.name": "shop", "service.version": version}))
        provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(f"http://{address}/v1/traces"), 100_000)
        )
        versions[version] = provider.get_tracer("app"), build(version, provider)
    for number in range(rounds):
        message = f"{'refund' if number % 2 else 'track'} {number}"
        for version, (tracer, serve) in versions.items():
            with tracer.start_as_current_span("turn") as span:
                result = await serve(message)
            trace_id = trace.format_trace_id(span.get_span_context().trace_id)
            print(json.dumps({"tag": version, "trace_id": trace_id, **result}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
