"""`review` on two logs, through the page's own requests."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from pickwatch.commands.recorded import Comparing, Content
from pickwatch.commands.review import open_session
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.analysis.gate import gate
from pickwatch.workbench.logs import read_labels, read_logs
from support.judges import write_jsonl
from support.review import Reviewer, reviewing, write_pairs
from support.servers import eventually, http

BROKEN, FIXED = (["search"], ["refund"]), (["refund"], ["search"])


def gated(folder):
    logs = read_logs(folder, None, selector=None, baseline=None, current=None)
    return gate(*logs, paired=True, labels=read_labels((), folder))


def saved(folder):
    return list(map(json.loads, (folder / "labels.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(("pair", "verdict"), [(BROKEN, "BLOCK"), (FIXED, "ALLOW")])
def test_it_stops_early_with_the_verdict_that_gate_then_gives(tmp_path, pair, verdict):
    write_pairs(tmp_path, [pair] * 30)
    with reviewing(tmp_path) as address:
        result = Reviewer(address).finish()
    assert result["verdict"] == gated(tmp_path).decision == verdict
    assert len(saved(tmp_path)) == 30 - gated(tmp_path).unanswered < 20
    if verdict == "BLOCK":
        [skill] = result["skills"]
        assert (skill["name"], skill["count"]) == ("search", len(saved(tmp_path)))
        assert all("lamp" in each["request"] and each["picked"] == "refund" for each in skill["examples"])


def test_nothing_tells_who_picked_what_until_the_answer_is_in(tmp_path):
    questions = []
    for pair in (BROKEN, FIXED):
        write_pairs(tmp_path, [pair] * 12)
        (tmp_path / "labels.jsonl").unlink(missing_ok=True)
        with reviewing(tmp_path) as address:
            ann, shown = Reviewer(address), {}
            assert ann.state["last"] is None
            while key := ann.state["key"]:
                shown[key] = ann.question
                assert ann.answer("unsure")["last"]["picks"] == []
            ann.undo()
            ann.answer("both")
        questions.append(shown)
        revealed = [(each["tag"], each["names"]) for each in ann.state["last"]["picks"]]
        assert revealed == list(zip(("old-tag", "new-tag"), pair, strict=True))
    assert questions[0] == questions[1]
    assert {each["picks"][0][0] for each in shown.values()} == {"search", "refund"}


@pytest.mark.parametrize(
    ("pair", "choice", "wrong"),
    [
        (BROKEN, {"choice": "both"}, [False, False]),
        (BROKEN, {"choice": "nothing"}, [True, True]),
        (BROKEN, {"choice": "tool", "tool": "escalate"}, [True, True]),  # which neither version ever picks
        ((["search"], []), {"choice": "both"}, [False, False]),
        (([], ["search"]), {"choice": "nothing"}, [False, True]),
        ((["a|b"], ["search"]), {"choice": "tool", "tool": "a|b"}, [False, True]),
    ],
)
def test_gate_reads_each_kind_of_answer_as_the_page_does(tmp_path, pair, choice, wrong):
    write_pairs(tmp_path, [pair], alike=6)
    with reviewing(tmp_path) as address:
        state = Reviewer(address).ask("answer", **choice)
    assert [each["is_wrong"] for each in state["last"]["picks"]] == wrong
    result = gated(tmp_path)
    assert (result.unanswered, result.d_eps > 0) == (0, wrong[1] > wrong[0])


def test_what_cannot_be_told_stays_open_and_can_be_answered_later(tmp_path):
    write_pairs(tmp_path, [FIXED] * 12, alike=150)
    with reviewing(tmp_path) as address:
        ann = Reviewer(address)
        while ann.state["key"]:
            ann.answer("unsure")
        assert (ann.state["result"]["verdict"], ann.state["progress"]["unsure"]) == ("NEED MORE DATA", 12)
        assert gated(tmp_path).unanswered == 12
        since = ann.state["time"]
        while ann.ask("look", skips_since=since)["key"]:
            ann.answer_truly()
    assert (ann.state["result"]["verdict"], len(saved(tmp_path))) == ("ALLOW", 12)


def test_undo_takes_back_a_verdict_and_touches_no_other_line(tmp_path):
    write_pairs(tmp_path, [FIXED] * 20)
    theirs = {"query_id": "q0", "target": "search", "note": "from a sheet"}
    (tmp_path / "labels.jsonl").write_text(json.dumps(theirs))
    with reviewing(tmp_path) as address:
        ann, bob = Reviewer(address), Reviewer(address, "bob")
        assert ann.finish()["verdict"] == "ALLOW"
        key, before = ann.state["last"]["key"], saved(tmp_path)
        bob.ask("undo", key=key)
        assert saved(tmp_path) == before
        assert (ann.undo()["key"], ann.state["result"]) == (key, None)
        assert gated(tmp_path).decision == "NEED MORE DATA"
        while ann.state["last"]:
            ann.undo()
    assert saved(tmp_path) == [theirs]


def test_reviewers_on_two_servers_get_different_items_and_double_nothing(tmp_path):
    write_pairs(tmp_path, [BROKEN, FIXED] * 12, alike=30)

    def work(reviewer):
        while reviewer.state["key"]:
            reviewer.answer_truly()

    with reviewing(tmp_path) as one, reviewing(tmp_path) as other:
        reviewers = [Reviewer(one), Reviewer(one, "bob"), Reviewer(other, "eve")]
        ann, bob, _ = reviewers
        assert len({each.state["key"] for each in reviewers}) == 3
        key = ann.state["key"]
        ann.answer_truly()
        assert ann.post("answer", key=key, choice="tool", tool="search").json()["notice"] is None
        assert "first, with search" in bob.post("answer", key=key, choice="nothing").json()["notice"]
        list(ThreadPoolExecutor().map(work, reviewers))
    assert sorted((each["query_id"], each["target"]) for each in saved(tmp_path)) == sorted(
        (f"q{at}", "search") for at in range(24)
    )


def test_the_verdict_follows_logs_that_change_and_is_withheld_if_they_break(tmp_path):
    write_pairs(tmp_path, [], alike=450)
    with reviewing(tmp_path) as address:
        ann = Reviewer(address)
        assert ann.state["result"]["verdict"] == "ALLOW"
        write_pairs(tmp_path, [BROKEN] * 30, alike=450)
        assert eventually(lambda: ann.ask("look")["key"])
        assert ann.state["result"] is None
        (tmp_path / "after.jsonl").write_text("{broken")
        assert "after.jsonl" in eventually(lambda: ann.ask("look")["trouble"])


def test_a_later_step_shows_the_earlier_ones_and_a_target_is_never_shown(tmp_path):
    write_pairs(tmp_path, [], alike=3)
    for name, second in (("before", "refund"), ("after", "weather")):
        steps = enumerate(("search", second), 1)
        lines = (
            {"query_id": "a after b", "chosen": pick, "ts": at, "trace_id": "a" * 32} for at, pick in steps
        )
        write_jsonl(tmp_path / f"{name}.jsonl", lines)
    said = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {}}]}
    ]
    write_jsonl(tmp_path / "queries.jsonl", [{"query_id": "a after b", "input": said, "target": "hidden"}])
    with reviewing(tmp_path) as address:
        ann = Reviewer(address)
    assert [each["text"] for each in ann.question["messages"]] == [
        "Hi\n(an image)",
        "Has called, in this order: search",
    ]
    assert "hidden" not in json.dumps(ann.state)


def test_a_deferral_or_a_whole_shortlist_is_never_offered_as_the_answer(tmp_path):
    write_pairs(tmp_path, [BROKEN] * 2, alike=0)
    lines = [{"deferred": True}, {"shortlist": ["weather", "refund"]}]
    write_jsonl(
        tmp_path / "after.jsonl", ({"query_id": f"q{at}", "chosen": None} | lines[at] for at in (0, 1))
    )
    with reviewing(tmp_path) as address:
        ann, offered = Reviewer(address), []
        while ann.state["key"]:
            offered.append(sorted(ann.question["picks"]))
            assert not any("(" in tool["name"] for tool in ann.question["tools"])
            ann.answer_truly()
    assert sorted(offered) == [[["refund"], ["search"]], [["search"]]]
    assert gated(tmp_path).unanswered == 0


def test_only_the_page_itself_is_answered(tmp_path):
    write_pairs(tmp_path, [BROKEN], alike=3)
    with reviewing(tmp_path) as address:
        place, ann = urlsplit(address), Reviewer(address)
        body = {"reviewer": "ann", "key": ann.state["key"], "choice": "first"}
        assert place.hostname == "127.0.0.1"
        for url, headers, status in (
            (f"http://{place.netloc}/", {}, 403),
            (f"http://{place.netloc}/{'x' * 32}/", {}, 403),
            (address, {"Host": f"example.test:{place.port}"}, 403),
            (address, {"Origin": "http://example.test"}, 403),
            (address, {"Origin": "http://127.0.0.1:1"}, 403),
            (address, {"Origin": "null"}, 403),
            (address, {"Content-Type": "text/plain"}, 400),
        ):
            assert http.request("POST", url + "answer", json=body, headers=headers).status == status
        assert http.request("GET", address, headers={"Host": "localhost:9"}).status == 200  # through a tunnel
        assert http.request("GET", address[:-1], redirect=False).headers["Location"] == place.path
        for fields in (
            {"choice": "tool", "tool": "typo"},
            {"choice": "first", "key": "0"},
            {"tool": "x" * 20_000},
            {},
        ):
            assert ann.post("answer", **fields).status == 400
    assert not (tmp_path / "labels.jsonl").exists()


@pytest.mark.parametrize(
    ("out", "content", "cause"),
    [
        ("after.jsonl", {"queries": "queries.jsonl"}, "holds decisions"),
        ("queries.jsonl", {"queries": "queries.jsonl"}, "would go into the file of queries"),
        ("sheet.csv", {"queries": "queries.jsonl"}, "a .jsonl file"),
        ("labels.jsonl", {}, "--queries or --recording"),
    ],
)
def test_a_mistake_is_refused_before_the_page_opens(tmp_path, out, content, cause):
    write_pairs(tmp_path, [BROKEN], alike=3)
    content = Content(**{name: tmp_path / file for name, file in content.items()})
    with pytest.raises(BadInputError, match=cause):
        open_session(tmp_path, None, tmp_path / out, None, content, Comparing())


def test_choosing_the_longer_of_two_picks_makes_a_dropped_call_wrong(tmp_path):
    write_pairs(tmp_path, [(["search", "refund"], ["search"])] * 30)
    with reviewing(tmp_path) as address:
        ann = Reviewer(address)
        while ann.state["result"] is None:
            ann.answer("first" if len(ann.question["picks"][0]) == 2 else "second")
    assert gated(tmp_path).decision == "BLOCK"
