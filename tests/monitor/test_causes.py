"""Examples, changed tools, slices and agents: what a verdict says of its cause."""

import json
from random import Random
from urllib.request import urlopen

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label, Monitor, gate
from pickwatch.collector.conventions import Conventions
from pickwatch.events.parsing import decision_from
from pickwatch.monitor.counts import keys
from pickwatch.monitor.traces.buffer import decisions_in
from support.rig import HOUR, MINUTE, Rig
from support.story import SKILLS, Story
from support.traffic import chat, otlp, run, tool_run

OLD_TOOLS = dict.fromkeys(SKILLS, "0")


@pytest.fixture
def story():
    made = Story(label_wait=0)
    yield made
    made.monitor.close()


def traced(tag, n, eps):
    return [replace(each, trace_id=f"{at + 1:032x}") for at, each in enumerate(run(tag, n, eps))]


def offering(*descriptions, **more):
    tools = [
        {"type": "function", "name": f"tool{at}", "description": text} for at, text in enumerate(descriptions)
    ]
    return chat("tool0", **{"gen_ai.tool.definitions": json.dumps(tools)}, **more)


class TestExamples:
    def test_they_are_the_same_in_any_order_and_after_a_restart(self, tmp_path):
        decisions, seen = traced("v2", 400, 0.25), []
        for seed in range(2):
            rig = Rig(tmp_path / str(seed), link="https://traces.example/{trace_id}")
            Random(seed).shuffle(decisions)
            for start in range(0, 400, 20):
                rig.send(decisions[start : start + 20])
            rig.engine.close()
            rig = Rig(tmp_path / str(seed), link="https://traces.example/{trace_id}")
            seen.append(rig.status("v2").examples)
            rig.engine.close()
        wrong = {each.trace_id for each in decisions if each.chosen == "refund"}
        assert seen[0] == seen[1]
        assert [(each.target, each.chosen, each.trace_id in wrong) for each in seen[0]] == [
            ("search", "refund", True)
        ] * 3
        assert seen[0][0].link == f"https://traces.example/{seen[0][0].trace_id}"

    def test_one_that_is_corrected_gives_way_to_another(self):
        rig = Rig()
        rig.send(traced("v2", 400, 0.25))
        first = rig.status("v2").examples
        rig.wait(1)
        rig.label(Label(event_id=first[0].event_id, target="refund", label_source="gold"))
        after = rig.status("v2").examples
        assert (after[:2], len(after), first[0] in after) == (first[1:], 3, False)

    @pytest.mark.parametrize("paired", [False, True])
    def test_gate_gives_them(self, paired):
        logs = [
            [replace(each, query_id=str(at)) for at, each in enumerate(traced(tag, 200, eps))]
            for tag, eps in (("v1", 0), ("v2", 0.2))
        ]
        wrong = {each.trace_id for each in logs[1] if each.chosen == "refund"}
        assert [each.trace_id in wrong for each in gate(*logs, paired=paired).examples] == [True] * 3

    def test_a_port_that_may_not_give_ids_gives_none(self, monkeypatch):
        for is_loopback in (True, False):
            monkeypatch.setattr("pickwatch.live.is_loopback", lambda _, answer=is_loopback: answer)
            with Monitor() as monitor:
                monitor.extend(traced("v2", 1, 1.0))
                address = monitor.serve("127.0.0.1:0")
                for path in ("/v1/status", "/v1/verdict?tag=v2", "/metrics"):
                    with urlopen(f"http://{address}{path}") as reply:
                        assert (f"{1:032x}" in reply.read().decode()) == is_loopback


class TestTools:
    def test_the_thief_is_named_and_the_old_rival_is_not(self, story):
        def make(tag, at):
            tools = OLD_TOOLS | ({"lookup": "0", "weather": "1"} if tag == "v2" else {})
            pick = story.pick(tag, at, 0.03, tool_digests=tools if story.chance(0.05) else None)
            is_stolen = tag == "v2" and pick.target == "search" and story.chance(0.4)
            return replace(pick, chosen="lookup") if is_stolen else pick

        status = story.canary(make, 900, hours=1)
        thief, other = status.tool_changes
        assert (thief.tool, thief.change, thief.took_from, other.tool, other.change) == (
            "lookup",
            "added",
            "search",
            "weather",
            "reworded",
        )
        assert thief.share_of_rise > 0.8
        assert f"`lookup` is new, and took {thief.took} of `search`'s queries." in status.reason
        assert "`weather`" not in status.reason

    def test_a_tool_that_appears_within_a_tag_is_named_beside_the_drift(self, story):
        def make(tag, at):
            has_grown = at > HOUR
            tools = OLD_TOOLS | ({"lookup": "0"} if has_grown else {})
            pick = story.pick(tag, at, 0.02, tool_digests=tools if story.chance(0.05) else None)
            return replace(pick, chosen="lookup") if has_grown and story.chance(0.15) else pick

        story.send(make, 0, 2 * HOUR, {"v2": 2000})
        status = story.look()
        (change,) = status.tool_changes
        assert (status.drift, change.tool, abs(change.since % 86_400 - HOUR) < 10 * MINUTE) == (
            True,
            "lookup",
            True,
        )
        assert "`lookup` is new as of about" in status.reason

    def test_the_tools_of_a_seldom_used_agent_are_no_change(self, story):
        def make(tag, at):
            return story.pick(tag, at, 0.02, tool_digests={"rare": "0"} if story.chance(0.03) else OLD_TOOLS)

        assert story.canary(make, 200, hours=2).tool_changes == ()

    def test_spans_say_what_was_added_removed_and_reworded(self):
        rig = Rig()
        for tag, descriptions in (("v1", "abc"), ("v2", "aX"), ("v3", "abcd")):
            rig.spans(rig.agent(tag).trace(offering(*descriptions)))
        changes = {
            tag: [(c.tool, c.change) for c in rig.status(tag, baseline="v1").tool_changes]
            for tag in ("v2", "v3")
        }
        assert changes == {"v2": [("tool1", "reworded"), ("tool2", "removed")], "v3": [("tool3", "added")]}

    def test_a_list_that_repeats_is_read_once_a_minute(self):
        rig, spans = Rig(), []
        for _ in range(18):
            rig.now += 10
            spans += rig.agent().trace(offering("a", "b"))
        assert (
            sum(bool(each.tool_digests) for each in decisions_in([rig.reader.read_traces(otlp(spans))])) == 3
        )

    def test_the_tools_can_make_the_tag(self):
        rig = Rig(conventions=Conventions(tag_by_tools=True))
        for descriptions in ("ab", "ab", "aX"):
            rig.spans(rig.agent().trace(offering(*descriptions), tool_run("tool0")))
        assert sorted((each.selections, each.tag[:3]) for each in rig.snapshot().series) == [
            (1, "v1+"),
            (2, "v1+"),
        ]


class TestSlices:
    def test_a_value_comes_from_the_nearest_of_span_ancestor_and_resource(self):
        rig = Rig(conventions=Conventions(slice=("customer.tier", "service.name", "retries")))
        around = {"customer.tier": "gold", "retries": 2, "gen_ai.agent.name": "billing"}
        spans = rig.agent().trace(around, chat("search"), chat("refund", retries=0), chat("weather"))
        for span in spans[1:3]:
            span._parent = spans[0].context
        assert [
            (each.agent, each.slices) for each in decisions_in([rig.reader.read_traces(otlp(spans))])
        ] == [
            ("billing", {"service.name": "shop", "customer.tier": "gold", "retries": "2"}),
            ("billing", {"service.name": "shop", "customer.tier": "gold", "retries": "0"}),
            (None, {"service.name": "shop"}),
        ]

    def test_a_log_may_use_these_names_for_its_own_ends(self):
        line = {
            "chosen": "a",
            "agent": {"id": 1},
            "slices": {"n": 3, "x": [1], "vip": True},
            "tool_error": "Timeout",
        }
        assert decision_from(line) == Decision("a", slices={"n": "3", "vip": "true"}, tool_error=True)

    def test_the_slice_and_the_agent_that_got_worse_are_named_within_one_series(self, story):
        def make(tag, at):
            agent, tier = (
                story.rng.choice(["triage", "billing", "orders"]),
                story.rng.choice(["free", "gold"]),
            )
            eps = 0.25 if tag == "v2" and (agent, tier) == ("billing", "gold") else 0.03
            return story.pick(tag, at, eps, agent=agent, slices={"tier": tier})

        status = story.canary(make, 2500, hours=1)
        assert (status.regressed_agents, status.regressed_slices) == (("billing",), ("tier=gold",))
        assert "Worse for the agent billing, from" in status.reason
        assert len(story.monitor.status()) == 2

    def test_a_small_slice_that_is_broken_blocks_and_many_values_cannot_hide_it(self, story):
        def make(tag, at):
            tier = "vip" if at > HOUR and story.chance(0.015) else "free"
            slices = {"tier": tier, "user": str(story.rng.random())}
            return story.pick(tag, at, float(tag == "v2" and tier == "vip") or 0.02, slices=slices)

        status = story.canary(make, 1500, hours=1)
        assert (status.decision, status.regressed_slices) == ("BLOCK", ("tier=vip",))

    def test_pairs_name_them_from_their_disagreements(self):
        def log(tag):
            for at in range(300):
                is_broken = tag == "v2" and at % 10 == 0
                slices = {"tier": "gold" if at % 5 == 0 else "free"}
                yield Decision("b" if is_broken else "a", query_id=str(at), slices=slices)

        labels = [Label(query_id=str(at), target="a") for at in range(0, 300, 10)]
        assert gate(log("v1"), log("v2"), paired=True, labels=labels).regressed_slices == ("tier=gold",)


def test_eps_is_given_by_pool_size():
    rig = Rig()
    rig.send([replace(each, pool_size=50) for each in run("v1", 100, 0.2)] + run("v1", 100, 0.05, first=100))
    assert [(each.pool_size, each.counted, each.eps) for each in rig.status("v1").by_pool_size] == [
        (3, 100, 0.05),
        (50, 100, 0.2),
    ]


def test_a_slice_with_no_name_is_left_out_and_endless_names_are_bounded():
    assert decision_from({"chosen": "a", "slices": {"": "x", "tier": 1}}).slices == {"tier": "1"}
    rig = Rig()
    named = ({f"{at}-{each}": "x" for each in range(10)} for at in range(250))
    rig.send([Decision("a", target="a", tag="v1", slices=each) for each in named])
    (counters,) = [each for series, each in rig.engine.read_model.counts(rig.now) if series[1] == "v1"]
    assert len(counters.family(keys.Sliced)) == keys.MAX_NAMES
