"""A small agent for the demo: a router over a library of skills, traced with the stock OpenTelemetry SDK."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from pickwatch.events.calls import Json
from pickwatch.workbench.simulation import support_desk
from pickwatch.workbench.simulation.support_desk import SKILLS

Library = Mapping[str, NDArray[np.float64]]  # each skill's routing key, a unit vector

_DIMENSIONS = 24
_QUERY_NOISE = 0.26


@cache
def libraries(seed: int) -> dict[str, Library]:
    """Three versions. Both later ones gain two skills and leave the old ones as they were."""
    rng = np.random.default_rng(seed)
    keys = np.linalg.qr(rng.normal(size=(_DIMENSIONS, _DIMENSIONS))).Q
    first = dict(zip(SKILLS, keys, strict=False))
    spare = keys[len(SKILLS) :]
    # Keys that were merely unrelated would still win some queries, and could rightly be blocked for it.
    away = -keys[: len(SKILLS)].mean(axis=0) * 8
    distinct = {"track_parcel": _unit(spare[0] + away), "reset_password": _unit(spare[1] + away)}
    lookalikes = {
        "lookup_order": _unit(first["get_order"] + 0.2 * spare[0]),
        "void_invoice": _unit(first["cancel_invoice"] + 0.2 * spare[1]),
    }
    return {"v1": first, "v2-distinct": first | distinct, "v3-lookalikes": first | lookalikes}


class Agent:
    """Answers queries that need one of the first version's skills, with the skill whose key is nearest."""

    def __init__(self, version: str, library: Library, endpoint: str, seed: int) -> None:
        self._names, self._keys = list(library), np.array(list(library.values()))
        self._definitions = json.dumps([{"type": "function", "name": name} for name in library])
        self._rng = np.random.default_rng([seed, *version.encode()])
        resource = Resource({"service.name": "support-agent", "service.version": version})
        self.provider = TracerProvider(ALWAYS_ON, resource)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
        self._tracer = self.provider.get_tracer("demo")

    def answer(self, queries: int) -> None:
        for _ in range(queries):
            self._answer_one()
        self.provider.force_flush()

    def _answer_one(self) -> None:
        needed = int(self._rng.integers(len(SKILLS)))
        query = self._keys[needed] + self._rng.normal(scale=_QUERY_NOISE, size=_DIMENSIONS)
        chosen = self._names[int((self._keys @ query).argmax())]
        self._trace(
            chosen, {"pickwatch.target": self._names[needed]}, {"gen_ai.tool.definitions": self._definitions}
        )

    def _trace(self, chosen: str, run: dict[str, str], chat: dict[str, str]) -> None:
        reply = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "call-1", "name": chosen}]}]
        run |= {"gen_ai.operation.name": "invoke_agent"}
        chat |= {"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps(reply)}
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": chosen,
            "gen_ai.tool.call.id": "call-1",
        }
        with self._tracer.start_as_current_span("invoke_agent", attributes=run):
            self._tracer.start_span("chat", attributes=chat).end()
            self._tracer.start_span(f"execute_tool {chosen}", attributes=tool).end()


class TalkingAgent(Agent):
    """Its spans have the conversation, as a real agent's do, and no target."""

    def _answer_one(self) -> None:
        text = support_desk.request_for(SKILLS[self._rng.integers(len(SKILLS))], self._rng)
        said = (("system", support_desk.SYSTEM_PROMPT), ("user", text))
        messages = [{"role": role, "parts": [{"type": "text", "content": each}]} for role, each in said]
        tools = tools_named(self._names)
        chat = {"gen_ai.input.messages": json.dumps(messages), "gen_ai.tool.definitions": json.dumps(tools)}
        self._trace(route({"messages": [{"role": "user", "content": text}], "tools": tools}), {}, chat)


def tools_named(names: Iterable[str]) -> list[Json]:
    functions = ({"name": name, "description": support_desk.DESCRIPTIONS[name]} for name in names)
    return [{"type": "function", "function": each | {"parameters": {"type": "object"}}} for each in functions]


def route(request: Json) -> str:
    """Stands in for a model. A text always gets the same embedding, near the key of the skill it needs."""
    keys, text = libraries(0)["v3-lookalikes"], request["messages"][-1]["content"]
    noise = np.random.default_rng(crc32(text.encode())).normal(scale=_QUERY_NOISE, size=_DIMENSIONS)
    query = keys[support_desk.skill_needed(text)] + noise
    names: list[str] = [tool["function"]["name"] for tool in request["tools"]]
    return max(names, key=lambda name: float(keys[name] @ query))


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / float(np.linalg.norm(vector))
