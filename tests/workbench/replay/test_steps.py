"""Queries with `steps`: how runs are matched, and what a paired gate makes of two replays."""

import json
import sys
from collections import Counter
from itertools import permutations
from random import Random

import pytest
from captures import recorded

from pickwatch import read_decisions
from pickwatch.collector.content.arguments import arguments_by_decision
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.commands.driving import SpanTap
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.replay.steps import Call, Steps
from support.servers import eventually
from support.terminal import command

AGENT = """
from types import SimpleNamespace
from pickwatch import Selector, pin_retrieval, pinnable

@pinnable
def choose(name, n):
    return name and {"name": name, "arguments": f'{{"order": {n}, "note": "secret"}}'}

def agent(change):
    def run(n):
        for name in change(["find", "refund" if n % 2 else "track"], n):
            choose(name, n + (name == "refund" and change is slip))
    return run

def slip(calls, n):
    return calls

def endless(n):
    for _ in range(9):
        choose("find", n)
    raise RecursionError

good, wrong_order = agent(lambda calls, n: [*calls, None]), agent(slip)
needless = agent(lambda calls, n: ["whoami"] * (n % 2) + calls)
wrong_second = agent(lambda calls, n: [calls[0], "cancel"] if n % 2 else calls)
early_stop = agent(lambda calls, n: calls[: 2 - n % 2])
idle = agent(lambda calls, n: [] if n % 2 else calls)
loop = agent(lambda calls, n: calls + calls[1:] * 8 * (n % 2))
mixed = agent(lambda calls, n: calls[: 2 - (n % 10 == 1)])
swapped = agent(lambda calls, n: ["cancel"] * (n % 2) + calls)
rare_loop = agent(lambda calls, n: calls + calls[1:] * 40 * (n == 7))
namesake = agent(lambda calls, n: [calls[0], "legacy." + calls[1]])

def scores(n):
    return {"a": 0.5 + n % 7 / 10, "b": 0.65, "c": 0.1}

routers = {
    "object": pinnable(lambda n: SimpleNamespace(name="a", scores=scores(n), pool_size=3)),
    "pair": pinnable(lambda n: ("a", scores(n))),
    "selector": pinnable(lambda n: Selector(min_margin=0.1, shortlist_size=2).select(scores(n))),
    "retrieval": pin_retrieval(lambda n: [{"id": k, "score": v} for k, v in scores(n).items()], str),
}
globals().update(routers)
"""


def wrong_at(steps, run, match="strict"):
    responses = [[Call(name, {}) for name in each.split("+")] for each in run.split()]
    wrong = Steps(steps, match).first_wrong(responses)
    return wrong and (wrong.step, wrong.target, wrong.chosen)


@pytest.mark.parametrize(
    ("steps", "run", "match", "wrong"),
    [
        (["a", "b"], "a b", "strict", None),
        (["Find_Order", "b", "none"], "mcp__shop__find_order b", "strict", None),
        (["a", "b", "c"], "b+a c", "strict", None),
        (["a", "b"], "b a", "strict", (1, "a", "b")),
        (["a", "b"], "a c", "strict", (2, "b", "c")),
        (["a", "b"], "a", "strict", (2, "b", "(nothing)")),
        (["a", "b"], "a b+b", "strict", (3, "(nothing)", "b")),
        ([], "a", "strict", (1, "(nothing)", "a")),
        ([["a", "b"], "a"], "a b", "unordered", None),
        (["a", "b"], "b c", "unordered", (2, "a", "c")),
        (["a", "b"], "b b", "subset", (2, "a", "b")),
        (["a", "b"], "c a", "superset", (2, "b", "(nothing)")),
        (["a", "b"], "b a", "subsequence", (2, "b", "(nothing)")),
    ],
)
def test_a_run_is_wrong_at_its_first_wrong_step(steps, run, match, wrong):
    assert wrong_at(steps, run, match) == wrong


def test_each_mode_agrees_with_its_definition_by_brute_force():
    rng = Random(19)
    for _ in range(150):
        steps = [rng.sample("abc", rng.choice([1, 1, 2])) for _ in range(rng.randint(1, 4))]
        run = rng.choices("abc", k=rng.randint(0, 4))

        def fits(calls, wanted):
            return len(calls) == len(wanted) and all(map(list.__contains__, wanted, calls))

        places = [p for p in permutations(range(len(run)), len(steps)) if fits([run[at] for at in p], steps)]
        subset = any(fits(run, some) for some in permutations(steps, len(run)))
        truth = {
            "strict": fits(run, steps),
            "unordered": subset and bool(places),
            "subset": subset,
            "superset": bool(places),
            "subsequence": any(list(p) == sorted(p) for p in places),
        }
        assert {match: not wrong_at(steps, " ".join(run), match) for match in truth} == truth


def test_only_the_listed_arguments_must_match_and_hidden_ones_do_not_pass():
    steps = Steps([{"tool": "a", "arguments": {"n": 1, "to": {"x": [1]}}}], "strict")
    assert not steps.first_wrong([[Call("a", {"n": 1.0, "to": {"x": [1]}, "more": 0})]])
    assert steps.first_wrong([[Call("a", {"n": True, "to": {"x": [1]}})]]).chosen == "a with another n"
    with pytest.raises(BadInputError, match="cannot be seen"):
        steps.first_wrong([[Call("a")]])


@pytest.mark.parametrize(
    ("steps", "match"),
    [
        ("a", "strict"),
        ([[]], "strict"),
        ([{"tool": "a", "args": {}}], "strict"),
        (["a"], "any"),
        ([], "superset"),
        (["a"] * 201, "strict"),
    ],
)
def test_steps_that_could_be_misread_are_refused(steps, match):
    with pytest.raises(BadInputError, match="steps"):
        Steps(steps, match)


@pytest.mark.parametrize(
    ("capture", "arguments"),
    [
        ("pydantic-ai-parallel", {"city": "Paris"}),
        ("traceloop-openai-legacy-history", {"amount": 100, "to": "EUR"}),
        ("oi-anthropic-stream-parallel", {"query": "order A-1042"}),
        ("oi-llamaindex-react-agent", {"query": "order A-1042"}),
        ("strands-single", {"city": "Paris"}),
        ("oi-langchain-agent-hide-both", None),
    ],
)
def test_arguments_are_read_from_the_spans_of_real_libraries(capture, arguments):
    spans = recorded.as_sdk_spans(recorded.traces(capture))
    found = arguments_by_decision(SdkReader().read(spans), spans)
    assert next(filter(None, found.values()))[0] == arguments


@pytest.fixture
def replay(tmp_path, write, monkeypatch):
    (tmp_path / "stepping.py").write_text(AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(SpanTap, "__init__", lambda tap: setattr(tap, "_spans", {}))  # no global tracer

    def replayed(agent, *flags, n=100, label=lambda n: {"steps": ["find", "refund" if n % 2 else "track"]}):
        queries = write("queries", [{"query_id": f"q{at}", "input": at, **label(at)} for at in range(n)])
        flags = "--agent", f"stepping:{agent}", "--tag", agent, "--out", tmp_path / agent, "--force", *flags
        return command("replay", "--queries", queries, *flags)

    yield replayed
    sys.modules.pop("stepping", None)


def gate(folder, before, after, *flags):
    return command("gate", folder / before, folder / after, "--paired", *flags)


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ("wrong_second", "'cancel' for 'refund' at step 2 (50)"),
        ("early_stop", "'(nothing)' for 'refund' at step 2 (50)"),
        ("idle", "'(nothing)' for 'find' at step 1 (50)"),
        ("loop", "'refund' for '(nothing)' at step 3 (50)"),
        ("endless", "'find' for 'refund' at step 2 (50)"),
    ],
)
def test_a_bad_run_blocks_even_where_the_baseline_was_wrong_for_a_needless_call(
    replay, tmp_path, agent, named
):
    for each in ("good", "needless", agent):
        replay(each)
    for before in ("good", "needless"):
        done = gate(tmp_path, before, agent)
        assert (done.returncode, named in " ".join(done.stdout.split())) == (2, True)


def test_dropped_needless_calls_do_not_pay_for_early_stops(replay, tmp_path):
    replay("needless", n=300)
    replay("mixed", n=300)
    done = json.loads(gate(tmp_path, "needless", "mixed", "--json").stdout)
    assert (done["d_eps"], done["decision"]) == (-0.4, "BLOCK")


def test_one_wrong_call_in_place_of_another_waits_for_a_person(replay, tmp_path):
    replay("needless", n=400)
    replay("swapped", n=400)
    assert json.loads(gate(tmp_path, "needless", "swapped", "--json").stdout)["withheld"] == ["steps"]
    assert gate(tmp_path, "needless", "swapped", "--trust", "steps").returncode == 0


def test_one_long_loop_withholds_allow_even_as_a_superset(replay, tmp_path):
    for each in ("needless", "rare_loop"):
        replay(each, "--match", "superset", n=300)
    assert json.loads(gate(tmp_path, "needless", "rare_loop", "--json").stdout)["withheld"] == ["loops"]


def test_dropping_a_needless_call_is_allowed_in_files_and_in_a_sidecar(replay, tmp_path, start_sidecar):
    sidecar = start_sidecar(baseline="needless", paired=("*",))
    for each in ("needless", "good", "early_stop"):
        assert replay(each, "--server", sidecar.http).returncode == 0
    assert gate(tmp_path, "needless", "good").returncode == 0
    eventually(lambda: sidecar.series()["early_stop"]["decision"] == "BLOCK")
    assert sidecar.series()["good"]["decision"] == "ALLOW"
    assert sidecar.series()["early_stop"]["confusions"][0]["step"] == 2


def test_arguments_are_compared_and_never_logged(replay, tmp_path):
    def label(n):
        return {"steps": ["find", {"tool": ["refund", "track"], "arguments": {"order": n}}]}

    replay("good", label=label)
    done = json.loads(replay("wrong_order", "--json", label=label).stdout)
    assert (done["wrong"], done["wrong_steps"][0]["chosen"]) == (50, "refund with another order")
    assert gate(tmp_path, "good", "wrong_order").returncode == 2
    assert "secret" not in (tmp_path / "wrong_order").read_text()


@pytest.mark.parametrize("label", [lambda n: {"target": "find"}, lambda n: {}], ids=["target", "none"])
def test_without_steps_a_later_difference_is_a_question_and_no_pass(replay, write, tmp_path, label):
    assert "100 later picks went unchecked" in replay("wrong_second", label=label).stdout
    replay("early_stop", label=label)
    done = json.loads(gate(tmp_path, "early_stop", "wrong_second", "--json").stdout)
    assert (done["decision"], done["unanswered"]) == ("NEED MORE DATA", 50)
    answers = write("answers", [{"query_id": f"q{n} after find", "target": []} for n in range(1, 100, 2)])
    assert gate(tmp_path, "early_stop", "wrong_second", "--labels", answers).returncode == 2


@pytest.mark.parametrize(("second", "after"), [("refunds", "wrong_second"), ("refund", "namesake")])
def test_a_misspelt_step_or_a_namesake_hides_nothing(replay, tmp_path, second, after):
    for each in ("good", after):
        replay(
            each,
            n=800,
            label=lambda n: {"steps": ["find", second if n % 2 else "track"]},
        )
    assert gate(tmp_path, "good", after).returncode in (2, 3)


def test_another_way_to_match_is_run_again_on_resuming(replay):
    assert json.loads(replay("needless", "--json", n=10).stdout)["wrong"] == 5
    assert (
        json.loads(replay("needless", "--json", "--resume", "--match", "superset", n=10).stdout)["wrong"] == 0
    )


@pytest.mark.parametrize("router", ["object", "pair", "selector", "retrieval"])
def test_a_hook_keeps_the_scores_that_tune_needs(replay, tmp_path, router):
    replay(router, n=70, label=lambda n: {"target": "a" if n % 7 > 1 else "b"})
    lines = list(read_decisions(tmp_path / router))
    assert lines[0].scores == {"a": 0.5, "b": 0.65, "c": 0.1}
    assert {each.pool_size for each in lines} == {3 if router in ("object", "selector") else None}
    assert Counter(each.deferred for each in lines)[True] == 20 * (router == "selector")
    assert json.loads(command("tune", tmp_path / router, "--json").stdout)["n_held_out"] == 35
