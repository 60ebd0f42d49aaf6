import gzip
import json

import pytest

from pickwatch.collector.client.push import push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.logs import count_units, read_log
from support.forked import pickwatch
from support.servers import free_port
from support.terminal import command

RIGHT = {"chosen": "search", "pool_size": 3, "target": "search"}
WRONG = {"chosen": "refund", "pool_size": 3, "target": "search"}


def lines(*records):
    return "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records)


def counts(sidecar):
    return {s.tag: (s.selections, s.labelled, s.wrong) for s in sidecar.monitor.snapshot().series}


@pytest.fixture
def push(sidecar, tmp_path):
    def send(content, name="log.jsonl", **defaults):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return push_file(tmp_path / name, Client(sidecar.http), defaults)

    return send


def test_equal_lines_all_count_and_the_same_file_counts_once(sidecar, push):
    log = lines(*[RIGHT] * 4_500, WRONG)
    assert push(log).accepted == 4_501
    push(gzip.compress(log.encode()), "log.jsonl.gz")
    push("\ufeff\n" + log.replace("\n", "\r\n\r\n").replace(": ", ":").replace("3", '"3"'))
    assert counts(sidecar) == {"untagged": (4_501, 4_501, 1)}


def test_files_that_begin_alike_share_no_ids(sidecar, push):
    push(lines(RIGHT, RIGHT))
    push(lines(RIGHT, WRONG))
    assert counts(sidecar) == {"untagged": (4, 4, 1)}


def test_a_log_that_has_grown_counts_only_its_new_lines(sidecar, push):
    for length in (2, 3, 3, 7):
        push(lines(WRONG, *[RIGHT] * length))
    push(lines(WRONG, *[RIGHT] * 7), "copy.jsonl")
    assert counts(sidecar) == {"untagged": (8, 8, 1)}


def test_a_grown_log_is_known_on_a_machine_that_never_pushed_it(sidecar, tmp_path):
    for length in (30, 45):
        home = {"HOME": str(tmp_path / f"runner-{length}")}
        log = lines(WRONG, *[RIGHT] * length)
        assert pickwatch("push", "-", "--server", sidecar.http, stdin=log, env=home).returncode == 0
    assert counts(sidecar) == {"untagged": (46, 46, 1)}
    assert sum(sidecar.monitor.snapshot().labels.values()) == 46  # and its marks are no labels


def test_logs_that_part_after_many_equal_lines_count_in_full_as_they_grow(sidecar, push, monkeypatch):
    monkeypatch.setattr("pickwatch.collector.client.line_ids._IDS_PER_REQUEST", 7)
    logs = [[RIGHT] * 30 + [WRONG], [RIGHT] * 20 + [WRONG] * 3, [RIGHT] * 20 + [WRONG, RIGHT]]
    for more in ([], [], [WRONG, RIGHT]):
        for log in logs:
            push(lines(*log, *more))
    assert counts(sidecar) == {"untagged": (82, 82, 8)}


def test_a_short_log_grows_into_only_one_of_those_that_begin_with_it(sidecar, push):
    logs = [[RIGHT] * 2, *([RIGHT] * length + [WRONG] for length in (6, 2, 4, 8))]
    for log in logs * 2:
        push(lines(*log))
    assert counts(sidecar) == {"untagged": (24, 24, 4)}


def test_logs_that_begin_like_those_of_another_tag_count_in_full(sidecar, push):
    logs = [[RIGHT] * 4 + end for end in ([RIGHT] * 2, [WRONG, RIGHT], [WRONG, WRONG])]
    for tag, some in (("v1", logs[:2]), ("v2", logs[1:] * 2)):
        for log in some:
            push(lines(*log), tag=tag)
    assert counts(sidecar) == {"v1": (12, 12, 1), "v2": (12, 12, 3)}


def test_an_earlier_state_of_a_log_adds_nothing(sidecar, push):
    for length in (9, 4, 6):
        push(lines(WRONG, *[RIGHT] * length))
    assert counts(sidecar) == {"untagged": (10, 10, 1)}


def test_a_sheet_from_a_grown_log_finds_its_decisions(sidecar, push, tmp_path):
    picks = [{"chosen": name} for name in "aaab"]
    push(lines(*picks[:2], {"chosen": "c"}), tag="v1")
    for length in (3, 4):
        push(lines(*picks[:length]), tag="v2")
    rows = pickwatch("sample", tmp_path / "log.jsonl", "--jsonl").stdout.splitlines()
    push(lines(*[json.loads(row) | {"correct": "no"} for row in rows]), "sheet.jsonl", tag="v2")
    assert counts(sidecar) == {"v1": (3, 0, 0), "v2": (4, 4, 4)}


def test_a_push_and_a_report_draw_the_same_pick_of_each_conversation(sidecar, push, tmp_path):
    log = [pick | {"conversation_id": at} for pick in (RIGHT, WRONG, RIGHT) for at in range(200)]
    for length in (250, 600):
        push(lines(*log[:length]))
    [series] = sidecar.monitor.snapshot().series
    drawn = []
    count_units(read_log(tmp_path / "log.jsonl"), lambda each: drawn.append(each.labels.gold.wrong))
    assert (series.selections, series.counted, series.eps) == (600, 200, sum(drawn) / 200)


def test_a_varied_log_is_known_after_it_was_rotated(sidecar, push):
    log = lines(*[RIGHT | {"pool_size": size} for size in range(1, 31)])
    push(log)
    push(gzip.compress((log + lines(WRONG)).encode()), "log.1.gz")
    assert counts(sidecar) == {"untagged": (31, 31, 1)}


def test_a_log_that_the_first_release_pushed_counts_once(sidecar, push):
    log = [RIGHT | {"signals": {"a": 1}}, WRONG]
    as_released = [each | {"event_id": f"6d6965b8b16f754dc6dc83da-{at}"} for at, each in enumerate(log, 1)]
    sidecar.post_lines("/v1/events", as_released)
    for more in (0, 0, 3, 5):
        push(lines(*log, *[RIGHT] * more))
    assert counts(sidecar) == {"untagged": (7, 7, 1)}


@pytest.mark.parametrize(
    "body",
    [b"{}", b"[1]", b'["a"', json.dumps(["a"] * 10_001).encode()],
    ids=["object", "number", "cut", "long"],
)
def test_a_bad_question_about_ids_is_refused(sidecar, body):
    assert sidecar.post("/v1/held", body, "application/json").status == 400


def test_a_table_of_labels_needs_its_source_and_may_have_blank_rows(sidecar):
    traces = ["ab" * 16, "cd" * 16, "ef" * 16]
    sidecar.post_lines("/v1/events", [{"chosen": "a", "trace_id": each, "event_id": each} for each in traces])
    table = f"Trace ID;Expected tool\n0x{traces[0]};a\ntr-{traces[1]};b\n{traces[2]};\n"
    refused = pickwatch("push", "-", "--server", sidecar.http, stdin=table)
    assert (refused.returncode, "--label-source" in refused.stderr) == (1, True)
    taken = pickwatch("push", "-", "--label-source", "gold", "--server", sidecar.http, stdin=table)
    assert (taken.returncode, taken.stdout) == (0, "-: 2 accepted, 0 refused, 1 left blank\n")
    assert counts(sidecar) == {"untagged": (3, 2, 1)}


def test_a_label_added_to_a_log_leaves_its_ids_alone(sidecar, push):
    log = lines(RIGHT, {"chosen": "refund", "event_id": "e1"})
    push(log)
    push(log + lines({"event_id": "e1", "wrong": True, "label_source": "gold"}))
    assert counts(sidecar) == {"untagged": (2, 2, 1)}


def test_the_default_tag_fills_only_gaps_and_tells_recurring_ids_apart(sidecar, push):
    for tag, target in (("v1", "search"), ("v2", "refund")):
        label = {"event_id": "q1", "target": target, "label_source": "gold"}
        push(
            lines(label, {"chosen": "search", "event_id": "q1"}, {**RIGHT, "tag": "v0", "event_id": 7}),
            tag=tag,
        )
    assert counts(sidecar) == {"v0": (1, 1, 0), "v1": (1, 1, 0), "v2": (1, 1, 1)}


def test_bad_lines_are_named_and_cost_no_others(sidecar):
    sourceless, expired = {"event_id": "e1", "target": "search"}, {**RIGHT, "ts": 1}
    log = lines(RIGHT, "{broken", "", {"pool_size": 3}, sourceless, "[1]", expired, WRONG)
    result = pickwatch("push", "-", "--tag", "v1", "--server", sidecar.http, stdin=log)
    assert (result.returncode, result.stdout) == (1, "-: 2 accepted, 5 refused\n")
    for cause in ("line 2", "line 4", "`chosen`", "line 5", "label_source", "line 6", "beyond the retention"):
        assert cause in result.stderr
    assert "corrected lines in a file of their own" in result.stderr
    assert counts(sidecar) == {"v1": (2, 2, 1)}


def test_a_flood_of_bad_lines_is_counted_in_full_and_shown_in_part(push):
    report = push(lines(*["nonsense"] * 500))
    assert (report.refused, len(report.errors)) == (500, 20)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.jsonl.gz", gzip.compress(lines(*[RIGHT] * 5_000).encode(), mtime=0)[:-12], "ended before"),
        ("wide.jsonl", lines(RIGHT).encode("utf-16"), "not UTF-8"),
        ("sheet.xlsx", b"PK", "save it as CSV"),
        ("other.csv", b"tool,note\na,a\n", "no header that names its columns"),
    ],
)
def test_an_unreadable_file_sends_nothing(sidecar, push, name, content, cause):
    with pytest.raises(BadInputError, match=cause):
        push(content, name)
    assert counts(sidecar) == {}


def test_an_empty_file_is_pointed_out(push):
    assert push("\n").errors == ["there is nothing in it to send"]


def test_several_files_are_reported_apart(sidecar, tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(RIGHT))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines(WRONG, WRONG).encode()))
    result = pickwatch("push", "a.jsonl", "b.jsonl.gz", env={"PICKWATCH_HTTP": sidecar.http}, cwd=tmp_path)
    assert result.returncode == 0
    assert result.stdout == "a.jsonl: 1 accepted, 0 refused\nb.jsonl.gz: 2 accepted, 0 refused\n"


def test_a_dead_server_the_wrong_port_and_a_missing_file_are_one_line_each(sidecar, tmp_path, monkeypatch):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    (log := tmp_path / "log.jsonl").write_text(lines(RIGHT))
    for file, server, cause in (
        (log, f"127.0.0.1:{free_port()}", "no answer from a sidecar"),
        (log, sidecar.metrics, "this is the read port"),
        ("missing.jsonl", sidecar.http, "missing.jsonl"),
    ):
        result = command("push", file, "--server", server)
        [message] = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in message
