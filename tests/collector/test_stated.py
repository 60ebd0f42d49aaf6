"""`pickwatch.*` attributes, and the settings that stand in for them."""

import pytest
from captures.invented import chat, decisions, picks, read, retrieval, run, span

from pickwatch.collector.conventions import Conventions
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label


def stated(**fields):
    return {f"pickwatch.{name}": value for name, value in fields.items()}


def test_each_field_can_be_stated():
    fields = {
        "chosen": "a",
        "pool_size": 7,
        "kind": "rerank",
        "selector": "s",
        "tag": "t",
        "event_id": "e",
        "query_id": "q",
    }
    fields |= {
        "conversation_id": "c",
        "forced": True,
        "ts": 1e9,
        "target": "b",
        "routed_ok": False,
        "judge_wrong": 0.25,
    }
    (found,) = decisions(span(1, stated(**fields, also_chosen=["c"], scores='{"a": 1}')))
    assert {name: getattr(found, name) for name in fields} == fields
    assert (found.also_chosen, found.scores, found.label_source) == (("c",), {"a": 1}, "gold")


@pytest.mark.parametrize(
    ("value", "picked"), [("", ()), ([], ()), (None, ()), (17, ("17",)), (["a", "b"], ("a", "b"))]
)
def test_spellings_of_a_pick(value, picked):
    assert picks(span(1, stated(chosen=value))) == [picked]


def test_a_stated_pick_outranks_what_the_span_shows():
    (found,) = decisions(span(1, chat("search") | stated(chosen="search:web")))
    assert (found.chosen, found.kind, found.pool_size) == ("search:web", "tool", 3)


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"target": "[]"}, Label(target=(), label_source="gold")),
        ({"target": ["a", 2]}, Label(target=("a", "2"), label_source="gold")),
        ({"wrong": "true", "label_source": "feedback"}, Label(wrong=True, label_source="feedback")),
        ({"forced_ok": True}, Label(forced_ok=True)),
        ({"target": ""}, None),
    ],
)
def test_any_span_can_carry_a_label(fields, label):
    assert read(span(1, stated(**fields))).traces[0].spans[0].label == label


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pool_size": "many"}, "pool_size"),
        ({"pool_size": -1}, "pool_size"),
        ({"chosen": "x" * 3000}, "chosen"),
        ({"chosen": b"bytes"}, "chosen"),
        ({"kind": "magic"}, "kind"),
        ({"label_source": "silver"}, "label_source"),
        ({"judge_wrong": float("nan")}, "judge_wrong"),
        ({"scores": {"a": float("nan")}}, "scores"),
        ({"chosen": ["a"] * 2000}, "picks"),
    ],
)
def test_an_invalid_field_refuses_its_span_alone(fields, cause):
    reading = read(span(1, stated(chosen="a") | stated(**fields)), span(2, run("b"), parent=1))
    (refusal,) = reading.refusals
    assert cause in refusal
    assert [fact.picks for fact in reading.traces[0].spans] == [("b",)]
    assert len(reading.traces[0].parents) == reading.items == 2


@pytest.mark.parametrize(
    ("resource", "settings", "tag"),
    [
        ({}, {}, "untagged"),
        ({}, {"fallback_tag": "fallback"}, "fallback"),
        ({"service.version": 1.5}, {"fallback_tag": "fallback"}, "1.5"),
        ({"service.version": "1"}, {"tag": "given"}, "given"),
        ({"service.version": "1", "pickwatch.tag": "own"}, {"tag": "given"}, "own"),
        ({"service.version": "1", "release": "r"}, {"attributes": {"tag": "release"}}, "r"),
    ],
)
def test_where_the_tag_comes_from(resource, settings, tag):
    (found,) = decisions(span(1, stated(chosen="a")), resource=resource, **settings)
    assert (found.tag, found.selector, found.kind) == (tag, "default", "route")


def test_another_attribute_serves_where_our_own_is_absent():
    spans = [span(1, run("a") | {"want": "b"}), span(2, run("a") | {"want": "b"} | stated(target="c"))]
    assert [each.target for each in decisions(*spans, attributes={"target": "want"})] == ["b", "c"]


def test_settings_give_only_the_pool_sizes_that_spans_hide():
    spans = [span(1, chat("a")), span(2, run("b")), span(3, retrieval({"id": "d"})), span(4, chat(tools=0))]
    sizes = {"tool": 50, "retrieval": 1, "shop/retrieval": 900}
    assert [each.pool_size for each in decisions(*spans, pool_sizes=sizes)] == [3, 50, 900]
    assert read(*spans, pool_sizes=sizes).gaps == {"no_tools_offered": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"attributes": {"answer": "x"}}, "`answer` is not a field"),
        ({"attributes": {"target": ""}}, "needs a name"),
        ({"tag": ""}, "a tag must be"),
        ({"pool_sizes": {"tool": 0}}, "above 0"),
        ({"evaluations": {"ok": "silver"}}, "must map to one of"),
    ],
)
def test_bad_settings_fail_at_once(settings, cause):
    with pytest.raises(BadInputError, match=cause):
        Conventions(**settings)
