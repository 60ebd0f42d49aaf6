"""Messages are joined only where sharing a time of receipt changes nothing."""

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.kafka.joining import ENOUGH_TRACES, Arrival, joined
from pickwatch.monitor.kafka.messages import Work
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.routing import (
    add_batch,
)
from support.rig import START, Rig
from support.traffic import chat, otlp, tool_run, trace_id

SERIES = ("shop/tool", "v1")


def trace(start=START - 60, **stated):
    return Rig(now=start).agent().trace(chat("search") | stated, tool_run("search"))


def work(spans=(), **more):
    batch, inputs = Batch(Rig().reader.read_traces(otlp(spans)), **more), StageInputs()
    add_batch(inputs, batch, batch.receipt(), START, 0)
    return Work(inputs)


def arrivals(*works, every=0.1):
    return [Arrival(at, START + at * every, each) for at, each in enumerate(works)]


def places(given, epochs=None):
    return [each.at for each in joined(given, epochs or {})]


def test_spans_are_joined_and_a_trace_keeps_all_of_its_parts():
    split, whole = trace(), trace()
    (only,) = joined(arrivals(work(split[:1]), work(whole), work(split[1:])), {})
    parts = {
        key.hex(): [len(each.parents) for each in update.facts]
        for key, update in only.work.inputs.traces.items()
    }
    assert (only.received, parts) == (START, {trace_id(split[0]): [1, 2], trace_id(whole[0]): [3]})


@pytest.mark.parametrize(
    "other",
    [
        work(trace(), labels=[Label(trace_id="ab" * 16, wrong=True, label_source="gold")]),
        work(trace(), labels=[Label(event_id="e", wrong=True, label_source="gold")]),
        work(trace(), decisions=[Decision("search", event_id="e", trace_id="ab" * 16)]),
        replace(work(), resets={SERIES: START - 5}),
    ],
)
def test_all_else_keeps_its_own_time_and_its_place(other):
    assert places(arrivals(work(trace()), work(trace()), other, work(trace()), work(trace()))) == [0, 2, 3]


@pytest.mark.parametrize("spans", [trace(START + 0.55), trace(**{"pickwatch.ts": START + 0.05})])
def test_a_span_is_never_received_before_its_own_date(spans):
    assert places(arrivals(work(trace()), work(spans))) == [0, 1]


def test_a_message_stays_in_its_second():
    assert places(arrivals(*(work(trace()) for _ in range(5)), every=0.4)) == [0, 3]


def test_what_follows_a_reset_is_not_dated_before_it():
    assert places(arrivals(*(work(trace()) for _ in range(4))), {SERIES: START + 0.15}) == [0, 1, 2]


def test_a_step_stops_growing_once_it_has_enough():
    works = (work(trace()) for _ in range(ENOUGH_TRACES + 2))
    assert places(arrivals(*works, every=0.001)) == [0, ENOUGH_TRACES]
