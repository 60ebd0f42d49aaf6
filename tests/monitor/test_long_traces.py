"""An agent that runs for hours in one trace."""

import pytest

from pickwatch import Label, Monitor
from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.pipeline import by_trace, context
from pickwatch.monitor.traces.facts import Origin, Reading, SpanFact, TraceFacts
from support.rig import DAY, START, Rig

TRACE = bytes([1] * 16)


def span(at):
    fact = SpanFact((at + 1).to_bytes(8), START + at, Origin(tag="v1"), role="tool", picks=(f"tool{at % 7}",))
    return Batch(Reading([TraceFacts(TRACE, {fact.span_id: b"the root"}, [fact])], items=1))


def monitor_at(state=None):
    return Monitor(state, clock=lambda: START + 10_000)


@pytest.fixture
def work(monkeypatch):
    """How many spans each assembly has read."""
    sizes, assemble = [], by_trace.assemble
    if not hasattr(assemble, "__code__"):
        pytest.skip("a compiled module calls its imports directly")
    monkeypatch.setattr(by_trace, "assemble", lambda *given: sizes.append(len(given[2])) or assemble(*given))
    return sizes


def test_the_work_grows_no_faster_than_the_trace(work):
    with monitor_at() as monitor:
        for at in range(2000):
            monitor.ingest([span(at)])
        assert monitor.verdict("v1").selections == 2000
    assert sum(work) < 8 * 2000


def test_a_full_trace_is_refused_unread(work, monkeypatch):
    monkeypatch.setattr(context, "MAX_PER_RECORD", 200)
    with monitor_at() as monitor:
        assert not any(monitor.ingest([span(at)])[0].refusals for at in range(200))
        work.clear()
        assert all(
            "more than 200 spans" in monitor.ingest([span(at)])[0].refusals[0] for at in range(200, 210)
        )
        assert (work, monitor.verdict("v1").selections) == ([], 200)


def test_a_trace_is_not_full_of_spans_that_were_rolled_back_or_have_expired(monkeypatch):
    def full(_):
        raise UnavailableError("the disk is full")

    monkeypatch.setattr(context, "MAX_PER_RECORD", 40)
    rig, spans = Rig(now=START + 100), [span(at) for at in range(40)]
    with monkeypatch.context() as patch:
        patch.setattr(rig.engine.store, "append", full)
        with pytest.raises(UnavailableError):
            rig.engine.ingest(spans, rig.now)
    assert not any(each.refusals for each in rig.engine.ingest(spans, rig.now))
    rig.wait(8 * DAY)
    assert not rig.engine.ingest([span(8 * DAY)], rig.now)[0].refusals


def test_waiting_spans_outlast_a_restart_and_take_their_labels(tmp_path):
    with monitor_at(tmp_path) as monitor:
        monitor.ingest([span(at) for at in range(110)] + [span(109)])
        label = Label(trace_id=TRACE.hex(), span_id=f"{110:016x}", wrong=True, label_source="gold")
        monitor.ingest([Batch(labels=[label]), span(110), span(111)])
    with monitor_at(tmp_path) as monitor:
        status = monitor.verdict("v1")
        assert (status.selections, status.wrong) == (112, 1)


def test_spans_that_cannot_be_counted_are_a_doubt(monkeypatch):
    def full(_):
        raise UnavailableError("the disk is full")

    with monitor_at() as monitor:
        monitor.ingest([span(at) for at in range(105)])
        monitor.verdict("v1")
        monitor.ingest([span(105)])
        with monkeypatch.context() as patch:
            patch.setattr(monitor._backend.store, "append", full)
            assert "cannot be counted" in monitor.snapshot().doubt
        assert (monitor.snapshot().doubt, monitor.verdict("v1").selections) == (None, 106)
