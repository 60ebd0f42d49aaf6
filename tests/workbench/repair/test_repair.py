import json
from pathlib import Path

import pytest

from pickwatch.events.identity import hash_rank
from support.shadowing import (
    TOOLS,
    answer,
    called,
    completion,
    endpoint,
    id_of,
    lines,
    queries,
    record,
    run,
    shadow,
    tool,
    written,
)

pytestmark = pytest.mark.usefixtures("own_folder")
WAIT = "NEED MORE DATA"
THIEF, HARMLESS = tool("thief", "news orders/1"), [tool("maps"), tool("music")]


def blocked(tools, option="--add-tools", function="route", n=160, recorded=None):
    asked = record(recorded or queries(n))
    shadow(option, written("given.json", tools), "--max-calls", 80, "--all", function=function)
    answer("v2", asked)
    called.clear()
    return asked


def repair(*flags, function="route"):
    return run("repair", "v2", "--function", f"support.shadowing:{function}", "--workers", 1, *flags)


def fixes(done):
    return [(each["kind"], each.get("tool")) for each in done.said["fixes"]]


def allowed_tools():
    return json.loads(Path("v2/tools.json").read_text())


def ids(folder):
    return {each["query_id"] for each in lines(f"{folder}/after.jsonl")}


def test_it_leaves_out_the_thief_and_the_one_behind_it_and_confirms_on_fresh_queries():
    blocked([THIEF, tool("second", "orders/2"), *HARMLESS])
    done = repair()
    assert (done.returncode, sorted(fixes(done))) == (0, [("leave_out", "second"), ("leave_out", "thief")])
    assert allowed_tools() == [*TOOLS, *HARMLESS]
    assert (done.said["alpha"], done.said["calls"]) == (0.025, len(called))
    assert ids("v2").isdisjoint(ids("v2/try-1"))
    assert "keeps 2 of the 4 new tools" in done.said["notes"][-1]
    again = repair()
    assert (again.returncode, again.said["tries"], again.said["calls"]) == (0, 1, 0)


def test_a_new_tool_that_is_right_stays():
    asked = record(queries(200))
    shadow("--add-tools", written("given.json", [THIEF, tool("post", "mail/4")]), "--max-calls", 120, "--all")

    def target(query):
        return "post" if query.startswith("mail") else "orders"

    answer("v2", asked, target)
    assert fixes(repair()) == [("leave_out", "thief")]


@pytest.mark.parametrize(
    ("tools", "fix"),
    [([tool("orders", "purchases"), *TOOLS[1:]], "restore"), (TOOLS[1:], "put_back")],
)
def test_it_undoes_only_the_harmful_change(tools, fix):
    blocked([*tools, *HARMLESS], "--tools")
    assert fixes(repair()) == [(fix, "orders")]
    assert sorted(allowed_tools(), key=str) == sorted([*TOOLS, *HARMLESS], key=str)


def test_a_description_that_keeps_the_tool_is_preferred_unless_it_steals_elsewhere():
    blocked([THIEF])
    done = repair("--descriptions", written("texts.json", {"thief": ["mail/1", "news"]}))
    assert (done.returncode, done.said["tries"], allowed_tools()[-1]) == (0, 1, tool("thief", "news"))


def test_a_model_proposes_once_and_sees_no_query():
    blocked([THIEF])
    with endpoint(lambda request: (200, {}, completion(content=" news\n", finish="stop"))) as writer:
        flags = "--writer", writer.url, "--writer-model", "author"
        assert repair(*flags, "--max-calls", 5).said["decision"] == WAIT
        assert fixes(repair(*flags)) == [("describe", "thief")]
    [(_, _, request)] = writer.asked
    assert (request["model"], allowed_tools()[-1]) == ("author", tool("thief", "news"))
    assert not any(query in str(request) for query in queries(240))


def test_with_scores_it_can_defer_the_close_calls():
    thieves = [tool(f"thief-{topic}", f"{topic}/6") for topic in ("orders", "refunds", "weather", "mail")]
    asked = blocked(thieves, function="scores", n=340)
    done = repair(function="scores")
    answer("v2/try-1", asked)
    done = repair(function="scores")
    assert (done.returncode, fixes(done), allowed_tools()) == (0, [("defer", None)], [*TOOLS, *thieves])
    assert "min_margin=0.05" in done.said["notes"][-1]
    assert any(each.get("deferred") for each in lines("v2/try-1/after.jsonl"))


def test_a_fix_that_only_suits_the_seen_queries_is_blocked_and_the_next_try_pays_again():
    blocked(
        [THIEF, tool("sleeper", "refunds/1")],
        recorded=[each for each in queries(106) if "refunds" not in each],
    )
    asked = record(queries(330, first=400), path="later.pb")
    flags = "--recording", "calls.pb", "--recording", "later.pb"
    first = repair(*flags, "--max-calls", 150)
    assert (first.returncode, fixes(first), Path("v2/tools.json").exists()) == (
        3,
        [("leave_out", "thief")],
        False,
    )
    answer("v2/try-1", asked)
    second = repair(*flags)
    assert (second.returncode, second.said["alpha"], allowed_tools()) == (0, 0.0125, TOOLS)
    assert ids("v2/try-2").isdisjoint(ids("v2") | ids("v2/try-1"))


def test_a_try_goes_on_past_a_rise_that_is_real_but_under_delta():
    blocked(
        [THIEF, tool("sleeper", "orders/19 refunds/19 weather/19 mail/19")], recorded=queries(72, first=4)
    )
    fresh = []  # in the order of calling, the sleeper takes every twentieth of the first 240
    for query in sorted(queries(2400, first=400), key=lambda each: hash_rank(id_of(each))):
        is_taken = int(query.split()[1]) % 19 == 0
        fresh += [query] * (is_taken == (len(fresh) % 20 == 0 and len(fresh) < 240))
    asked = record(fresh[:600], path="later.pb")
    flags = "--recording", "calls.pb", "--recording", "later.pb"
    repair(*flags, "--max-calls", 255)
    answer("v2/try-1", asked)
    assert "so the try goes on" in repair(*flags, "--max-calls", 0).said["reason"]
    assert ((done := repair(*flags)).returncode, done.said["tries"]) == (0, 1)


def test_with_no_fresh_conversation_nothing_is_tried():
    blocked([THIEF], n=80)
    done = repair()
    assert (done.returncode, called, done.said["tries"]) == (2, [], 0)
    assert "Record more" in done.said["notes"][-1]


def test_bad_input_costs_no_call():
    blocked([THIEF], n=100)
    assert "did you mean 'thief'" in repair("--descriptions", written("texts.json", {"Thief": "news"})).stderr
    assert "texts.json" in repair("--descriptions", written("texts.json", ["news"])).stderr
    assert "either --endpoint or --function" in run("repair", "v2").stderr
    assert "not a folder from" in run("repair", ".").stderr
    Path("v2/labels.jsonl").unlink()
    assert "is not blocked" in repair().stderr
    assert not called
