"""What survives a restart, a reset and the retention."""

import sqlite3

import pytest
from msgspec.structs import replace

from pickwatch import Label
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.monitor import engine
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.pipeline import stages as pipeline
from pickwatch.monitor.storage import sqlite as store
from support.rig import DAY, HOUR, START, Rig
from support.traffic import chat, gold, run, span_id, tool_run, trace_id, unlabelled


def restarted(rig, directory, **rules):
    rig.engine.close()
    return Rig(directory, now=rig.now, **rules)


@pytest.mark.parametrize("pause", [0, 3 * HOUR])  # without and with a checkpoint
def test_a_restart_keeps_the_tallies_and_what_awaits_labels(tmp_path, pause):
    rig, waiting = Rig(tmp_path), run("v2", 500, 0.2)
    rig.send(run("v1", 500, 0.05, start=START - 500, every=1))
    rig.now += 1
    model, tool, root = rig.agent("v3").trace(chat("search"), tool_run("search"), target="refund")
    rig.spans([model])
    if pause:
        rig.wait(pause)
    rig.send(unlabelled(waiting))
    before = rig.snapshot().series
    rig = restarted(rig, tmp_path)
    assert rig.snapshot().series == before
    rig.send(unlabelled(waiting), gold(waiting))
    rig.spans([tool, root])
    counts = [(each.tag, each.selections, each.wrong) for each in rig.snapshot().series]
    assert counts == [("v1", 500, 25), ("v2", 500, 100), ("v3", 1, 1)]


def test_a_promotion_lasts_until_the_baseline_setting_changes(tmp_path):
    rig = Rig(tmp_path, baseline="v1")
    rig.send(run("v1", 1, 0) + run("v2", 1, 0) + run("v3", 1, 0))
    rig.promote("v2")
    baselines = []
    for setting in ("v1", "v3"):
        rig = restarted(rig, tmp_path, baseline=setting)
        baselines.append(rig.status("v3").baseline)
    assert baselines == ["v2", "v3"]


@pytest.mark.parametrize("act", ["promote", "reset"])
def test_an_unknown_tag_cannot_be_promoted_or_reset(act):
    with pytest.raises(BadInputError, match="no series has the tag 'v9'"):
        getattr(Rig(), act)("v9")


@pytest.mark.parametrize("fields", [{}, {"query_id": "q"}, {"trace_id": "ab" * 16}])
def test_a_reset_forgets_one_tag_which_can_then_be_sent_again(tmp_path, fields):
    rig, decisions = Rig(tmp_path), run("v2", 100, 0.1, **fields)
    rig.send(run("v1", 100, 0) + decisions)
    first = rig.status("v2")
    rig.reset("v2")
    rig.label(Label(event_id="v2-9", target="refund", label_source="feedback"))
    assert [each.tag for each in rig.snapshot().series] == ["v1"]
    rig.now += 1
    rig = restarted(rig, tmp_path)
    rig.send(decisions)
    again = rig.status("v2")
    assert (again.selections, again.wrong, again.counted, again.eps) == (100, 10, first.counted, first.eps)


def test_a_late_span_or_label_does_not_bring_back_what_was_reset():
    rig = Rig()
    model, tool, root = rig.agent().trace(chat("search"), tool_run("search"), target="search")
    rig.spans([model, *rig.agent().trace(target="search")])
    rig.reset("v1")
    rig.spans([tool, root])
    assert rig.snapshot().series == []


def test_tallies_outlive_the_retention_and_an_old_resend_is_not_counted_again(tmp_path):
    rig, decisions = Rig(tmp_path), run("v1", 3000, 0.1, start=START - 10)
    rig.send(decisions)
    full = rig.engine.store.bytes_used()
    rig.wait(8 * DAY)
    assert rig.engine.store.bytes_used() < full / 4
    rig = restarted(rig, tmp_path, retention="30d")  # a longer retention cannot bring the records back
    assert len(rig.send(decisions).refusals) == 3000
    assert (rig.status("v1").selections, rig.status("v1").wrong) == (3000, 300)


def test_an_idle_series_leaves_the_metrics_and_frees_its_place_but_a_baseline_stays():
    rig = Rig(baseline="v1", max_series=2)
    rig.send(run("v1", 1, 0) + run("v2", 1, 0))
    rig.wait(8 * DAY)
    assert rig.send(run("v3", 1, 0)).refusals == []
    assert [each.tag for each in rig.engine.read_model.snapshot(rig.now, include_idle=False).series] == [
        "v1",
        "v3",
    ]
    assert rig.status("v2").selections == 1


def test_memory_is_bounded_without_counting_a_resend_twice(monkeypatch):
    monkeypatch.setattr(engine, "MEMORY_BUDGET", 2**20)
    rig = Rig()
    for at in range(30):
        rig.send(run("v1", 1000, 0, start=rig.now, first=at * 1000))
        rig.wait(1)
    assert rig.engine.store.bytes_used() <= 2**20
    assert len(rig.send(run("v1", 1000, 0, start=START)).refusals) == 1000
    assert rig.status("v1").selections == 30_000


def test_a_full_disk_stores_nothing_and_the_retry_counts_once(tmp_path):
    rig, decisions = Rig(tmp_path), run("v1", 2000, 0.1)
    rig.engine.store._db.execute("PRAGMA max_page_count = 40")
    with pytest.raises(UnavailableError, match="disk is full"):
        rig.send(decisions)
    assert replace(rig.snapshot(), time=0) == replace(Rig().snapshot(), time=0)
    rig.engine.store._db.execute("PRAGMA max_page_count = 100000")
    rig.send(decisions)
    assert (rig.status("v1").selections, rig.status("v1").counted) == (2000, 2000)


def test_a_second_owner_is_refused(tmp_path):
    first = Rig(tmp_path)
    with pytest.raises(PickwatchError, match="another pickwatch is using it"):
        Rig(tmp_path)
    assert first.send(run("v1", 1, 0)).refusals == []


def newer(path):
    with sqlite3.connect(path) as db:
        db.execute(f"PRAGMA user_version = {store.FORMAT_VERSION + 1}")
    db.close()


def foreign(path):
    with sqlite3.connect(path) as db:
        db.execute("PRAGMA application_id = 7")
    db.close()


def garbled(path):
    with sqlite3.connect(path) as db:
        db.execute("UPDATE journal SET value = x'c1'")
    db.close()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (newer, "this release reads up to"),
        (foreign, "not a pickwatch database"),
        (garbled, "damaged"),
        (lambda path: path.write_bytes(b"x" * 8192), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "malformed"),
    ],
)
def test_a_state_that_cannot_be_read_is_refused_and_left_alone(tmp_path, damage, cause):
    rig, path = Rig(tmp_path), tmp_path / engine.FILE_NAME
    rig.send(run("v1", 500, 0))
    rig.engine.close()
    damage(path)
    content = path.read_bytes()
    with pytest.raises(PickwatchError, match=cause):
        Rig(tmp_path)
    assert path.read_bytes() == content


def test_unmatched_traces_come_back_with_the_rest_after_a_reset():
    rig = Rig()
    spans = rig.agent().trace(chat("search"), target="search") + rig.agent().trace(target="search")
    for _ in range(2):
        rig.spans(spans)
        assert (rig.status("v1").labelled, rig.status("v1").unmatched) == (1, 1)
        rig.reset("v1")


@pytest.mark.parametrize("as_spans", [True, False])
def test_a_reset_forgets_labels_too_and_new_ones_may_come_first(as_spans):
    rig = Rig()
    spans = rig.agent().trace(chat("search"))
    name = f"{trace_id(spans[0])}:{span_id(spans[0])}" if as_spans else "v1-0"
    send = (lambda: rig.spans(spans)) if as_spans else (lambda: rig.send(unlabelled(run("v1", 1, 0))))
    label = Label(event_id=name, target="refund", label_source="gold")
    seen = []
    for labels in ([label], [], [label]):
        rig.label(*labels)
        send()
        seen.append((rig.status("v1").selections, rig.status("v1").wrong, rig.unjoined()))
        rig.reset("v1")
    assert seen == [(1, 1, {}), (1, 0, {}), (1, 1, {})]


def test_a_reset_frees_the_place_of_its_series_for_good():
    rig = Rig(max_series=1)
    rig.send(run("flood", 1, 0))
    rig.reset("flood")
    rig.wait(HOUR)
    assert rig.send(run("v1", 1, 0)).refusals == []


def test_unmatched_targets_cannot_pass_the_limit_on_series():
    rig = Rig(max_series=3)
    rig.spans([span for n in range(9) for span in rig.agent().trace(target="a", selector=f"s{n}")])
    assert len(rig.snapshot().series) == 3


def test_a_record_that_repeats_keep_alive_is_final_after_the_retention():
    rig = Rig()
    spans = rig.agent().trace(chat("search"))
    label = Label(trace_id=trace_id(spans[0]), target="search", label_source="gold")
    rig.spans(spans)
    for said, days in ((label, 5), (label, 3), (replace(label, target="refund"), 0)):
        rig.label(said)
        rig.wait(days * DAY)
    assert (rig.status("v1").labelled, rig.status("v1").counted, rig.status("v1").wrong) == (1, 1, 0)


def test_an_undated_log_that_is_sent_every_day_counts_once():
    rig = Rig()
    for _ in range(10):
        rig.send(run("v1", 10, 0))
        rig.wait(DAY)
    assert rig.status("v1").counted == 10


def test_a_clock_that_jumps_ahead_and_back_leaves_no_lasting_mark():
    rig = Rig(max_eps=0.5)
    rig.send(run("v1", 100, 0))
    rig.engine.ingest([Batch(decisions=run("v1", 1, 0, first=100))], START + 365 * DAY)
    assert rig.send(run("v2", 1, 0, start=START - 1, selector="other")).refusals == []
    rig.wait(2 * DAY)
    assert "no new gold label" in rig.status("v1").reason


def test_input_after_a_reset_is_kept_though_the_clock_has_gone_back(tmp_path):
    rig = Rig(tmp_path)
    rig.send(run("v1", 1, 0))
    rig.reset("v1")
    rig.now -= 60
    rig = restarted(rig, tmp_path)
    rig.send(run("v1", 5, 0))
    assert rig.status("v1").selections == 5


def test_a_record_that_grows_too_large_costs_only_its_own_update(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_RECORD_BYTES", 2_000)
    rig = Rig()
    first, *rest = rig.agent().trace(
        *[tool_run("search") | {"gen_ai.tool.call.id": str(n), "pickwatch.target": "a"} for n in range(30)]
    )
    rig.spans([first])
    receipt = rig.spans(rest + rig.agent().trace(tool_run("refund"), target="refund"))
    assert (receipt.counts["spans", "refused"], receipt.counts["spans", "accepted"]) == (30, 2)
    status = rig.status("v1")
    assert (status.selections, status.wrong, status.counted, status.eps) == (2, 1, 2, 0.5)
