"""pydantic-ai makes up a conversation for each run of an agent, and one trace is still one run."""

import pytest
from opentelemetry.trace import set_span_in_context

from pickwatch import Monitor, SelectionSpanProcessor
from support.traffic import Agent, chat, trace_id


@pytest.mark.parametrize(("is_nested", "runs"), [(True, 1), (False, 2)])
def test_a_label_on_the_trace_counts_once_across_its_agents(is_nested, runs):
    with Monitor(label_wait=0) as monitor:
        tracer = Agent("v1", processor := SelectionSpanProcessor(monitor)).tracer
        spans = [tracer.start_span("turn")]
        for name in ("support", "billing"):
            own = {"gen_ai.conversation.id": f"made up for {name}"}
            above = set_span_in_context(spans[-1 if is_nested else 0])
            spans.append(
                tracer.start_span(name, above, attributes={"gen_ai.operation.name": "invoke_agent", **own})
            )
            tracer.start_span("chat", set_span_in_context(spans[-1]), attributes=chat("search", **own)).end()
        for span in reversed(spans):
            span.end()
        processor.shutdown()
        monitor.label(trace_id=trace_id(spans[0]), routed_ok=True)
        monitor.label(trace_id=trace_id(spans[0]), wrong=True, label_source="feedback")
        lines = list(monitor.export())
        assert not monitor.snapshot().labels["ambiguous"]
        assert monitor.verdict("v1").feedback_wrong == 1
    decisions = [each for each in lines if hasattr(each, "chosen")]
    assert len({each.conversation_id for each in decisions}) == runs
    assert sum(bool(each.routed_ok) for each in decisions) == 1
