"""One model response that two instrumentors put in two traces."""

import pytest

from pickwatch.monitor.traces.buffer import decisions_in
from support.rig import Rig
from support.traffic import beside, chat, otlp, tool_run

RESPONSE = {"gen_ai.response.id": "chatcmpl-1"}


@pytest.mark.parametrize("order", [[(0, 1)], [(0,), (1,)], [(1,), (0,)], [(1,), (0,), (1,), (0,)]])
@pytest.mark.parametrize("own", [chat("search"), {"gen_ai.operation.name": "chat"}], ids=["shown", "hidden"])
def test_it_counts_once_and_keeps_its_label(order, own):
    rig = Rig()
    agent = rig.agent()
    spans = agent.trace(own | RESPONSE, tool_run("search"), target="refund")
    traces = spans, beside(agent, spans[0], chat("search") | RESPONSE)
    requests = [[span for at in request for span in traces[at]] for request in order]
    for request in requests:
        rig.spans(request)
    status = rig.status("v1")
    assert (status.selections, status.wrong, status.unmatched) == (1, 1, 0)
    reader = Rig().reader
    assert [each.target for each in decisions_in(reader.read_traces(otlp(r)) for r in requests)] == ["refund"]


@pytest.mark.parametrize("unlike", [{"library": "tests"}, {"later": 10**9}])
def test_a_server_that_reuses_its_ids_loses_no_decision(unlike):
    rig = Rig()
    agent = rig.agent()
    spans = agent.trace(chat("search") | RESPONSE)
    rig.spans(spans + beside(agent, spans[0], chat("search") | RESPONSE, **unlike))
    assert rig.status("v1").selections == 2
