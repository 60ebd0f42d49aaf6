"""The pick is the skill, and calls that are no picks do not take a run's label."""

import json

import pytest
from captures.invented import agent, chat, decisions, picks, run, span


def calling(*calls, **more):
    """A model call. Each call is a name and its arguments."""
    parts = [
        {"type": "tool_call", "name": name, "id": f"c{at}", "arguments": given}
        for at, (name, given) in enumerate(calls)
    ]
    return chat("any", **more) | {
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])
    }


def loading(skill, tool="load_skill", call_id=None):
    return run(tool, call_id) | {"gen_ai.skill.name": skill}


def turn(target):
    return span(1, {"pickwatch.target": target}, end=9)


@pytest.mark.parametrize(
    ("tool", "argument"),
    [("load_skill", "skill_name"), ("Skill", "skill"), ("activate_skill", "name"), ("load_capability", "id")],
)
@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_the_argument_is_the_pick_and_the_tools_are_not_its_pool(tool, argument, encode):
    (found,) = decisions(span(1, calling((tool, encode({argument: "refunds", "why": "secret"})))))
    assert (found.picks, found.pool_size) == (("refunds",), None)


def test_parallel_skills_keep_their_places_among_the_tools():
    response = calling(("load_skill", {}), ("lookup", {}), ("load_skill", {}))
    runs = [span(2, loading("a", call_id="c0")), span(3, run("lookup", "c1")), span(4, loading("b"))]
    assert picks(span(1, response), *runs) == [("a", "lookup", "b")]
    assert picks(span(1, response), *runs[:2]) == []


def test_a_user_names_another_loader_or_takes_one_back():
    spans = [span(1, calling(("playbook", {"title": "a"}), ("skills", {}), ("search_tools", {})))]
    settings = {"skill_tools": {"playbook": "title", "skills": "", "search_tools": ""}}
    (found,) = decisions(*spans, pool_sizes={"skill": 7, "tool": 99}, **settings)
    assert (found.picks, found.pool_size) == (("a", "skills", "search_tools"), 7)


def test_searching_and_reading_a_skills_files_are_no_picks():
    script = loading("refunds", "shop_run_skill_script") | {"gen_ai.skill.resource.name": "a.py"}
    steps = [run("list_skills"), run("ToolSearch"), loading("refunds", "shop_load_skill"), script]
    (found,) = decisions(turn("refunds"), *(span(at, step, parent=1) for at, step in enumerate(steps, 2)))
    assert (found.chosen, found.gold_wrong) == ("refunds", False)


def test_the_label_of_a_hidden_skill_does_not_go_to_the_next_pick():
    later, missed = decisions(
        turn("refunds"), span(2, run("load_skill"), parent=1), span(3, run("a"), parent=1)
    )
    assert (later.chosen, later.target) == ("a", None)
    assert (missed.unmatched, missed.target) == (True, "refunds")


def test_forcing_the_loader_leaves_the_skill_a_free_choice():
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.invocation_parameters": json.dumps({"tool_choice": {"type": "tool", "name": "Skill"}}),
        f"{call}.name": "Skill",
        f"{call}.arguments": '{"skill": "a"}',
    }
    (found,) = decisions(span(1, attributes))
    assert (found.chosen, found.forced) == ("a", False)


def test_a_prompt_function_of_semantic_kernel_for_dotnet_is_no_pick():
    scope = "Microsoft.SemanticKernel"
    prompt = span(1, run(f"InvokePromptAsync_{'0f' * 16}"), scope=scope, end=9)
    assert picks(prompt, span(2, run("weather"), parent=1, scope=scope)) == [("weather",)]


def test_a_model_span_around_all_the_steps_is_no_abstention():
    spans = [span(1, agent(3), end=9), span(2, chat(), parent=1, end=8), span(3, run("a"), parent=2)]
    assert picks(*spans) == [("a",)]
