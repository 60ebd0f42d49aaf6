"""Spans as the real SDK hands them over, and the user's hooks."""

import subprocess
import sys
from enum import Enum

import numpy as np
import pytest
from captures.invented import AFTER_A_TOOL, agent, chat, retrieval, run
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider

from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.monitor.traces.buffer import decisions_in

READER = SdkReader()
TRACER = TracerProvider().get_tracer("test")
Skill = Enum("Skill", {"BILLING": "billing"}, type=str)


def finished(attributes):
    span = TRACER.start_span("step", attributes=attributes)
    span.end()
    return span


def hooked(attributes, target_fn=None, pool_size_fn=None):
    hooks = {field: hook for field, hook in (("target", target_fn), ("pool_size", pool_size_fn)) if hook}
    return READER.read([READER.ask(finished(attributes), hooks)])


@pytest.mark.parametrize("name", [Skill.BILLING, np.str_("billing")])
def test_enums_and_numpy_strings_are_names(name):
    stated = finished({"pickwatch.chosen": name, "pickwatch.target": name})
    found = decisions_in([READER.read([stated, finished(run(name))])])
    assert [(type(each.chosen), each.chosen, each.target) for each in found] == [
        (str, "billing", "billing"),
        (str, "billing", None),
    ]


@pytest.mark.parametrize(
    "selection", [run("a"), chat("a"), chat(), retrieval({"id": "a"}), {"pickwatch.chosen": ""}]
)
def test_hooks_give_a_selection_its_target_and_its_pool(selection):
    reading = hooked(
        selection | {"want": "b"}, lambda span: span["attributes"]["want"], lambda _: np.int64(40)
    )
    assert [(d.target, d.label_source, d.pool_size) for d in decisions_in([reading])] == [("b", "gold", 40)]


@pytest.mark.parametrize("other", [{}, agent(3), chat(given=AFTER_A_TOOL), chat(tools=0), chat(hidden=True)])
def test_hooks_are_not_called_for_other_spans(other):
    calls = []
    hooked(other, calls.append, calls.append)
    assert calls == []


def test_a_hook_sees_the_span_s_name_and_ids_and_may_have_no_answer():
    seen = []
    (found,) = decisions_in([hooked(chat("a"), seen.append, seen.append)])
    assert (seen[0]["name"], seen[0]["trace_id"], seen[0]["span_id"]) == (
        "step",
        found.trace_id,
        found.span_id,
    )
    assert (found.target, found.pool_size) == (None, 3)


@pytest.mark.parametrize("hook", [lambda _: 1 / 0, lambda _: object(), lambda _: -1.5, lambda _: "\ud83d"])
def test_a_hook_that_fails_is_noted_and_the_decision_is_kept(hook):
    reading = hooked(chat("a"), hook, hook)
    assert [("target_fn" in each, "pool_size_fn" in each) for each in reading.refusals] == [
        (True, False),
        (False, True),
    ]
    assert [(d.chosen, d.target, d.pool_size) for d in decisions_in([reading])] == [("a", None, 3)]


def test_nothing_heavy_is_imported():
    probe = "import sys, pickwatch.collector.sdk.reader; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert {"google.protobuf", "grpc", "numpy", "scipy"}.isdisjoint(loaded.split())
    assert "pickwatch.collector.sdk.reader" in loaded.split()


def test_a_span_that_shows_other_attributes_than_it_holds_is_read_as_it_shows():
    class Renamed(ReadableSpan):
        attributes = property(lambda _: run("shown"))

    held = finished(run("held"))
    span = Renamed(held.name, held.context, attributes=held._attributes)
    assert [each.chosen for each in decisions_in([READER.read([span])])] == ["shown"]


def test_a_hook_cannot_change_the_span_that_other_processors_see():
    span = finished(run("a"))._readable_span()
    before = dict(span.attributes), dict(span.resource.attributes)
    READER.ask(span, {"target": lambda shown: shown["attributes"].clear() or shown["resource"].clear()})
    assert (dict(span.attributes), dict(span.resource.attributes)) == before


@pytest.mark.parametrize("name", [Skill.BILLING, np.str_("billing")])
@pytest.mark.parametrize("kind", [{"openinference.span.kind": "TOOL"}, {"langfuse.observation.type": "tool"}])
def test_a_tool_may_be_named_by_a_span_whose_name_is_a_subclass(name, kind):
    span = finished(kind)
    span._name = name
    assert [(type(each.chosen), each.chosen) for each in decisions_in([READER.read([span])])] == [
        (str, "billing")
    ]


def test_a_hooks_label_survives_a_later_processor_that_scrubs_the_span():
    span = finished(run("a"))._readable_span()
    asked = READER.ask(span, {"target": lambda _: "b"})
    span._attributes._dict.clear()
    assert [(each.chosen, each.target) for each in decisions_in([READER.read([asked])])] == [("a", "b")]
