"""At the same clock, the same input gives the same snapshot in any order, split or repetition."""

import random

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label
from pickwatch.monitor.batch import Batch
from support.rig import DAY, HOUR, START, Rig
from support.traffic import TOOLS, Agent, chat, otlp, retrieval, span_id, tool_run, trace_id


def traffic(rng):
    """Spans, events and labels that use every way of naming a decision, with conflicts among them."""
    items = []
    for at in range(40):
        when, tag = START - rng.choice([5, HOUR, 3 * HOUR, 2 * DAY]) * rng.random(), rng.choice(["v1", "v2"])
        first, second = rng.choices(TOOLS, k=2)
        steps = rng.choice(
            [
                [],
                [chat(first), tool_run(first)],
                [retrieval("a", "b"), chat(first), tool_run(first), chat(second), tool_run(second)],
                [{"pickwatch.chosen": first, "pickwatch.event_id": f"e{at % 30}"}],
            ]
        )
        stated = rng.choice(
            [{}, {"target": second}, {"conversation_id": f"c{at % 3}"}, {"query_id": f"q{at % 5}"}]
        )
        spans = Agent(tag, clock=lambda when=when: when).trace(*steps, **stated)
        event = Decision(chosen=first, tag=tag, event_id=f"e{at % 30}", ts=when, selector="shop/tool")
        more = rng.choice(
            [{}, {"target": second}, {"trace_id": trace_id(spans[0])}, {"query_id": f"q{at % 5}"}]
        )
        items += [*spans, replace(event, **more)]
        for _ in range(3):
            span = rng.choice(spans)
            address = rng.choice(
                [
                    {"trace_id": trace_id(span)},
                    {"trace_id": trace_id(span), "span_id": span_id(span)},
                    {"event_id": f"{trace_id(span)}:{span_id(span)}"},
                    {"event_id": f"e{at}"},
                    {"event_id": f"e{at}", "tag": tag},
                ]
            )
            says = rng.choice(
                [{"target": second}, {"wrong": True}, {"judge_wrong": 0.3}, {"forced_ok": False}]
            )
            source, ts = rng.choice(["gold", "gold", "feedback"]), rng.choice([None, when + rng.random()])
            items.append(Label(**address, **says, label_source=source, ts=ts))
    return items


def fed(items, size, rng=None, gathers=False):
    rig = Rig(paired="shop/tool", gathers=gathers)
    for at in range(0, len(items), size):
        part = items[at : at + size]
        decisions, labels = ([each for each in part if isinstance(each, kind)] for kind in (Decision, Label))
        spans = [each for each in part if not isinstance(each, Decision | Label)]
        rig.engine.ingest([Batch(rig.reader.read_traces(otlp(spans)), decisions, labels)], rig.now)
        if rng and rng.random() < 0.05:
            rig.snapshot()  # what was cached along the way must not show at the end
    views = []
    for wait in (0, 2 * HOUR, 9 * DAY):
        rig.wait(wait)
        views.append(replace(rig.snapshot(), received={}))
    return views


@pytest.mark.parametrize("seed", range(12))
def test_order_splitting_and_repeats_do_not_matter(seed):
    rng = random.Random(seed)
    random.seed(seed)  # the SDK draws its ids from here
    items = traffic(rng)
    expected = fed(items, len(items))
    assert sum(each.counted for each in expected[1].series) > 10
    for size in (1, 7):
        shuffled = items + rng.sample(items, len(items) // 3)
        rng.shuffle(shuffled)
        assert fed(shuffled, size, rng, gathers=seed % 2) == expected
