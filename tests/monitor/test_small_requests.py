"""The sidecar counts the spans of small requests in bulk, and no reader can tell."""

import pytest
from msgspec.structs import replace

from pickwatch import Monitor
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.config import Rules
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.storage.sqlite import Store
from support.rig import DAY, START
from support.traffic import Agent, chat, otlp, run, tool_run, trace_id


class Node(Monitor):
    def __init__(self, state=None, *, gathers=True, now=START, **rules):
        self.now, self.engine = now, Engine(Rules(**rules), state, gathers=gathers)
        super().__init__(clock=lambda: self.now, backend=self.engine)

    def send(self, spans):
        return self.ingest([Batch(SpanReader().read_traces(otlp(spans)))])[0]


def trace(tag="v1", at=START, **stated):
    return Agent(tag, clock=lambda: at).trace(chat("search"), tool_run("search"), **stated)


def test_every_figure_is_as_if_each_request_had_been_counted_at_once():
    traces, views = [trace(), trace(target="refund"), trace("v2", conversation_id="c")], []
    for gathers in (False, True):
        with Node(gathers=gathers) as node:
            for spans in [*traces, traces[0]]:
                for span in spans:
                    node.send([span])
            node.label(trace_id=trace_id(traces[0][0]), target="search", label_source="gold")
            node.now += DAY  # they still count as received when they came
            views.append((node.snapshot(), sorted(map(repr, node.export()))))
    (direct, lines), (gathered, same_lines) = views
    assert (replace(gathered, received={}), same_lines) == (replace(direct, received={}), lines)
    assert gathered.received["spans"] == direct.received["spans"] == {"accepted": 9, "repeated": 3}
    assert [(each.selections, each.labelled) for each in gathered.series] == [(2, 2), (1, 0)]


def test_waiting_spans_are_on_disk_and_count_after_a_restart(tmp_path):
    with Node(tmp_path) as node:
        node.send(trace(target="refund"))
        assert node.engine.read_model.snapshot(START).series == []
    with Node(tmp_path, now=START + DAY) as node:
        assert node.verdict("v1").wrong == 1


def test_a_reset_takes_the_spans_that_still_wait():
    with Node() as node:
        node.send(trace())
        emptied = [(node.verdict("v1").selector, "v1")]
        node.send(trace())
        node.engine.reset(emptied, START + 0.5)
        node.send(trace())
        assert node.verdict("v1").selections == 1


def test_the_sender_still_hears_of_each_refusal():
    with Node(max_series=2) as node:
        assert "beyond the retention" in node.send(trace(at=START - 30 * DAY)).refusals[0]
        assert [bool(node.send(trace(tag)).refusals) for tag in "abc"] == [False, False, True]


@pytest.mark.parametrize("share_a_commit", [False, True])
def test_a_later_request_cannot_take_the_place_of_spans_that_wait(share_a_commit):
    spans = Batch(SpanReader().read_traces(otlp(trace())))
    others = Batch(decisions=[each for tag in "abcde" for each in run(tag, 1, 0)])
    with Node(max_series=5) as node:
        groups = [[spans, others]] if share_a_commit else [[spans], [others]]
        assert [len(each.refusals) for group in groups for each in node.ingest(group)] == [0, 1]
        assert node.verdict("v1").selections == 1


def test_spans_that_cannot_be_counted_yet_withhold_the_verdicts(monkeypatch):
    def full(*_):
        raise UnavailableError("the disk is full")

    with Node() as node:
        node.send(trace())
        with monkeypatch.context() as patch:
            patch.setattr(Store, "append", full)
            with pytest.raises(UnavailableError, match="cannot be counted yet"):
                node.export()
            assert "cannot be counted yet" in node.snapshot().doubt
        assert (node.snapshot().doubt, node.verdict("v1").selections) == (None, 1)


def test_a_request_that_fails_costs_no_other(monkeypatch):
    append = Store.append

    def fails_on_v2(store, changes):
        assert "v2" not in [tag for _, tag in changes]
        return append(store, changes)

    monkeypatch.setattr(Store, "append", fails_on_v2)
    with Node() as node:
        for tag in ("v1", "v2", "v3"):
            node.send(trace(tag))
        snapshot = node.snapshot()
        assert [each.tag for each in snapshot.series] == ["v1", "v3"]
        assert snapshot.received["spans"] == {"accepted": 6, "refused": 3}
