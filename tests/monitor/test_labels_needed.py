"""The labels that a verdict asks for are few, can be had, and are enough."""

import csv
from collections import Counter

import pytest

from pickwatch import Monitor, gate_eps
from pickwatch.collector.client.push import push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.sample import sample
from pickwatch.monitor.batch import Batch
from support.rig import DAY, START, Rig
from support.traffic import gold, is_wrong, run, unlabelled

WAIT = "NEED MORE DATA"


def gated(sizes, rates):
    return gate_eps(*([is_wrong(at, rate) for at in range(n)] for n, rate in zip(sizes, rates, strict=True)))


@pytest.mark.parametrize("sizes", [(200, 200), (200, 6253), (6253, 200), (500, 500)])
@pytest.mark.parametrize("rates", [(0.05, 0.05), (0.05, 0.04), (0.05, 0.07), (0.3, 0.3), (0.3, 0.33)])
def test_what_is_asked_for_gives_a_verdict_and_half_of_it_does_not(sizes, rates):
    first = gated(sizes, rates)
    asked = first.baseline_labels_needed, first.labels_needed

    def with_share(share):
        return gated([n + int(share * more) for n, more in zip(sizes, asked, strict=True)], rates).decision

    assert (first.decision, with_share(0.5)) == (WAIT, WAIT)
    assert with_share(1) != WAIT


def test_a_thin_baseline_is_asked_for_the_labels_in_the_status_and_the_metrics(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(run("v1", 200, 0.05) + run("v2", 6253, 0.05))
    status = sidecar.monitor.verdict("v2")
    more = status.baseline_labels_needed
    assert status.labels_needed == sidecar.sample("pickwatch_labels_needed", tag="v2") == 0
    assert sidecar.sample("pickwatch_baseline_labels_needed", tag="v2") == more
    assert f"About {more:,} more labels are needed on v1, and none on v2." in status.reason
    sidecar.monitor.extend(run("v1", more, 0.05, first=200))
    assert sidecar.monitor.verdict("v2").decision == "ALLOW"


def test_a_baseline_that_has_stopped_is_asked_for_no_more_than_it_has():
    rig = Rig(baseline="v1", delta=0.05)
    rig.send(run("v1", 450, 0.05, start=START - DAY / 4) + run("v2", 100, 0.05))
    status = rig.status("v2")
    assert status.baseline_labels_needed == 0
    rig.send(run("v2", status.labels_needed, 0.05, first=100))
    assert rig.status("v2").decision == "ALLOW"


def test_when_no_labels_within_reach_would_do_the_reason_says_so():
    rig = Rig(baseline="v1")
    rig.send(run("v1", 100, 0.05, start=START - DAY / 4) + run("v2", 100, 0.05))
    assert "Too few decisions are left to label for that" in rig.status("v2").reason


def test_sheet_after_sheet_ends_in_a_verdict_and_asks_only_where_labels_help():
    old = run("v1", 1500, 0.05)
    truth, asked = {each.event_id: each for each in old}, Counter()
    with Monitor(baseline="v1", delta=0.05) as monitor:
        monitor.extend(unlabelled(old) + run("v2", 1500, 0.05))
        while monitor.verdict("v2").decision == WAIT:
            sheet = monitor.sample("v2", seed=asked.total())
            assert 0 < len(sheet) <= 200
            asked.update(each.tag for each in sheet)
            monitor.ingest([Batch(labels=gold(truth[each.event_id] for each in sheet))])
        assert monitor.verdict("v2").decision == "ALLOW"
    assert asked.keys() == {"v1"}
    assert asked.total() <= 1000


def test_a_sheet_holds_both_versions_and_its_open_rows_are_listed_again(start_sidecar, tmp_path):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(unlabelled(run("v1", 300, 0) + run("v2", 300, 0)))

    def drawn(name, **options):
        sample(tag="v2", out=tmp_path / name, server=sidecar.metrics, **options)
        return list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))

    rows = drawn("sheet.csv")
    assert len(rows) == 200
    assert min(Counter(row["tag"] for row in rows[:100]).values()) > 20
    assert {row["event_id"] for row in drawn("again.csv", unanswered=True)} == {r["event_id"] for r in rows}
    with (tmp_path / "sheet.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"correct": "yes"} for row in rows)
    push_file(tmp_path / "sheet.csv", Client(sidecar.http), {})
    assert {each.tag: each.counted for each in sidecar.monitor.status()} == Counter(r["tag"] for r in rows)
