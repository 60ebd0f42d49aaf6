import csv
import io
import json
import os
import shutil
import subprocess
import time
from collections import Counter

import pytest
from scipy.stats import chisquare

from pickwatch import Decision, DecisionLog
from pickwatch.collector.client.push import push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.sample import sample
from pickwatch.events.errors import BadInputError
from pickwatch.events.sheets.answers import answer_in, drawn_rows
from pickwatch.events.sheets.worksheet import KEY, Row, as_csv, random_sample
from support.forked import pickwatch
from support.traffic import Agent, chat, otlp, run, trace_id, unlabelled

# What spreadsheets would round, run, or read as a date.
AWKWARD = ["007", "1e5", "1234567890123456789", "1-2", "1.10", "TRUE", "=1+1", "+1", "-A1", "@SUM(1)", "'q"]
AWKWARD += ["\t=1+1", "a;=1+1", 'a,"=1+1"', "a\n=1+1", "größe 検索"]


def rows_of(text, **dialect):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""), **dialect))


def saved(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def counts(sidecar):
    return [(each.labelled, each.wrong) for each in sidecar.monitor.snapshot().series]


@pytest.fixture
def push(sidecar, tmp_path):
    def send(text, **options):
        (tmp_path / "sheet.csv").write_bytes(text.encode())
        return push_file(tmp_path / "sheet.csv", Client(sidecar.http), {}, **options)

    return send


@pytest.fixture
def rows(sidecar):
    """A blank sheet of six picks of "search"."""
    sidecar.post_lines("/v1/events", unlabelled(run("v1", 6, 0.0)))
    return rows_of(as_csv(sidecar.monitor.sample("v1", 6), None).decode())


@pytest.fixture
def awkward(sidecar):
    decisions = [Decision(name, event_id=name, tag="1.10", selector="=x") for name in AWKWARD]
    sidecar.post_lines("/v1/events", decisions)
    return as_csv(decisions, "={event_id}").decode()


def test_from_spans_to_a_sheet_to_gold(sidecar):
    traces = [Agent("v2").trace(chat("refund" if at % 3 else "search")) for at in range(30)]
    sidecar.post("/v1/traces", otlp([span for each in traces for span in each]), "application/x-protobuf")
    link = "https://phoenix.example/redirects/traces/{trace_id}"
    drawn = pickwatch("sample", "--tag", "v2", "-n", 12, "--link", link, "--server", sidecar.metrics)
    rows = rows_of(drawn.stdout)
    assert len({row["trace_id"] for row in rows} & {trace_id(each[0]) for each in traces}) == 12
    assert all(row["link"] == link.format(**row) for row in rows)
    filled = saved([row | {"target": "search"} for row in rows])
    pushed = pickwatch("push", "-", "--csv", "--server", sidecar.http, stdin=filled)
    assert (pushed.returncode, pushed.stdout) == (0, "-: 12 accepted, 0 refused\n")
    assert counts(sidecar) == [(12, sum(row["chosen"] == "refund" for row in rows))]


def test_a_log_without_ids_is_labelled_under_those_that_push_gives_it(sidecar, tmp_path):
    log, sheet = DecisionLog(tmp_path / "log.jsonl"), tmp_path / "sheet.jsonl"
    log.extend(
        [Decision("a", tag="v1")] * 5 + [Decision("b", tag="v1", forced=True), Decision("c", tag="v2")]
    )
    sample(log.path, tag="v1", out=sheet)
    rows = [json.loads(line) for line in sheet.read_text().splitlines()]
    assert [row["chosen"] for row in rows] == ["a"] * 5
    answers = [{"correct": True}, {"correct": False}, {"target": ["a", "b"]}, {"target": []}, {}]
    sheet.write_text("\n".join(json.dumps(row | answer) for row, answer in zip(rows, answers, strict=True)))
    for path in (sheet, log.path):
        push_file(path, Client(sidecar.http), {})
    assert sorted(counts(sidecar)) == [(0, 0), (4, 2)]


def test_every_decision_is_as_likely_in_every_row_however_often_it_was_logged():
    decisions = run("v1", 20, 0.0)
    log = decisions + decisions[:5] * 3
    draws = [[each.event_id for each in random_sample(log, 3, seed)] for seed in range(1_000)]
    assert all(len(set(each)) == 3 for each in draws)
    for row in zip(*draws, strict=True):
        seen = Counter(row)
        assert chisquare([seen[each.event_id] for each in decisions]).pvalue > 0.001
    assert random_sample(log, 9, 4) == random_sample(reversed(log), 9, 4)
    assert random_sample(log, 20, None) != random_sample(log, 20, None)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whichever_delimiter_opens_the_sheet(awkward, delimiter):
    cells = [
        cell for row in csv.reader(io.StringIO(awkward, newline=""), delimiter=delimiter) for cell in row
    ]
    assert len(cells) > len(AWKWARD)
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_sheet_survives_sorting_new_columns_and_mangled_cells(sidecar, push, awkward, delimiter):
    mangled = dict.fromkeys(("row", "chosen", "event_id", "tag"), "1,23E+18")
    rows = [
        {"notes": 'a "b",\n\nc', **row, **mangled, "correct": " Yes "} for row in reversed(rows_of(awkward))
    ]
    text = f"\ufeffsep={delimiter}\r\nReview, week 3\r\n{saved(rows, delimiter=delimiter)}{delimiter * 9}\r\n"
    assert push(text).errors == []
    assert counts(sidecar) == [(len(AWKWARD), 0)]


@pytest.mark.peers
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("delimiter", ",;")
def test_a_sheet_survives_libreoffice(sidecar, push, awkward, tmp_path, delimiter):
    (tmp_path / "filled.csv").write_text(saved([row | {"correct": "TRUE"} for row in rows_of(awkward)]))
    office = ["soffice", "--headless", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--convert-to"]
    export = f"csv:Text - txt - csv (StarCalc):{ord(delimiter)},34,76"
    for arguments in (
        ["xlsx", "--infilter=CSV:44,34,76,1,,0,false,true", "filled.csv"],
        [export, "filled.xlsx"],
    ):
        subprocess.run([*office, *arguments], cwd=tmp_path, check=True, capture_output=True)
    text = (tmp_path / "filled.csv").read_text()
    assert [row["chosen"] for row in rows_of(text, delimiter=delimiter)] == [
        r["chosen"] for r in rows_of(awkward)
    ]
    assert push(text).errors == []
    assert counts(sidecar) == [(len(AWKWARD), 0)]


def test_stopping_early_keeps_what_was_answered(sidecar, push, rows):
    report = push(saved([row | {"correct": "no"} for row in rows[:2]] + rows[2:]))
    assert (report.accepted, report.blank, report.errors) == (2, 4, [])
    assert counts(sidecar) == [(2, 2)]


@pytest.mark.parametrize(
    "third", [[{"correct": ""}], [{"correct": "maybe"}], []], ids=["blank", "bad", "deleted"]
)
def test_answers_after_a_skipped_row_are_held_back(sidecar, push, rows, third):
    answered = [row | {"correct": "yes"} for row in rows]
    text = saved(answered[3:] + [rows[2] | each for each in third] + answered[:2])
    report = push(text)
    assert (report.accepted, report.held, counts(sidecar)) == (2, 3, [(2, 0)])
    assert "`row` 3" in report.errors[-1]
    push(text, allow_gaps=True)
    assert counts(sidecar) == [(5, 0)]


def test_held_answers_fail_the_command(sidecar, rows):
    text = saved([rows[0], rows[1] | {"correct": "no"}])
    result = pickwatch("push", "-", "--csv", "--server", sidecar.http, stdin=text)
    assert (result.returncode, result.stdout) == (1, "-: 0 accepted, 0 refused, 1 left blank, 1 held back\n")


def test_an_answer_can_be_changed_and_changed_back(sidecar, rows, tmp_path):
    sheet = tmp_path / "sheet.csv"
    for age, answer, wrong in ((30, "yes", 0), (20, "no", 1), (10, "yes", 0)):
        sheet.write_text(saved([rows[0] | {"correct": answer}]))
        os.utime(sheet, (time.time() - age,) * 2)
        push_file(sheet, Client(sidecar.http), {})
        assert counts(sidecar) == [(1, wrong)]


def test_a_cleared_cell_withdraws_the_answer_of_that_sheet_alone(sidecar, rows, tmp_path):
    def pushed(name, answers, minute):
        path = tmp_path / name
        path.write_text(saved([row | {"correct": each} for row, each in zip(rows, answers, strict=False)]))
        os.utime(path, (time.time() - 3600 + 60 * minute,) * 2)
        assert push_file(path, Client(sidecar.http), {}, allow_gaps=True).accepted == sum(map(bool, answers))
        return counts(sidecar)

    assert pushed("mine.csv", ["yes", "no", ""], 1) == [(2, 1)]
    assert pushed("yours.csv", ["", "", "no"], 2) == [(3, 2)]
    assert pushed("mine.csv", ["yes", "", ""], 3) == [(2, 1)]
    assert pushed("mine.csv", ["yes", "yes", ""], 4) == [(3, 1)]
    assert sidecar.monitor.snapshot().labels["pending"] == 0


def answer(picks, **cells):
    return answer_in({KEY: Row(1, "e1", picks, None, None, None, None).key, **cells})[1]


@pytest.mark.parametrize(
    ("picks", "cells", "target"),
    [
        (("a",), {"target": " a |b "}, ("a", "b")),
        (("a",), {"target": "(Nothing)", "correct": "no"}, ()),
        ((), {"target": "(nothing)", "correct": "yes"}, ()),
        (("007",), {"target": "'007"}, ("007",)),
        (("a|b",), {"target": '["a|b", "none"]'}, ("a|b", "none")),
        (("search",), {"target": "Search", "correct": "no"}, ("Search",)),
        (("docs/a.md",), {"target": "docs/b.md"}, ("docs/b.md",)),
    ],
)
def test_targets(picks, cells, target):
    assert answer(picks, **cells).target == target


@pytest.mark.parametrize(
    ("picks", "cells", "cause"),
    [
        (("get_order",), {"target": "Get order"}, "nearly 'get_order'"),
        (("search",), {"target": "search, refund"}, "nearly 'search'"),
        (("mcp__shop__find",), {"target": "find"}, "nearly 'mcp__shop__find'"),
        (("find",), {"target": "mcp__shop__find"}, "nearly 'find'"),
        (("007",), {"target": "7"}, "nearly '007'"),
        (("1234567890123456789",), {"target": "1.23457E+18"}, "nearly"),
        (("a|b",), {"target": "a|b"}, "nearly"),
        ((), {"target": "none"}, "does not look like names"),
        (("a",), {"target": "?"}, "does not look like names"),
        (("a",), {"target": "#NAME?"}, "does not look like names"),
        (("a",), {"target": "[a, b]"}, "not a list"),
        (("a",), {"target": "b", "correct": "yes"}, "leaves out"),
        (("a",), {"target": "a | b", "correct": "no"}, "includes"),
        (("a",), {"correct": "x"}, "yes or no"),
    ],
)
def test_an_answer_that_could_be_misread_is_refused(picks, cells, cause):
    with pytest.raises(BadInputError, match=cause):
        answer(picks, **cells)


def test_a_changed_key_labels_nothing(rows, tmp_path):
    key = rows[0][KEY]
    for changed in (key[:9] + key[9].swapcase() + "A" + key[11:], key[:-3], key.upper(), "", "é"):
        (tmp_path / "sheet.csv").write_text(saved([rows[0] | {KEY: changed}]))
        with pytest.raises(BadInputError, match="not as `pickwatch sample` wrote it"):
            drawn_rows(tmp_path / "sheet.csv")


def test_ids_stay_text_in_a_link():
    decisions = [Decision("a", event_id="a/b?c=#{span_id}"), Decision("a", event_id="e2")]
    link = rows_of(as_csv(decisions, "https://logs.example/?q={event_id}").decode())[0]["link"]
    assert link == "https://logs.example/?q=a%2Fb%3Fc%3D%23%7Bspan_id%7D"
    assert rows_of(as_csv(decisions, "https://traces.example/{trace_id}").decode())[1]["link"] == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 0}, "at least 1"),
        ({"tag": "v9"}, "no decision with that tag"),
        ({"link": "https://traces.example/{trace}"}, "a link needs"),
        ({"out": "log.jsonl"}, "would overwrite the log"),
        ({"out": "sheet.xlsx"}, "must end in"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, cause):
    log = DecisionLog(tmp_path / "log.jsonl")
    log.record("a")
    with pytest.raises(BadInputError, match=cause):
        sample(log.path, **options | {"out": tmp_path / options.get("out", "sheet.csv")})
    assert (list(tmp_path.iterdir()), list(log)) == ([log.path], [Decision("a")])
