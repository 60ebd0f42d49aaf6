import json
import threading
from pathlib import Path

import pytest

from pickwatch.events.identity import hash_rank
from support.shadowing import (
    DELTA,
    TOOLS,
    answer,
    called,
    completion,
    endpoint,
    id_of,
    lines,
    queries,
    record,
    route,
    run,
    shadow,
    tool,
    written,
)

pytestmark = pytest.mark.usefixtures("own_folder")
WAIT = "NEED MORE DATA"


def gate():
    return run("gate", "v2", "--delta", DELTA).said


def with_a_rare_tool():
    """Its eight calls all come after the first 115 in the order of calling."""
    in_order = sorted(
        [*queries(160), *(f"cancel {n}" for n in range(60))], key=lambda each: hash_rank(id_of(each))
    )
    rare = [query for query in in_order[170:] if query.startswith("cancel")][:8]
    return record([*queries(160), *rare], [*TOOLS, tool("cancel")])


class TestVerdicts:
    def test_a_harmless_change_is_allowed_with_no_label_and_few_calls(self):
        asked = record(queries(150))
        done = shadow("--add-tools", written("more.json", [tool("news")]))
        assert (done.returncode, done.said["decision"]) == (0, "ALLOW")
        assert "at most 150 calls" in done.stderr
        before, after = lines("v2/before.jsonl"), lines("v2/after.jsonl")
        first = sorted(asked, key=hash_rank)[: len(called)]
        assert [each["query_id"] for each in before] == [each["query_id"] for each in after] == first
        assert len(called) <= 75
        assert {(each["tag"], each["pool_size"]) for each in after} == {("v2", 5)}

    def test_an_mcp_server_that_steals_is_blocked_once_the_disagreements_are_answered(self):
        asked = record(queries(100))
        listed = {"result": {"tools": [{"name": "thief", "description": "orders/1", "inputSchema": {}}]}}
        done = shadow("--add-tools", written("more.json", listed))
        assert (done.returncode, "sample --paired" in done.said["reason"]) == (3, True)
        answer("v2", asked)
        [change] = (result := gate())["tool_changes"]
        assert result["decision"] == "BLOCK"
        assert (change["tool"], change["change"], change["took"] > 0) == ("thief", "added", True)
        assert {each["trace_id"] for each in result["examples"]} <= {each[:32] for each in asked}
        assert result["examples"]
        assert not any("orders 1" in path.read_text() for path in Path("v2").iterdir())

    def test_a_rare_tool_whose_queries_a_new_one_steals_is_found(self):
        with_a_rare_tool()
        done = shadow("--add-tools", written("more.json", [tool("thief", "cancel/1")]))
        assert done.said["withheld"] == ["lost_picks"]

    def test_a_rare_tool_that_still_works_costs_only_a_few_calls(self):
        with_a_rare_tool()
        done = shadow()
        assert (done.said["decision"], len(called) - done.said["pairs"]) == ("ALLOW", 3)

    def test_a_run_that_stops_short_of_such_a_tool_is_not_allowed_by_gate_either(self):
        with_a_rare_tool()
        flags = "--tools", written("tools.json", TOOLS), "--delta", 0.2
        assert shadow(*flags[:2], "--max-calls", 100).said["decision"] == WAIT
        result = run("gate", "v2", *flags[2:]).said
        assert (result["decision"], "cancel" in result["reason"]) == (WAIT, True)

    def test_a_rare_tool_whose_calls_all_fail_is_not_allowed(self):
        with_a_rare_tool()
        with endpoint(
            lambda request: "cancel" in request["messages"][0]["content"] and (400, {}, {})
        ) as server:
            done = shadow("--all", endpoint=server.url)
        assert (done.said["decision"], "cancel" in done.said["reason"]) == (WAIT, True)

    def test_a_call_of_a_tool_that_is_gone_is_no_agreement(self):
        asked = record(queries(80))
        with endpoint(
            lambda request: (200, {}, completion(request["messages"][0]["content"].split()[0]))
        ) as server:
            assert (
                shadow("--tools", written("tools.json", TOOLS[1:]), endpoint=server.url).said["decision"]
                == WAIT
            )
        answer("v2", asked)
        assert gate()["decision"] == "BLOCK"

    def test_a_renamed_tool_agrees(self):
        record(queries(100))
        tools = written("tools.json", [tool("purchases", "orders"), *TOOLS[1:]])
        assert shadow("--tools", tools, "--renamed", "orders=purchases").said["decision"] == "ALLOW"

    def test_calls_that_cannot_be_rebuilt_count_against_allow_and_are_not_paid_for_in_vain(self):
        record(queries(150), hidden=queries(30))
        done = shadow()
        assert (done.said["decision"], "unmatched" in done.said["withheld"]) == (WAIT, True)
        assert "30 could not be rebuilt: the input was not recorded" in done.stderr
        assert len(called) < 100
        assert shadow("--only-rebuilt").said["decision"] == "ALLOW"


class TestEndpoint:
    def test_the_request_has_the_changes_and_the_key_is_written_nowhere(self, monkeypatch):
        monkeypatch.setenv("PICKWATCH_MODEL_KEY", "sk-secret")
        record(["orders 1"])
        Path("system.txt").write_text("Be brief.")
        with endpoint() as server:
            flags = "--model", "new", "--system", "system.txt", "--request", '{"seed": 7}'
            done = shadow(*flags, endpoint=server.url)
        [(_, headers, request)] = server.asked
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "orders 1"}]
        assert request == {"messages": messages, "model": "new", "seed": 7, "tools": TOOLS}
        assert headers["Authorization"] == "Bearer sk-secret"
        kept = done.stderr + "".join(path.read_text() for path in Path("v2").iterdir())
        assert "secret" not in kept
        assert "Be brief" not in kept

    @pytest.mark.parametrize(
        ("reply", "is_asked_again"),
        [
            ((400, {}, {"error": {"code": "context_length_exceeded", "message": "orders 3"}}), True),
            ((200, {}, {"error": "overloaded"}), True),
            ((200, {}, completion(finish="length")), False),
        ],
    )
    def test_a_call_that_fails_counts_against_allow(self, reply, is_asked_again):
        record(queries(56))
        with endpoint(
            lambda request: request["messages"][0]["content"].startswith("orders") and reply
        ) as server:
            done = shadow("--all", endpoint=server.url)
            assert (done.said["decision"], "14 failed" in done.stderr) == (WAIT, True)
            assert "orders 3" not in done.stderr
            server.reply = lambda request: None
            flags = [] if is_asked_again else ["--resume"]
            assert shadow(*flags, endpoint=server.url).said["decision"] == (
                "ALLOW" if is_asked_again else WAIT
            )
        assert len(server.asked) == 56 + 14 * is_asked_again

    def test_a_wrong_key_stops_it_early(self):
        record(queries(60))
        with endpoint(lambda request: (401, {}, {})) as server:
            done = shadow(endpoint=server.url)
        assert (done.returncode, "PICKWATCH_MODEL_KEY" in done.stderr) == (1, True)
        assert len(server.asked) <= 14

    @pytest.mark.parametrize(
        "header", [{"Retry-After": "0.2"}, {"retry-after-ms": "200", "Retry-After": "900"}]
    )
    def test_it_waits_as_long_as_it_is_told(self, header):
        record(queries(2))
        with endpoint(lambda request: len(server.asked) == 1 and (429, header, {})) as server:
            done = shadow("--workers", 1, endpoint=server.url)
        assert server.asked[1][0] - server.asked[0][0] >= 0.2
        assert done.said["pairs"] == 2

    def test_a_wait_of_hours_ends_the_run(self):
        record(queries(30))
        with endpoint(lambda request: (429, {"Retry-After": "7200"}, {})) as server:
            done = shadow("--workers", 1, endpoint=server.url)
        assert (done.returncode, len(server.asked), "120 minutes" in done.stderr) == (1, 1, True)

    def test_a_slow_call_holds_up_no_other(self):
        record(queries(100))
        all_in = threading.Event()

        def reply(request):
            if len(server.asked) == 100:
                all_in.set()
            if request is server.asked[0][2]:
                server.was_overtaken = all_in.wait(20)

        with endpoint(reply) as server:
            shadow("--workers", 8, endpoint=server.url)
        assert server.was_overtaken


class TestSpending:
    def test_a_dry_run_makes_no_call_and_no_folder(self):
        record(queries(20))
        done = shadow("--dry-run")
        assert (done.returncode, called, Path("v2").exists()) == (0, [], False)
        assert "at most 20 calls" in done.stderr

    def test_a_budget_holds_and_the_next_run_pays_for_nothing_twice(self):
        record(queries(60))
        with endpoint() as server:
            assert shadow("--max-calls", 21, "--workers", 8, endpoint=server.url).said["pairs"] == 21
            assert shadow("--max-total-tokens", 1050, "--workers", 1, endpoint=server.url).said["pairs"] == 31
            with Path("v2/replies.jsonl").open("a") as file:
                file.write('{"key": "cut sh')
            assert shadow("--all", endpoint=server.url).said["pairs"] == 60
        assert len({json.dumps(request) for *_, request in server.asked}) == len(server.asked) == 60

    def test_a_finished_run_does_not_speak_for_a_model_that_may_have_changed(self):
        record(queries(60))
        with endpoint() as server:
            assert shadow(endpoint=server.url).said["decision"] == "ALLOW"
            server.reply = lambda request: (401, {}, {})
            assert (shadow(endpoint=server.url).returncode, gate()["decision"]) == (1, WAIT)
            server.asked.clear()
            assert (shadow("--resume", endpoint=server.url).said["decision"], server.asked) == ("ALLOW", [])
            server.reply = lambda request: (200, {}, completion("orders"))
            assert shadow("--max-calls", 20, endpoint=server.url).said["pairs"] == 20
            assert shadow(endpoint=server.url).said["disagreements"] == 45
        assert len(server.asked) == 60

    @pytest.mark.parametrize(
        ("reply", "disagreements"),
        [
            (lambda request: completion("orders"), 45),
            (lambda request: completion(route(request)) | {"model": "b"}, 0),
        ],
        ids=["other picks", "another name"],
    )
    def test_a_model_that_changed_during_a_pause_is_asked_everything(self, reply, disagreements):
        record(queries(60))
        with endpoint() as server:
            shadow("--max-calls", 30, endpoint=server.url)
            server.reply = lambda request: (200, {}, reply(request))
            done = shadow(endpoint=server.url)
        assert (done.said["disagreements"], len(server.asked)) == (disagreements, 30 + 60)
        assert "dropped 30 earlier replies" in done.stderr

    def test_another_candidate_takes_neither_the_folder_nor_the_replies(self):
        record(queries(8))
        shadow()
        more = "--add-tools", written("more.json", [tool("thief", "orders/1")])
        assert "another job" in shadow(*more).stderr
        assert shadow(*more, "--force").said["disagreements"] == 2

    @pytest.mark.parametrize(
        ("flags", "document", "cause"),
        [
            (["--endpoint", "http://127.0.0.1:1"], None, "either --endpoint or --function"),
            (["--add-tools", "given.json"], TOOLS[:1], "2 tools named 'orders'"),
            (["--add-tools", "given.json"], {"tools": TOOLS, "nextCursor": "2"}, "one page"),
            (["--tools", "given.json"], [{"name": "x"}], "tool 1 needs"),
            (["--tools", "given.json"], [], "a list of tools"),
            (["--request", '{"stream": true}'], None, "cannot set"),
            (["--baseline", "v0"], None, "choose one with --baseline"),
            (["--alpha", "2"], None, "alpha"),
        ],
    )
    def test_bad_input_costs_no_call(self, flags, document, cause):
        record(queries(4))
        written("given.json", document)
        done = shadow(*flags)
        assert (done.returncode, called) == (1, [])
        assert cause in done.stderr
