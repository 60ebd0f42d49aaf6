"""What the agent tells its log and the sidecar."""

import json
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from plan_agent.graph import Agent
from plan_agent.models import Scripted
from plan_agent.settings import Settings
from plan_agent.telemetry import instrument
from support.agent import plan_agent
from support.servers import eventually

pytestmark = pytest.mark.peers
REPLIES = {"Add 1 and 2.": ["add"], "Mix 1 and 2.": ["add", "multiply", "weekday", "square_root", "nonsense"]}


def test_a_conflict_is_a_json_line_and_a_span_event(caplog):
    settings, exporter = Settings(max_replans=0), InMemorySpanExporter()
    instrument(settings)
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    outcome = Agent(Scripted(REPLIES), settings).run("Mix 1 and 2.")

    [line] = map(json.loads, caplog.messages)
    [(span, event)] = [(span, event) for span in exporter.get_finished_spans() for event in span.events]
    lo, hi = line["credible_interval"]
    assert lo < line["confidence"] == outcome.attempts[0]["confidence"] < hi
    assert line["signals"] == {"agreement": 0, "answerability": 0.8, "dispersion": 1}
    assert line["effective_sample_size"] == pytest.approx(13)
    assert int(line["trace_id"], 16) == span.context.trace_id
    assert event.attributes["credible_interval"] == (lo, hi)
    assert event.attributes["signals.answerability"] == 0.8


def test_the_sidecar_sees_a_pick_and_an_abstention_in_the_spans_alone(sidecar):
    Path("script.json").write_text(json.dumps(REPLIES))
    settings = {"script": "script.json", "otlp": f"http://{sidecar.http}", "max_replans": 0}
    assert plan_agent("ask", "Add 1 and 2.", **settings).returncode == 0
    declined = plan_agent("ask", "Mix 1 and 2.", **settings)
    assert declined.returncode == 3
    label = {"trace_id": json.loads(declined.stderr)["trace_id"], "target": "add", "label_source": "gold"}
    sidecar.post_lines("/v1/labels", [label])

    eventually(lambda: sidecar.series().get("v1", {}).get("labelled"))
    series = sidecar.series()["v1"]
    assert (series["selector"], series["selections"], series["wrong"]) == ("plan-agent-SIMULATED/tool", 2, 1)
