import gzip
import json

import pytest

from pickwatch.collector.client.push import contents_of, push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.events.errors import BadInputError
from support.servers import free_port, pickwatch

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


def test_another_file_that_begins_with_the_same_few_lines_counts_in_full(sidecar, push):
    push(lines(*[RIGHT] * 30), "monday.jsonl")
    push(lines(*[RIGHT] * 30, WRONG), "tuesday.jsonl")
    assert counts(sidecar) == {"untagged": (61, 61, 1)}


def test_a_varied_log_is_known_after_it_was_rotated(sidecar, push):
    log = lines(*[RIGHT | {"pool_size": size} for size in range(1, 31)])
    push(log)
    push(gzip.compress((log + lines(WRONG)).encode()), "log.1.gz")
    assert counts(sidecar) == {"untagged": (31, 31, 1)}


def test_the_ids_of_a_first_push_are_those_that_old_worksheets_name(tmp_path):
    (tmp_path / "log.jsonl").write_text(lines(RIGHT | {"signals": {"a": 1}}, WRONG))
    with contents_of(tmp_path / "log.jsonl") as contents:
        assert [each.event_id for each in contents.decisions()] == [
            "6d6965b8b16f754dc6dc83da-1",
            "6d6965b8b16f754dc6dc83da-2",
        ]


def test_a_log_that_cannot_be_remembered_is_sent_with_a_warning(push, state_home):
    state_home.parent.mkdir(exist_ok=True)
    state_home.touch()
    report = push(lines(RIGHT))
    assert report.accepted == 1
    assert "would count again if it grew" in report.errors[0]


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


def test_a_dead_server_the_wrong_port_and_a_missing_file_are_one_line_each(sidecar):
    for file, server, cause in (
        ("-", f"127.0.0.1:{free_port()}", "no answer from a sidecar"),
        ("-", sidecar.metrics, "this is the read port"),
        ("missing.jsonl", sidecar.http, "missing.jsonl"),
    ):
        result = pickwatch("push", file, "--server", server, stdin=lines(RIGHT))
        [message] = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in message
