"""What real libraries exported, against the picks that their scripted model made."""

from random import Random

import pytest
from captures import recorded

from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.monitor.traces.naming import key_of
from support.traffic import summed_up

pytestmark = pytest.mark.parametrize("name", recorded.NAMES)
CALLS = {"tool", "handoff"}


def readings(name):
    traces, logs = recorded.traces(name).SerializeToString(), recorded.logs(name).SerializeToString()
    reader = SpanReader(scores=True)
    return [reader.read_traces(traces), reader.read_logs(logs)]


def fits(wanted, pick, decision):
    sizes = {wanted["pool_size"]}
    if wanted["pool_size"] is None or "optional" in wanted:
        sizes = {None, wanted["true_pool_size"]}
    if wanted.get("pool_size_loose"):
        sizes |= {wanted["true_pool_size"] - 1, wanted["true_pool_size"]}
    return (
        (wanted["kind"] == decision.kind or {wanted["kind"], decision.kind} == CALLS)
        and (wanted["chosen"] == pick or (wanted["chosen"] == "*" and pick is not None))
        and wanted["forced"] in (None, decision.forced)
        and decision.pool_size in sizes
        and decision.span_id in wanted["span_ids"]
    )


def test_each_pick_comes_out_once_and_nothing_else(name):
    expected, read = recorded.expected(name), readings(name)
    assert [reading.refusals for reading in read] == [[], []]
    decisions = decisions_in(read)
    assert len(decisions) <= expected["most_decisions"]
    left = [(pick, decision) for decision in decisions for pick in decision.picks or [None]]
    for wanted in sorted(expected["picks"], key=lambda pick: "optional" in pick):
        match = next((each for each in left if fits(wanted, *each)), None)
        if match is not None:
            left.remove(match)
        else:
            assert "optional" in wanted, f"{wanted} is not among {left}"
    assert left == []


def test_json_and_the_sdk_give_the_same_facts_as_protobuf(name):
    traces, logs = recorded.traces(name), recorded.logs(name)
    from_traces, from_logs = readings(name)
    reader = SpanReader(scores=True)
    assert reader.read_traces(recorded.as_json(traces), json=True) == from_traces
    assert reader.read_logs(recorded.as_json(logs), json=True) == from_logs
    from_sdk = SdkReader().read(recorded.as_sdk_spans(traces))
    assert facts_by_key(from_sdk) == facts_by_key(from_traces)


def facts_by_key(reading):
    return {trace.trace_id: (trace.parents, {key_of(f): f for f in trace.spans}) for trace in reading.traces}


def test_order_and_repeats_change_nothing(name):
    whole = readings(name)
    requests = recorded.one_span_each(recorded.traces(name))
    reader = SpanReader(scores=True)
    parts = [reader.read_traces(request.SerializeToString()) for request in requests] + whole[1:]
    parts *= 2
    Random(name).shuffle(parts)
    assert summed_up(decisions_in(parts)) == summed_up(decisions_in(whole))
