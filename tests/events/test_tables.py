"""Labels and logs as people keep them."""

import gzip
import json

import pytest

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.model import Decision, Label
from pickwatch.events.records import read_records

TRACE = "0af7651916cd43dd8448eb211c80319c"
LABEL = Label(trace_id=TRACE, target="find", label_source="gold")
LINE = {"trace_id": TRACE, "target": "find"}


@pytest.fixture
def read(tmp_path):
    def records(content, name="file"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_records(tmp_path / name, "gold"))

    return records


@pytest.mark.parametrize(
    "content",
    [
        f"trace_id,target\n{TRACE},find\n",
        f'\ufeff"Trace ID";"Expected Tool";"Note"\r\n"{TRACE}";"find";"a;b\nc"\r\n;;\r\n',
        f"traceId\tground truth\n{TRACE.upper()}\t find \n{'1' * 32}\tN/A\n",
        f",context.trace_id,expected,Target\n0,{TRACE},an answer,find\n",
        gzip.compress(json.dumps(LINE).encode(), mtime=0),
        json.dumps([LINE]),
        json.dumps([LINE, {"trace_id": "1" * 32, "target": float("nan")}], indent=1),
        json.dumps(LINE, indent=2),
        *(
            json.dumps(LINE | {"trace_id": spelt})
            for spelt in (f"0x{TRACE}", f"tr-{TRACE}", "0AF76519-16cd-43dd-8448-eb211c80319c")
        ),
    ],
)
def test_each_form_gives_the_same_label(read, content):
    assert read(content) == [LABEL]


def test_a_table_may_have_a_title_and_say_only_whether_the_pick_was_correct(read):
    assert read("Labels for May\n\nevent_id,Correct\nq1,No\n", "labels.csv") == [
        Label(event_id="q1", wrong=True, label_source="gold")
    ]


def test_a_log_as_a_data_frame_saves_it(tmp_path):
    (tmp_path / "log").write_text(
        ",chosen,target,pool_size,forced,also_chosen,scores,judge_wrong\n"
        """0,7.0,"['7', 'b']",3.0,False,['b'],"{'7': 0.5}","0,25"\n"""
        "1,,a | b,,True,[],,\n"
        "2,no,,,,,,NaN\n"
    )
    assert list(read_decisions(tmp_path / "log")) == [
        Decision("7", 3, ("7", "b"), scores={"7": 0.5}, also_chosen=("b",), judge_wrong=0.25),
        Decision(None, target=("a", "b"), forced=True),
        Decision("no"),
    ]


@pytest.mark.parametrize(
    ("chosen", "target", "wrong"),
    [
        (None, "None", False),
        (None, "(nothing)", False),
        ("a", "none", True),
        ("none", "none", False),
        ("a", "n/a", None),
        ("n/a", "n/a", False),
        ("a", float("nan"), None),
    ],
)
def test_words_for_no_pick_and_for_no_answer(read, chosen, target, wrong):
    (decision,) = read(json.dumps({"chosen": chosen, "target": target}))
    assert decision.gold_wrong is wrong


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("trace_id,target\n1.23E+31,a\n", "line 2: `trace_id` must have 32 hexadecimal digits, not '1.23E"),
        (f"trace_id,target\n{TRACE},a,b\n", "more cells than the header"),
        (f'trace_id,target\n{TRACE},"a, b"\n', "may be a list"),
        ("trace_id,gold,expected\n", "two columns for `target`"),
        ("row,chosen,correct,target\n1,a,yes,\n", "no column `pickwatch_key`"),
        ("chosen,target,correct\na,b,yes\n", "contradicts"),
        (json.dumps([LINE, LINE])[:-1], "does not end"),
        (json.dumps([LINE, 7], indent=1), "line 6: expected a JSON object"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, cause):
    with pytest.raises(BadInputError, match=cause):
        read(content)
