"""A small agent for the demo: a router over a library of skills, traced with the stock OpenTelemetry SDK."""

import json
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

Library = Mapping[str, NDArray[np.float64]]  # each skill's routing key, a unit vector

_DIMENSIONS = 24
_QUERY_NOISE = 0.26
_SKILLS = [
    f"{verb}_{noun}"
    for noun in ("order", "invoice", "ticket", "booking")
    for verb in ("get", "create", "update", "cancel")
]


def libraries(seed: int) -> dict[str, Library]:
    """Three versions. Both later ones gain two skills and leave the old ones as they were."""
    rng = np.random.default_rng(seed)
    keys = np.linalg.qr(rng.normal(size=(_DIMENSIONS, _DIMENSIONS))).Q
    first = dict(zip(_SKILLS, keys, strict=False))
    spare = keys[len(_SKILLS) :]
    # Keys that were merely unrelated would still win some queries, and could rightly be blocked for it.
    away = -keys[: len(_SKILLS)].mean(axis=0) * 8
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
        needed = int(self._rng.integers(len(_SKILLS)))
        query = self._keys[needed] + self._rng.normal(scale=_QUERY_NOISE, size=_DIMENSIONS)
        chosen = self._names[int((self._keys @ query).argmax())]
        reply = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "call-1", "name": chosen}]}]
        run = {"gen_ai.operation.name": "invoke_agent", "pickwatch.target": self._names[needed]}
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.tool.definitions": self._definitions,
            "gen_ai.output.messages": json.dumps(reply),
        }
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": chosen,
            "gen_ai.tool.call.id": "call-1",
        }
        with self._tracer.start_as_current_span("invoke_agent", attributes=run):
            self._tracer.start_span("chat", attributes=chat).end()
            self._tracer.start_span(f"execute_tool {chosen}", attributes=tool).end()


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / float(np.linalg.norm(vector))
