"""What a read model keeps between looks never shows: it says what one that has just been loaded says."""

import random

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label
from pickwatch.monitor.verdicts.read_model import ReadModel
from support.rig import DAY, HOUR, MINUTE, Rig
from support.traffic import TOOLS, chat, gold, run, trace_id, unlabelled

RULES = {"label_wait": 20, "stale_after": 45, "max_eps": 0.6, "paired": "probes"}


def afresh(rig):
    fresh = ReadModel(rig.engine.read_model.rules, rig.engine)
    fresh.load(
        [counters.saved(*series) for series, counters in rig.engine.read_model.counts(rig.now)], position=0
    )
    return fresh


def look(rig):
    kept, fresh = rig.snapshot(), afresh(rig).snapshot(rig.now)
    assert (kept.series, kept.labels) == (fresh.series, fresh.labels)
    return kept.series


def some_input(rig, rng, sent):
    tag, selector = rng.choice(["v1", "v2", "v3"]), rng.choice(["shop/tool", "shop/tool", "probes"])
    kind = rng.choices(["decisions", "labels", "spans", "promote", "reset"], [10, 10, 4, 1, 0.5])[0]
    if kind == "decisions":
        more = rng.choice([{}, {}, {"target": "search"}, {"forced": True}, {"judge_wrong": 0.8}])
        decisions = [
            Decision(
                rng.choices([*TOOLS, None], [9, 1, 1, 1])[0],
                selector=selector,
                tag=tag,
                event_id=f"e{len(sent) + at}",
                query_id=f"q{rng.randrange(30)}" if selector == "probes" else None,
                ts=rig.now - rng.choice([5, 30, 3 * HOUR]) * rng.random(),
                **more,
            )
            for at in range(rng.randint(1, 20))
        ]
        rig.send(decisions)
        sent += decisions
    elif kind == "labels":
        says = rng.choice(
            [{"target": "search"}] * 3 + [{"wrong": True}, {"judge_wrong": 0.2}, {"forced_ok": True}]
        )
        named = rng.sample(sent[-60:], min(len(sent), 15))
        rig.label(*(Label(event_id=each.event_id, label_source="gold", **says) for each in named))
    elif kind == "spans":  # with no root, a trace that shows no decision is unmatched only later
        spans = rig.agent(tag).trace(chat(tools=()))
        rig.spans(spans[: rng.choice([1, 2])])
        rig.label(Label(trace_id=trace_id(spans[0]), target="search", label_source="gold"))
    elif any(status.tag == tag for status in rig.snapshot().series):
        getattr(rig, kind)(tag)


@pytest.mark.parametrize("seed", range(6))
def test_through_any_input_and_any_pause(seed):
    rng, rig, sent, moved_by_time = random.Random(seed), Rig(**RULES), [], 0
    for _ in range(40):
        for _ in range(rng.randint(1, 3)):
            some_input(rig, rng, sent)
        before = look(rig)
        for _ in range(rng.choice([0, 1, 5])):
            rig.now += rng.choices([0.4, 1, 4, 11, -3, HOUR], [4, 8, 8, 4, 1, 0.3])[0]
            before, earlier = look(rig), before
            moved_by_time += before != earlier
    assert moved_by_time > 5


def test_the_label_of_a_pair_counts_in_eps_once_the_wait_for_the_decision_before_it_is_over():
    rig = Rig(baseline="v1", paired="*", label_wait=3 * HOUR)
    for step in range(3):
        made = [run(tag, 1, 0, first=step, query_id="q" * (step == 1) or None)[0] for tag in ("v1", "v2")]
        rig.send(unlabelled(made), gold(made) if step == 1 else ())
        rig.now += 110
    rig.now += 3 * HOUR - 340
    seen = []
    for _ in range(20):
        seen.append(look(rig)[1].eps)
        rig.now += 20
    assert (seen[0], seen[-1]) == (None, 0)


def test_the_baselines_window_follows_the_clock_for_a_tag_with_no_decision():
    rig = Rig(baseline="v1")
    rig.send(run("v1", 50, 0, selector="shop/tool"))
    rig.wait(7 * DAY - 2 * HOUR + 1)
    rig.spans(rig.agent("v2").trace(target="search"))
    reasons = set()
    for _ in range(8):
        reasons.add(look(rig)[1].reason)
        rig.now += 30 * MINUTE
    assert len(reasons) > 1


def test_the_baselines_unmatched_traces_reach_its_candidate():
    rig = Rig(baseline="v1")
    rig.send(run("v1", 2000, 0.02, selector="shop/tool") + run("v2", 2000, 0.02, selector="shop/tool"))
    for tag, n, verdict in (("v1", 1, "ALLOW"), ("v2", 40, "NEED MORE DATA"), ("v1", 40, "ALLOW")):
        for _ in range(n):
            rig.spans(rig.agent(tag).trace(target="search"))
        rig.now += 2
        assert look(rig)[1].decision == verdict


def test_a_label_from_a_clock_that_was_ahead_is_fresh_once_its_time_is_near():
    rig = Rig(max_eps=0.2)
    rig.now += 3.5 * HOUR
    rig.send(run("v1", 200, 0, start=rig.now - 4 * HOUR))
    for pause, verdict in ((-HOUR - 100, "NEED MORE DATA"), (200, "ALLOW")):
        rig.now += pause
        assert [each.decision for each in look(rig)] == [verdict]


def test_an_allow_lapses_with_no_input():
    rig = Rig(max_eps=0.2)
    rig.send(run("v1", 200, 0))
    for pause, verdict in ((0, "ALLOW"), (DAY, "ALLOW"), (120, "NEED MORE DATA"), (-120, "ALLOW")):
        rig.now += pause
        assert [each.decision for each in look(rig)] == [verdict]


def test_the_objection_to_late_labels_ends_with_no_input():
    rig = Rig(max_eps=0.5, label_wait=MINUTE)
    late = run("v1", 30, 1, first=1000)
    rig.send(run("v1", 500, 0) + unlabelled(late))
    rig.wait(10 * MINUTE)
    rig.send(unlabelled(run("v1", 1, 0, first=2000)), gold(late))
    verdicts = []
    for _ in range(30):
        verdicts += [each.decision for each in look(rig)]
        rig.now += 30
    assert (verdicts[0], verdicts[-1]) == ("NEED MORE DATA", "ALLOW")


def test_a_trace_with_no_root_becomes_unmatched_with_no_input():
    rig = Rig(baseline="v1")
    for tag in ("v1", "v2"):
        rig.send(run(tag, 50, 0, selector="shop/tool"))
        child, _ = rig.agent(tag).trace(chat(tools=()))
        rig.spans([child])
        rig.label(Label(trace_id=trace_id(child), target="search", label_source="gold"))
    for pause, unmatched in ((0, 0), (20, 0), (20, 1)):
        rig.now += pause
        assert [each.unmatched for each in look(rig)] == [unmatched] * 2


def test_a_decision_that_picks_nothing_moves_the_window_of_the_mix():
    rig, start = Rig(), Rig().now - 100 * MINUTE
    rig.send(run("v1", 300, 0, start=start) + run("v1", 300, 1, start=start + 10 * MINUTE, first=300))
    assert "mix" in look(rig)[0].warnings
    rig.send([replace(run("v1", 1, 0, first=600)[0], chosen=None)])
    assert "mix" not in look(rig)[0].warnings


def test_a_verdict_against_another_baseline_leaves_the_status_alone():
    rig = Rig(baseline="v1")
    rig.send(run("v1", 500, 0.02) + run("v2", 500, 0.3) + run("v3", 500, 0.6))
    before = look(rig)
    assert (rig.status("v2").decision, rig.status("v2", baseline="v3").decision) == ("BLOCK", "ALLOW")
    assert look(rig) == before
