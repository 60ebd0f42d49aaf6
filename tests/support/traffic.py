"""Decisions, labels and spans to feed a monitor."""

import json
import time

from msgspec.structs import replace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import set_span_in_context

from pickwatch import Decision, Label

TOOLS = ("search", "refund", "weather")
ODD_NAMES = ('v1"} 1\npickwatch_ready{a="\\', "a\\nb", "{0} %s", "# EOF", "ε 😀\u2028", "a\r\tb")


def is_wrong(index, eps):
    """Spreads errors evenly, so that any stretch of a run has the rate asked for."""
    return int((index + 1) * eps + 1e-9) > int(index * eps + 1e-9)


def run(tag, n, eps, *, start=None, every=0.0, first=0, **fields):
    """Labelled decisions. The target is always "search", and a wrong pick is "refund"."""
    return [
        Decision(
            chosen="refund" if is_wrong(index, eps) else "search",
            pool_size=len(TOOLS),
            target="search",
            tag=tag,
            event_id=f"{tag}-{first + index}",
            ts=None if start is None else start + index * every,
            **fields,
        )
        for index in range(n)
    ]


def unlabelled(decisions):
    return [replace(decision, target=None) for decision in decisions]


def gold(decisions):
    return [Label(event_id=each.event_id, target=each.target, label_source="gold") for each in decisions]


def chat(*calls, tools=TOOLS, **more):
    """The attributes of a model call that was offered tools and called some."""
    parts = [{"type": "tool_call", "id": f"call-{name}", "name": name} for name in calls]
    reply = {"role": "assistant", "parts": parts or [{"type": "text", "content": "Done."}]}
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": name} for name in tools]),
        "gen_ai.output.messages": json.dumps([reply]),
        **more,
    }


def tool_run(name):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": f"call-{name}",
    }


def retrieval(*ids):
    documents = json.dumps([{"id": each, "score": 1 - at / 10} for at, each in enumerate(ids)])
    return {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}


class Agent:
    """Makes traces with the real SDK, and keeps the finished spans."""

    def __init__(self, version="v1", *processors, service="shop", clock=time.time):
        resource = Resource({"service.name": service, "service.version": version})
        self.provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._finished = InMemorySpanExporter()
        for processor in (SimpleSpanProcessor(self._finished), *processors):
            self.provider.add_span_processor(processor)
        self.tracer = self.provider.get_tracer("tests")
        self._clock = clock

    def trace(self, *steps, **on_agent):
        """An agent's span over one child for each set of attributes. Returns the spans, the agent's last."""
        self._finished.clear()
        start = int((self._clock() - 0.5) * 1e9)
        attributes = {"gen_ai.operation.name": "invoke_agent"}
        attributes |= {f"pickwatch.{name}": value for name, value in on_agent.items()}
        root = self.tracer.start_span("agent", attributes=attributes, start_time=start)
        for at, step in enumerate(steps, 1):
            begin = start + at * 1_000_000
            child = self.tracer.start_span(
                "step", set_span_in_context(root), attributes=step, start_time=begin
            )
            child.end(begin + 500_000)
        root.end(start + 400_000_000)
        return list(self._finished.get_finished_spans())


def beside(agent, model, attributes, library="other", later=0):
    """A span that is a trace by itself, around the same time as a model's span."""
    start = model.start_time + later
    span = agent.provider.get_tracer(library).start_span("chat", attributes=attributes, start_time=start)
    span.end(start + 400_000)
    return [span._readable_span()]


def otlp(spans):
    return encode_spans(spans).SerializeToString()


def trace_id(span):
    return f"{span.context.trace_id:032x}"


def span_id(span):
    return f"{span.context.span_id:016x}"


def summed_up(decisions):
    """Any line of a series may carry its list of tools, and its count of runs with no pick."""
    lines = [replace(each, tool_digests=None, pickless_runs=0, pickless_failures=()) for each in decisions]
    tools = {name for each in decisions for name in each.tool_digests or ()}
    return (
        sorted(lines, key=repr),
        tools,
        sum(each.pickless_runs + len(each.pickless_failures) for each in decisions),
    )
