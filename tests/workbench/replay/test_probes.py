import asyncio
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider

from pickwatch import (
    Case,
    DecisionLog,
    SelectionSpanProcessor,
    cases_from_log,
    merge_file,
    merge_results,
    pin_retrieval,
    pinnable,
    pinned_tools,
    run_probes,
    tool_choice,
)
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.replay.probes import plan_probes


@pinnable
def route(query):
    return "usual"


@pinnable(name="picker")
async def route_later(query):
    return "usual"


def cases(n):
    return [Case(f"q{at}", at, f"skill-{at}", expected=f" SKILL-{at}") for at in range(n)]


def output_of(agent, **options):
    outputs = []
    (result,) = run_probes(cases(1), agent, lambda output, _: not outputs.append(output), **options)
    return result.status, *outputs


def test_outside_a_probe_the_hooks_do_nothing():
    tools = [{"name": "a"}]
    assert (route(0), asyncio.run(route_later(0))) == ("usual", "usual")
    assert pinned_tools(tools) is tools
    assert tool_choice("openai", default="required") == "required"
    assert pin_retrieval(lambda query: [query], fetch=str)(7) == [7]


def test_no_pin_leaks_between_threads():
    together = threading.Barrier(8)

    def agent(query):
        together.wait(10)
        return route(query)

    assert [each.forced_ok for each in run_probes(cases(32), agent, workers=8)] == [True] * 32


def test_no_pin_leaks_between_tasks_on_their_one_loop():
    together = asyncio.Barrier(8)

    async def agent(query):
        await asyncio.wait_for(together.wait(), 10)
        return await asyncio.create_task(route_later(query))

    assert [each.forced_ok for each in run_probes(cases(32), agent, workers=8)] == [True] * 32


def test_probes_run_from_inside_an_event_loop_and_leave_no_pin():
    async def notebook():
        return run_probes(cases(1), route_later)[0].forced_ok, route(0)

    assert asyncio.run(notebook()) == (True, "usual")


@pytest.mark.parametrize(
    "tool",
    [
        str,
        lambda name: {"name": name},
        lambda name: {"type": "function", "function": {"name": name}},
        lambda name: SimpleNamespace(name=name),
        lambda name: SimpleNamespace(__name__=name),
    ],
)
def test_only_the_target_is_offered(tool):
    assert output_of(lambda _: pinned_tools([tool("other"), tool("skill-0")])) == ("ok", [tool("skill-0")])
    assert output_of(lambda _: pinned_tools([tool("other")])) == ("pin_unused", [tool("other")])


def test_a_tool_is_forced_once_so_that_the_loop_can_end():
    assert output_of(lambda _: [tool_choice("anthropic") for _ in "ab"]) == (
        "ok",
        [{"type": "tool", "name": "skill-0"}, {"type": "auto"}],
    )


def test_a_retriever_finds_only_the_pinned_item():
    async def fetch(name):
        return {"id": name}

    assert output_of(pin_retrieval(lambda _: [1, 2], fetch=str.upper)) == ("ok", ["SKILL-0"])
    assert output_of(pin_retrieval(asyncio.sleep, fetch=fetch)) == ("ok", [{"id": "skill-0"}])


def test_a_named_selector_is_the_only_one_pinned():
    async def agent(query):
        return route(query), await route_later(query)

    assert output_of(agent, selector="picker") == ("ok", ("usual", "skill-0"))
    assert output_of(agent, selector="nobody") == ("pin_unused", ("usual", "usual"))


@pytest.mark.parametrize(
    ("agent", "grade", "status"),
    [
        (lambda _: "skill-0", None, "pin_unused"),
        (route, lambda *_: None, "ungraded"),
        (route, lambda *_: "no", "ungraded"),
    ],
)
def test_a_probe_that_says_nothing_has_no_result(log, agent, grade, status):
    results = run_probes(cases(1), agent, grade)
    assert (results[0].status, results[0].forced_ok) == (status, None)
    merged = merge_results(log(1), results)
    assert (merged[:1], [each.unmatched for each in merged]) == (log(1), [False, True])
    assert merge_results(merged, run_probes(cases(1), route)) == log(1, forced_ok=True)


async def exits(query):
    sys.exit(3)


async def hangs(query):
    await asyncio.sleep(60)


def retries(query):
    while True:
        with suppress(Exception):
            time.sleep(60)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("agent", "error"),
    [
        (lambda _: route(0) / 0, "TypeError"),
        (pinnable(fetch={}.__getitem__)(str), "KeyError"),
        (sys.exit, "SystemExit"),
        (exits, "exited with 3"),
        (hangs, "no answer within 0.1 s"),
        (retries, "no answer within 0.1 s"),
    ],
)
def test_an_agent_that_raises_exits_or_hangs_has_failed(agent, error, workers):
    results = run_probes(cases(2), agent, workers=workers, timeout=0.1 if "within" in error else 30)
    assert [(each.status, each.forced_ok, error in each.error) for each in results] == [
        ("error", False, True)
    ] * 2


def test_a_lone_worker_can_use_what_is_bound_to_this_thread():
    with closing(sqlite3.connect(":memory:")) as database:
        assert run_probes(cases(1), lambda query: database.execute("select 1") and route(query))[0].forced_ok


def test_a_run_never_guesses_its_tag_and_a_list_only_when_one_came_last(log):
    old, new = log(2, tag="v1"), log(2, tag="v2")
    assert plan_probes(old + new).tag == "v2"
    for decisions, runnable in ((old + new, {"q0"}), (new[:1] + old + new[1:], None)):
        with pytest.raises(BadInputError, match="say with --tag"):
            plan_probes(decisions, runnable=runnable)


def test_the_plan_evens_out_the_old_targets(log):
    probed = log(3, ids=None, tag="v2", target="skill-0", forced_ok=True)
    plan = plan_probes(log(3, tag="v1") + log(100, tag="v2") + probed, budget=9, baseline="v1")
    assert Counter(each.target for each in plan.probes) == {"skill-0": 1, "skill-1": 4, "skill-2": 4}
    assert (plan.tag, plan.available) == ("v2", 30)
    assert "70 labelled decisions are left out: the baseline lacks their target." in plan.notes


def test_results_go_only_onto_the_probed_version(log):
    decisions = log(2, tag="v1") + log(2, tag="v2")
    results = run_probes(cases_from_log(decisions, {"q0": cases(1)[0]}, baseline="v1"), route)
    assert [each.forced_ok for each in merge_results(decisions, results)] == [None, None, True, None]


def test_merging_keeps_every_other_field_as_written(tmp_path):
    probed = '{"query_id":"q0","chosen":7,"target":"skill-0","ts":"2026-01-01T00:00:00Z","own":[1.10]'
    (log := tmp_path / "log").write_text(probed + '}\n{ "chosen": "é" }', encoding="utf-8")
    merge_file(log, run_probes(cases(1), route), out := tmp_path / "out")
    assert out.read_text(encoding="utf-8") == probed + ',"forced_ok":true}\n{ "chosen": "é" }\n'


def test_a_probe_is_marked_forced_under_a_private_tracer_provider(tmp_path):
    provider, log = TracerProvider(), DecisionLog(tmp_path / "log")
    provider.add_span_processor(SelectionSpanProcessor(log))
    tracer = provider.get_tracer("agent")

    def agent(query):
        with tracer.start_as_current_span("turn"):
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": route(query)}
            tracer.start_span("execute_tool", attributes=tool).end()

    run_probes(cases(1), agent)
    agent(0)
    provider.shutdown()
    assert {each.chosen: each.forced for each in log} == {"skill-0": True, "usual": False}


@pytest.mark.parametrize(
    ("output", "expected", "ok"), [("27 ", 27, True), (27.0, 27, True), (28, "27", False)]
)
def test_a_number_is_graded_alike_as_text(output, expected, ok):
    (result,) = run_probes([Case("q", 0, "a", expected)], lambda _: route(0) and output)
    assert result.forced_ok is ok
