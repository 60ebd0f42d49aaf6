"""Reading and writing selection/v1."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pickwatch import Decision, DecisionLog
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.parsing import decision_from, label_from

CLEAN = Decision(
    "7", 12, target=("7", "8"), routed_ok=True, query_id="17", ts=1767225600.0, trace_id="ab" * 16
)
FIELDS = {"chosen": "7", "pool_size": 12, "target": ["7", "8"], "routed_ok": True, "query_id": "17"}
FIELDS |= {"ts": 1767225600, "trace_id": "ab" * 16}


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"chosen": 7, "target": [7, 8], "query_id": 17.0},
        {"pool_size": 12.0, "routed_ok": 1},
        {"pool_size": "12", "routed_ok": "true"},
        {"ts": "2026-01-01T01:00:00+01:00"},
        {"ts": "1767225600"},
        {"trace_id": "AB" * 16, "tag": "", "forced": None, "also_chosen": None, "unknown": {"a": 1}},
    ],
)
def test_each_spelling_gives_the_same_decision(spelling):
    assert decision_from(json.dumps(FIELDS | spelling)) == CLEAN


def test_a_time_may_be_text_from_an_array(tmp_path):
    (ts,) = np.array(["2026-01-01T00:00:00Z"])
    assert DecisionLog(tmp_path / "log.jsonl").record("a", ts=ts).ts == CLEAN.ts


def test_an_unknown_field_is_not_read_and_a_missing_pick_is_named():
    assert decision_from('{"chosen": "a", "unknown": 1e999}') == Decision("a")
    with pytest.raises(BadInputError, match="missing required field `chosen`"):
        decision_from('{"query_id": 1}')


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"chosen": True}, "chosen"),
        ({"chosen": 1.5}, "chosen"),
        ({"target": ""}, "target"),
        ({"wrong": True}, "contradicts"),
        ({"routed_ok": 2}, "routed_ok"),
        ({"pool_size": -1}, "pool_size"),
        ({"ts": "2026-01-01T00:00:00"}, "no time zone"),
        ({"ts": "yesterday"}, "RFC 3339"),
        ({"label_source": "guess"}, "label_source"),
        ({"trace_id": "abc"}, "trace_id"),
        ({"scores": {"a": "nan"}}, "scores"),
    ],
)
def test_an_unclear_field_is_named(fields, cause):
    with pytest.raises(BadInputError, match=cause):
        decision_from(json.dumps(FIELDS | fields))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"target": "a", "label_source": "gold"}, "must name its decision"),
        ({"event_id": "e", "label_source": "gold"}, "must carry"),
        ({"event_id": "e", "wrong": False}, "label_source"),
    ],
)
def test_a_label_must_be_complete(fields, cause):
    with pytest.raises(BadInputError, match=cause):
        label_from(json.dumps(fields))


@pytest.mark.parametrize(("name", "pack"), [("log.jsonl", bytes), ("log.jsonl.gz", gzip.compress)])
def test_a_file_as_windows_saves_it(tmp_path, name, pack):
    line = json.dumps(FIELDS)
    (tmp_path / name).write_bytes(pack(f"{line}\r\n\r\n{line}".encode("utf-8-sig")))
    assert list(read_decisions(tmp_path / name)) == [CLEAN, CLEAN]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.jsonl", b'{"chosen": "a"}\n\n{"pool_size": 2}\n', r"log.jsonl, line 3: .*`chosen`"),
        ("log.jsonl", '{"chosen": "a"}'.encode("utf-16"), "not UTF-8"),
        ("log.jsonl.gz", gzip.compress(b'{"chosen": "a"}\n' * 9, mtime=0)[:-9], "ended before"),
    ],
    ids=["line", "utf-16", "cut"],
)
def test_a_broken_file_names_the_place(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInputError, match=cause):
        list(read_decisions(tmp_path / name))


def test_a_log_keeps_unknown_fields_and_whole_lines_between_threads(tmp_path):
    log = DecisionLog(tmp_path / "new" / "log.jsonl")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: log.record(chosen=n, target=0, note="x" * 9000), range(100)))
    assert sum(each.gold_wrong for each in log) == 99
    first = json.loads(log.path.read_text().splitlines()[0])
    assert (first["pool_size"], len(first["note"])) == (None, 9000)


def test_a_log_does_not_take_a_decision_that_it_could_not_read_back(tmp_path):
    log = DecisionLog(tmp_path / "log.jsonl")
    with pytest.raises(BadInputError, match="contradicts"):
        log.record("a", target="b", wrong=False)
    with pytest.raises(BadInputError, match="contradicts"):
        log.extend([Decision("a"), Decision("a", target="a", wrong=True)])
    log.record("a", target="b", wrong=True)
    assert list(log) == [Decision("a", target="b", wrong=True)]
