"""What is too large for one Kafka message arrives whole in several."""

import pytest

from pickwatch.events.errors import TooLargeError
from pickwatch.monitor.counts.changes import Change
from pickwatch.monitor.counts.keys import Picked
from pickwatch.monitor.kafka import messages
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.routing import (
    add_decision,
    decision_update,
)
from support.rig import Rig
from support.traffic import run


@pytest.fixture(autouse=True)
def small_messages(monkeypatch):
    monkeypatch.setattr(messages, "MESSAGE_BYTES", 200)
    monkeypatch.setattr(messages, "_LARGEST_VALUE", 400)


def test_work_is_split_by_key_and_one_key_that_cannot_fit_is_refused():
    inputs = StageInputs()
    for decision in run("v1", 50, 0):
        add_decision(inputs, decision)
    parts = [
        messages.unpack(value, messages.Work).inputs for _, value in messages.work_by_partition(inputs, 2)
    ]
    assert len(parts) > 2
    assert {key: update for part in parts for key, update in part.decisions.items()} == inputs.decisions
    decision_update(inputs, "v1-0").events *= 20
    with pytest.raises(TooLargeError):
        messages.work_by_partition(inputs, 2)


def test_the_parts_of_an_entry_add_up_and_only_the_last_moves_the_offset():
    counts = [(Picked(f"name-{n}"), {5: n}) for n in range(100)]
    values = messages.journal_entries({("s", "t"): Change(counts, epoch=3.0)}, {7: 99})
    entries = [messages.unpack(value, messages.Entry) for value in values]
    assert [entry.progress for entry in entries] == [{}] * (len(entries) - 1) + [{7: 99}]
    assert {entry.changes["s", "t"].epoch for entry in entries} == {3.0}
    assert [item for entry in entries for item in entry.changes["s", "t"].counts] == counts


def test_counters_are_read_back_past_the_parts_of_a_larger_one():
    rig, key, versions = Rig(), series_key(("default", "v1")), []
    for size in (500, 1):
        rig.send(run("v1", size, 0, start=rig.now - 5000, every=7))
        versions.append(rig.engine.read_model.checkpoint(rig.now).changed[key])
        rig.reset("v1")
    large, small = (messages.counters_parts(key, counters) for counters in versions)
    assert len(large) > len(small)
    assert list(messages.counters_in(large)) == versions[:1]
    assert list(messages.counters_in(large | small)) == versions[1:]
