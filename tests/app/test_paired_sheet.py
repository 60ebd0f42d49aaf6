"""From `sample --paired` through a filled sheet to a verdict, as a user does it."""

import csv
import io
import json

import pytest

from pickwatch import Decision
from pickwatch.commands.sample import sample
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.parsing import label_from
from pickwatch.workbench.analysis.gate import gate
from pickwatch.workbench.analysis.plan import plan
from pickwatch.workbench.logs import read_labels, read_logs
from support.terminal import command

# Ids that a spreadsheet would take for numbers or formulas.
IDS = [f"{'0=+'[at % 3]}{at}" for at in range(600)]
BEFORE = [Decision("search", tag="v1", query_id=query) for query in IDS]
AFTER = [Decision("search" if at % 10 else None, tag="v2", query_id=query) for at, query in enumerate(IDS)]


@pytest.fixture
def folder(tmp_path):
    for name, log in (("before", BEFORE), ("after", AFTER)):
        (tmp_path / f"{name}.jsonl").write_bytes(b"".join(map(decision_line, log)))
    return tmp_path


def fill(sheet, targets):
    """The first rows get these targets, and the sheet is then sorted the other way."""
    if sheet.suffix == ".csv":
        rows = list(csv.DictReader(io.StringIO(sheet.read_text("utf-8-sig"))))
    else:
        rows = list(map(json.loads, sheet.read_text().splitlines()))
    for row, target in zip(rows, targets, strict=False):
        row["target"] = target
    with sheet.open("w", newline="") as file:
        if sheet.suffix == ".csv":
            csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows[::-1])])
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in rows[::-1])
    return rows


def verdict(folder, *sheets):
    logs = read_logs(folder, None, selector=None, baseline=None, current=None)
    return gate(*logs, paired=True, labels=read_labels(sheets, folder))


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.jsonl"])
def test_a_sheet_with_gaps_answers_its_queries_and_they_are_not_asked_again(folder, name):
    sample(folder / "before.jsonl", folder / "after.jsonl", paired=True, out=folder / name)
    rows = fill(folder / name, ["Search ", "", "n/a", "(nothing)", "search | other", *["search"] * 25])
    assert (len(rows), rows[0]["before"], rows[0]["after"]) == (60, "search", "(nothing)")
    assert ((result := verdict(folder, folder / name)).decision, result.unanswered) == ("BLOCK", 32)
    sample(folder, labels=[folder / name], out=folder / "next.jsonl")
    assert len(fill(folder / "next.jsonl", [])) == 32


def test_gate_takes_a_folder_with_its_labels(folder):
    assert verdict(folder).unanswered == 60
    (folder / "labels.jsonl").write_text("".join(f'{{"query_id": "{q}", "target": "search"}}\n' for q in IDS))
    done = command("gate", folder, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["pairs"], result["disagreements"], result["unanswered"]) == (
        2,
        600,
        60,
        0,
    )


def test_a_sidecar_lists_its_disagreements_and_takes_the_sheet(tmp_path, start_sidecar):
    sidecar, sheet = start_sidecar(baseline="v1", paired=("*",)), tmp_path / "sheet.csv"
    sidecar.post_lines("/v1/events", BEFORE + AFTER)
    sample(tag="v2", paired=True, n=20, out=sheet, server=sidecar.metrics)
    assert len(fill(sheet, ["search"] * 15)) == 20
    assert command("push", sheet, "--server", sidecar.http).returncode == 0
    assert ((status := sidecar.series()["v2"])["decision"], status["unanswered"]) == ("BLOCK", 45)


@pytest.mark.parametrize("fields", [{"wrong": True}, {"target": "a", "label_source": "feedback"}])
def test_a_label_by_query_must_give_a_gold_target(fields):
    with pytest.raises(BadInputError, match="must give a gold `target`"):
        label_from({"query_id": "q1", **fields})


def test_the_planned_pairs_allow_with_no_label():
    planned = plan(None, 0.02, disagreement=0.005)
    assert planned.labels_unchanged < 5
    assert plan(None, 0.02, disagreement=0.05).n_no_labels is None
    for n, decision in ((planned.n_no_labels, "ALLOW"), (planned.n_no_labels // 4, "NEED MORE DATA")):
        before = [Decision("a", query_id=str(at)) for at in range(n)]
        after = [Decision("a" if at % 200 != 99 else "b", query_id=str(at)) for at in range(n)]
        assert gate(before, after, paired=True).decision == decision
