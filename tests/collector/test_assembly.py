"""Which spans make one decision, in runs that are longer and stranger than the captures."""

import json

import pytest
from captures.invented import (
    AFTER_A_TOOL,
    TRACE,
    agent,
    chat,
    decisions,
    picks,
    read,
    retrieval,
    run,
    span,
    span_id,
)
from hypothesis import given
from hypothesis import strategies as st

from pickwatch.monitor.traces.assembly import assemble, origin_of
from pickwatch.monitor.traces.facts import Origin

FAILED = {"code": 2}
ROOT = span(1, end=99)


def described(*spans):
    (trace,) = read(*spans).traces
    found = assemble(TRACE, trace.parents, trace.spans)
    return [(each.decision.picks, [int.from_bytes(one) for one in each.span_ids]) for each in found]


def under(parent, *steps, first=2):
    return [span(number, attributes, parent=parent) for number, attributes in enumerate(steps, first)]


def test_a_tool_called_in_each_step_is_a_decision_each_time():
    steps = under(1, chat("a"), run("a"), chat("a", "a"), run("a"), run("a"), chat(given=AFTER_A_TOOL))
    assert described(ROOT, *steps) == [(("a",), [2, 3]), (("a", "a"), [4, 5, 6])]


def test_a_tool_that_is_retried_is_one_decision():
    assert described(ROOT, *under(1, chat("a"), run("a"), run("a"))) == [(("a",), [2, 3, 4])]


def test_call_ids_that_recur_in_each_response_do_not_join_them():
    steps = under(1, chat(("a", "0")), run("a", "0"), chat("b", hidden=True), run("b", "0"))
    assert described(ROOT, *steps) == [(("a",), [2, 3]), (("b",), [4, 5])]


def test_the_runs_after_a_hidden_response_are_its_parallel_calls():
    steps = under(1, chat("?", hidden=True), run("a"), run("b"), chat("?", hidden=True), run("c"))
    assert [(each.picks, each.pool_size) for each in decisions(ROOT, *steps)] == [
        (("a", "b"), 3),
        (("c",), 3),
    ]


def test_runs_are_not_guessed_onto_one_of_two_hidden_responses_at_once():
    both = [span(number, chat("?", hidden=True), parent=1, end=4) for number in (2, 3)]
    assert described(ROOT, *both, *under(1, run("a"), run("b"), first=5)) == [(("a",), [5]), (("b",), [6])]


def test_agents_that_run_at_once_keep_their_own_runs():
    agents = [span(number, agent(), parent=1, end=99) for number in (2, 3)]
    models = [span(4, chat("?", hidden=True), parent=2), span(5, chat("?", hidden=True), parent=3)]
    runs = [span(6, run("a"), parent=2), span(7, run("b"), parent=3)]
    assert described(ROOT, *agents, *models, *runs) == [(("a",), [4, 6]), (("b",), [5, 7])]


def test_an_agent_inside_a_tool_makes_its_own_decisions():
    outer = under(1, chat("?", hidden=True), run("research"))
    inner = [span(4, agent(tools=7), parent=3), span(5, run("search"), parent=4)]
    later = span(6, run("email"), parent=1)
    found = decisions(span(1, agent(tools=3)), *outer, *inner, later)
    assert [(each.picks, each.pool_size) for each in found] == [(("research", "email"), 3), (("search",), 7)]


def test_tools_that_the_application_runs_after_a_plain_answer_are_not_the_models():
    steps = under(1, chat(tools=0), run("a"), run("b"))
    assert described(ROOT, *steps) == [(("a",), [3]), (("b",), [4])]


def test_a_run_is_matched_by_id_though_its_host_s_clock_is_behind():
    spans = [span(2, chat(("a", "x")), parent=1), span(3, run("a", "x"), parent=1, start=1.5)]
    assert described(ROOT, *spans) == [(("a",), [2, 3])]


def test_an_mcp_server_s_span_repeats_the_call_whose_name_has_its_prefix():
    spans = [*under(1, chat("maps_route"), run("maps_route")), span(4, run("route"), parent=3)]
    assert described(ROOT, *spans) == [(("maps_route",), [2, 3, 4])]


def test_a_wrapper_is_the_same_response_as_the_attempt_that_succeeded():
    wrapper = span(1, chat("a"), end=9, scope="framework")
    attempts = [span(2, chat(hidden=True), parent=1, status=FAILED), span(3, chat("a"), parent=1)]
    assert described(wrapper, *attempts) == [(("a",), [1, 2, 3])]


def test_a_wrapper_around_two_steps_does_not_make_them_one():
    assert picks(span(1, chat("?", hidden=True), end=9), *under(1, chat("a"), chat("a"))) == [("a",), ("a",)]


@pytest.mark.parametrize("response", [chat(("a", "x")), chat()])
def test_two_instrumentors_side_by_side_describe_one_response(response):
    twice = [span(2, response, parent=1, end=9, scope="one"), span(3, response, parent=1, scope="other")]
    assert [spans for _, spans in described(ROOT, *twice)] == [[2, 3]]


def test_concurrent_responses_of_one_library_stay_apart():
    assert picks(ROOT, span(2, chat("a"), parent=1, end=9), span(3, chat("a"), parent=1)) == [("a",), ("a",)]


def test_a_failed_model_call_counts_only_if_its_tool_ran():
    failed = span(2, chat("a"), parent=1, status=FAILED)
    assert picks(ROOT, failed) == []
    assert picks(ROOT, failed, span(3, run("a"), parent=1, status=FAILED)) == [("a",)]


def test_with_the_input_hidden_only_a_first_answer_is_an_abstention():
    answer = chat(given=None)
    assert picks(ROOT, *under(1, answer)) == [()]
    assert picks(ROOT, *under(1, chat("a"), answer)) == [("a",)]
    assert picks(span(1, answer)) == [()]


def test_only_a_library_that_lists_tools_on_the_agent_abstains_on_the_agent_s_pool():
    def under_agent(scope):
        return decisions(span(1, agent(tools=4)), span(2, chat(tools=0), parent=1, scope=scope))

    assert [(each.chosen, each.pool_size) for each in under_agent("agent_framework")] == [(None, 4)]
    assert under_agent("another") == []


def test_a_handoff_with_hidden_arguments_is_named_after_the_agent_that_follows():
    steps = [(2, chat("?", hidden=True)), (3, run("transfer_to_agent")), (4, agent(name="travel"))]
    (found,) = decisions(ROOT, *(span(n, each, parent=1, scope="gcp.vertex.agent") for n, each in steps))
    assert (found.kind, found.chosen, found.selector) == ("handoff", "travel", "shop/tool")


def test_a_store_beneath_a_retriever_gives_the_document_its_id():
    outer, inner = retrieval({"content": "Refunds."}), retrieval({"id": "kb-1"})
    assert described(span(1, outer, scope="framework"), span(2, inner, parent=1)) == [(("kb-1",), [1, 2])]


def test_a_retriever_that_reorders_another_s_documents_is_a_second_decision():
    assert picks(span(1, retrieval({"id": "b"})), span(2, retrieval({"id": "a"}), parent=1)) == [
        ("b",),
        ("a",),
    ]


def test_an_ancestor_s_statements_reach_the_decisions_beneath_it():
    stated = {f"pickwatch.{field}": field for field in ("tag", "selector", "query_id", "conversation_id")}
    spans = [span(1, stated | {"pickwatch.pool_size": 9}), span(2, parent=1), span(3, run("a"), parent=2)]
    (found,) = decisions(*spans, resource={"pickwatch.tag": "the resource's"})
    assert (found.tag, found.selector, found.query_id) == ("tag", "selector", "query_id")
    assert (found.conversation_id, found.pool_size) == ("conversation_id", 9)


def test_a_statement_on_the_tool_s_span_outranks_one_on_an_ancestor():
    steps = under(1, chat("a"), run("a") | {"pickwatch.tag": "near", "pickwatch.forced": True})
    (found,) = decisions(span(1, {"pickwatch.tag": "far"}), *steps)
    assert (found.tag, found.forced, found.span_id) == ("near", True, span_id(2).hex())


def test_a_stated_pick_and_the_spans_that_carry_it_out_are_one_decision():
    assert described(span(1, {"pickwatch.chosen": "a"}), *under(1, chat("a"), run("a"))) == [
        (("a",), [1, 2, 3])
    ]


def test_a_stated_pick_is_one_of_the_responses_beneath_it_at_most():
    assert picks(span(1, {"pickwatch.chosen": "a"}), *under(1, chat("a"), chat("a"))) == [("a",), ("a",)]


def test_a_run_that_is_forced_as_a_whole_stays_out_of_epsilon():
    assert [each.forced for each in decisions(span(1, {"pickwatch.forced": True}), *under(1, run("a")))] == [
        True
    ]


def test_under_a_hidden_response_only_the_same_call_again_is_a_retry():
    steps = under(1, chat("?", hidden=True), run("a", "0"), run("a", "0"), run("b", "0"))
    assert picks(ROOT, *steps) == [("a", "b")]


def test_a_router_s_selector_does_not_pass_to_the_decisions_of_the_route():
    router = span(1, {"pickwatch.chosen": "billing", "pickwatch.selector": "router"})
    assert [each.selector for each in decisions(router, *under(1, chat("a")))] == ["router", "shop/tool"]


def test_a_previous_response_s_id_is_no_conversation():
    def conversation(value):
        return decisions(span(1, agent() | {"gen_ai.conversation.id": value}), *under(1, run("a")))[0]

    assert [conversation(value).conversation_id for value in ("c-1", "resp_1")] == ["c-1", None]


def test_alternative_responses_are_decisions_with_ids_of_their_own():
    output = [json.loads(chat(*calls)["gen_ai.output.messages"])[0] for calls in (["a"], [])]
    attributes = chat("a") | {"gen_ai.output.messages": json.dumps(output)}
    assert picks(span(1, attributes)) == [("a",)]
    first, second = decisions(span(1, attributes | {"gen_ai.request.choice.count": 2}))
    assert (first.picks, second.picks, second.event_id) == (("a",), (), f"{first.event_id}:1")


def test_the_series_of_a_trace_with_no_decision():
    spans = [ROOT, span(2, {"pickwatch.tag": "v2"}, parent=1), span(3, agent(), parent=2), span(4, parent=3)]
    (trace,) = read(*spans, resource={"service.name": "shop", "service.version": "v1"}).traces
    for start in (None, span_id(1), span_id(3), span_id(4)):
        assert origin_of(trace.parents, trace.spans, start) == Origin("shop", None, "v2")
    assert origin_of({}, [], None) == Origin()


STEPS = [
    chat("a"),
    chat(("a", "x"), "b"),
    chat("?", hidden=True),
    chat(),
    chat(given=None),
    run("a"),
    run("b", "x"),
]
STEPS += [agent(2), retrieval({"id": "d"}), {"pickwatch.chosen": "a"}, {"pickwatch.tag": "t"}, {}]
SPANS = st.tuples(st.sampled_from(STEPS), st.integers(0, 8), st.integers(0, 3), st.sampled_from("xy"))


@given(st.lists(SPANS, min_size=1, max_size=8), st.randoms())
def test_any_tree_with_ties_and_cycles_gives_one_answer_and_uses_each_span_once(shapes, random):
    spans = [
        span(number, attributes, parent=parent, start=start, scope=scope)
        for number, (attributes, parent, start, scope) in enumerate(shapes, 1)
    ]
    (trace,) = read(*spans).traces
    found = assemble(TRACE, trace.parents, trace.spans)
    assert assemble(TRACE, trace.parents, random.sample(trace.spans, len(trace.spans))) == found
    used = [one for each in found for one in each.span_ids]
    assert len(used) == len(set(used))
    order = [(each.decision.ts, each.decision.span_id) for each in found]
    assert order == sorted(order)
