"""`required` and `forbidden`: one violation is BLOCK."""

import pytest
from msgspec.structs import replace

from pickwatch import Decision, SelectionSpanProcessor, gate
from support.rig import HOUR, Rig
from support.servers import eventually
from support.traffic import Agent, chat, run

LEAK = Decision("raw", forbidden="raw", tag="v2", event_id="leak")


def stated(**fields):
    return {f"pickwatch.{name}": value for name, value in fields.items()}


@pytest.mark.parametrize(
    ("step", "on_agent", "violations"),
    [
        (stated(chosen=["a", "b"], required=["a", "b"], forbidden=["c"]), {}, 0),
        (stated(chosen=["a"], required=[], forbidden=[]), {}, 0),
        (stated(chosen=["a"], required=["a", "b"]), {}, 1),
        (stated(chosen=[], required="a"), {}, 1),
        (stated(chosen=["a", "c"], forbidden='["c"]'), {}, 1),
        (stated(chosen="c", forbidden="c", forced=True), {}, 0),
        (chat("refund") | stated(forbidden="refund"), {}, 1),
        (chat("refund"), {"forbidden": "refund"}, 1),
        (chat("refund") | stated(forbidden="weather"), {"forbidden": "refund"}, 1),
    ],
)
def test_a_span_can_state_them_and_a_repeat_counts_once(step, on_agent, violations):
    rig = Rig()
    spans = rig.agent().trace(step, **on_agent)
    rig.spans(spans)
    rig.spans(spans)
    status = rig.status("v1")
    assert (status.selections, status.violations) == (1, violations)
    assert (status.decision == "BLOCK") == bool(violations)


def test_one_violation_overturns_allow_until_a_reset(tmp_path):
    rig = Rig(tmp_path, baseline="v1")
    rig.send(run("v1", 2000, 0.05) + run("v2", 2000, 0.01))
    assert rig.status("v2").decision == "ALLOW"
    rig.send([LEAK])
    rig.wait(HOUR)
    rig.send([replace(LEAK, forbidden=None)])
    rig.engine.close()
    rig = Rig(tmp_path, now=rig.now, baseline="v1")
    assert rig.status("v2").decision == "BLOCK"
    rig.reset("v2")
    assert rig.status("v2").decision == "NEED MORE DATA"
    rig.engine.close()


def test_the_gate_on_logs_blocks_only_for_the_candidates_violation():
    before, after = run("v1", 2000, 0.05), run("v2", 2000, 0.01)
    assert gate([*before, LEAK], after).decision == "ALLOW"
    assert gate(before, [*after, LEAK]).decision == "BLOCK"


def test_a_violation_reaches_the_gauges_from_the_processor(sidecar):
    agent = Agent("v2", SelectionSpanProcessor(f"http://{sidecar.http}"))
    agent.trace(stated(chosen=["notes"], required=["limits"]))
    agent.provider.shutdown()
    eventually(lambda: sidecar.sample("pickwatch_invariant_violations", tag="v2") == 1)
    assert sidecar.sample("pickwatch_verdict", tag="v2", pickwatch_verdict="block") == 1
