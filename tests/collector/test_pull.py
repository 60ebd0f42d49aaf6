"""One pull, from a local Langfuse. tests/phoenix has the same against a real Phoenix."""

import json
import time

import pytest
import urllib3
from captures import recorded

from pickwatch import Conventions, from_langfuse_observation, from_phoenix_span, pull_langfuse, pull_phoenix
from pickwatch.collector.client.push import push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.pull.connectors import period_of
from pickwatch.collector.pull.langfuse import Langfuse
from pickwatch.collector.pull.pulling import Puller
from pickwatch.collector.pull.source import Period
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.events.log import DecisionLog
from pickwatch.monitor.traces.buffer import decisions_in
from support.forked import pickwatch
from support.langfuse import SECRET_KEY, as_served, iso, observations_of, serving
from support.servers import eventually, free_port
from support.traffic import Agent, chat, otlp, span_id, tool_run, trace_id

# Langfuse keeps no span events, and only the raw response of a span that has one, even if that was cut short.
LOST_IN_LANGFUSE = ("traceloop-chromadb-retrieval", "oi-openai-value-length-limit")


@pytest.fixture
def langfuse(request, monkeypatch):
    with serving(monkeypatch, getattr(request, "param", "v2")) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(
        urllib3.util.retry, "time", type("Clock", (), {"sleep": taken.append, "time": time.time})
    )
    return taken


def step(tool="search", **options):
    return Agent(**options).trace(chat(tool), tool_run(tool))


@pytest.mark.parametrize("langfuse", ["v1", "v2"], indirect=True)
def test_captures_give_the_same_decisions_as_over_otlp(langfuse):
    # Gemini CLI's `gen_ai.prompt.name` is taken for the input, and its messages are then dropped.
    names = [name for name in recorded.NAMES if name != "gemini-cli-traces"]
    bodies = {name: recorded.traces(name).SerializeToString() for name in names}
    for body in bodies.values():
        langfuse.ingest(body)
    direct = decisions_in(SpanReader().read_traces(bodies[n]) for n in bodies if n not in LOST_IN_LANGFUSE)
    pulled, scanned = pull_langfuse(api=langfuse.api)
    assert scanned == len(langfuse.observations)
    assert {each.event_id: (each.selector, each.tag, each.picks, each.forced) for each in pulled} == {
        each.event_id if each.pickless else each.event_id.replace(each.trace_id, "langfuse"): (
            each.selector,
            each.tag,
            each.picks,
            each.forced,
        )
        for each in direct
    }


@pytest.mark.parametrize("langfuse", ["v1", "v2"], indirect=True)
def test_every_page_of_scores_is_read_and_only_mapped_ones_are_gold(langfuse):
    langfuse.page_size, traces = 2, [step(clock=lambda at=at: time.time() - 60 + at) for at in range(6)]
    langfuse.ingest(otlp([span for trace in traces for span in trace]))
    scores = [
        ("thumbs", False),
        ("audit", "correct"),
        ("grader", 0.25),
        ("target", "(nothing)"),
        ("stars", 4),
    ]
    for at, (trace, (name, value)) in enumerate(zip(traces, scores, strict=False)):
        langfuse.score(name, value, trace_id(trace[0]), span_id(trace[1]) if at % 2 else None)
    langfuse.score("thumbs", False, trace=None)
    conventions = Conventions(evaluations={"audit": "gold", "grader": "judge-inverted"})
    events, _ = pull_langfuse(api=langfuse.api, conventions=conventions)
    assert [(each.label_source, each.wrong, each.judge_wrong, each.target) for each in events] == [
        ("feedback", True, None, None),
        ("gold", False, None, None),
        (None, None, 0.25, None),
        ("feedback", None, None, ()),
        (None, None, None, None),
        (None, None, None, None),
    ]


@pytest.mark.parametrize("edge", [0.0005, 0.0015, 0.0025, 0.0035])
def test_two_windows_that_cut_a_trace_give_its_decision_once(langfuse, edge):
    hidden = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}
    start = int(time.time())
    spans = Agent(clock=lambda: start + 0.5).trace(hidden, tool_run("search"), tool_run("refund"), tag="v9")
    langfuse.ingest(otlp(spans))
    whole, _ = pull_langfuse()
    assert [(each.picks, each.tag) for each in whole] == [(("search", "refund"), "v9")]
    assert pull_langfuse(until=start + edge)[0] + pull_langfuse(since=start + edge)[0] == whole


@pytest.mark.parametrize("order", ["otlp feed file", "file feed otlp", "feed otlp file", "file file otlp"])
def test_a_decision_counts_once_whichever_ways_it_comes(langfuse, sidecar, tmp_path, order):
    spans, log = step() + step("refund"), DecisionLog(tmp_path / "events.jsonl")
    langfuse.ingest(otlp(spans))
    langfuse.score("audit", False, trace_id(spans[-1]))
    conventions, client = Conventions(evaluations={"audit": "gold"}), Client(sidecar.http)
    log.extend(pull_langfuse(conventions=conventions)[0])
    ways = {
        "otlp": lambda: sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf"),
        "feed": lambda: Puller(Langfuse(), conventions).feed(Period(), client),
        "file": lambda: push_file(log.path, client, {}),
    }
    for way in order.split():
        ways[way]()
    [series] = sidecar.monitor.snapshot().series
    assert (series.selector, series.selections, series.labelled, series.wrong) == ("shop/tool", 2, 1, 1)


def test_a_fed_trace_with_a_target_and_no_decision_is_unmatched(langfuse, sidecar):
    langfuse.ingest(otlp(Agent().trace(target="search")))
    Puller(Langfuse(), Conventions()).feed(Period(), Client(sidecar.http))
    assert sidecar.monitor.snapshot().labels["unmatched"] == 1


def test_labels_only_leaves_the_spans_to_otlp(langfuse, sidecar):
    known, unknown = step(), step()
    langfuse.ingest(otlp(known + unknown))
    langfuse.score("audit", False, trace_id(known[0]))
    sidecar.post("/v1/traces", otlp(known), "application/x-protobuf")
    flags = ["--labels-only", "--evaluations.audit", "gold", "--server", sidecar.http]
    assert pickwatch("pull", "langfuse", *flags).returncode == 0
    assert eventually(lambda: sidecar.series()["v1"]["wrong"] == 1)
    assert sidecar.series()["v1"]["selections"] == 1


def test_the_command_narrows_tags_and_reports_a_bad_record(langfuse, tmp_path):
    spans, out, config = step(), tmp_path / "events.jsonl", tmp_path / "pickwatch.toml"
    langfuse.ingest(otlp(spans + step(clock=lambda: time.time() - 7_200)))
    langfuse.observations.append({**langfuse.observations[1], "id": "odd", "name": ["not", "text"]})
    langfuse.score("audit", 1, trace_id(spans[0]))
    langfuse.score("stars", 4, trace_id(spans[0]))
    config.write_text('baseline = "v1"\n[evaluations]\naudit = "gold"\n')
    flags = ["--since", "1h", "--type", "TOOL", "--pool-size", 12, "--tag", "v7", "--out", out]
    result = pickwatch("pull", "langfuse", *flags, "--config", config)
    [event] = map(json.loads, out.read_text().splitlines())
    expected = {
        "event_id": f"langfuse:{span_id(spans[1])}",
        "pool_size": 12,
        "tag": "v7",
        "label_source": "gold",
    }
    assert expected.items() <= event.items()
    assert result.returncode == 1
    assert "record 'odd'" in result.stderr
    assert "'stars'" in result.stderr


def test_a_failed_pull_leaves_the_old_file_and_shows_no_secret(langfuse, tmp_path):
    (out := tmp_path / "events.jsonl").write_text("old")
    result = pickwatch(
        "pull", "langfuse", "--out", out, "--force", env={"LANGFUSE_SECRET_KEY": "sk-lf-stale"}
    )
    assert result.returncode == 1
    assert "401" in result.stderr
    assert "stale" not in result.stderr
    assert "Basic" not in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_retry_after_is_honoured(langfuse, pauses):
    langfuse.ingest(otlp(step()))
    langfuse.failures = [(429, {"Retry-After": "42"}), (503, {"Retry-After": "7"})]
    assert len(pull_langfuse()[0]) == 1
    assert pauses == [42, 7]


def test_a_backend_that_stays_down_is_unavailable(langfuse, pauses):
    langfuse.failures = [(502, {})] * 20
    with pytest.raises(UnavailableError, match="answered 502"):
        pull_langfuse()
    with pytest.raises(UnavailableError, match="no answer from Phoenix"):
        pull_phoenix(base_url=f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("langfuse", ["v1", "v2"], indirect=True)
def test_a_query_that_times_out_goes_on_from_its_place_with_smaller_pages(langfuse):
    for _ in range(70):
        langfuse.ingest(otlp(step()))
    source, seen = Langfuse(api=langfuse.api), []
    langfuse.patience = 200
    for page in source.spans(Period(None, None)):
        seen += [span.record.span_id for span in page.spans]
        langfuse.patience = max(langfuse.patience // 10, 1)
    assert len(seen) == len(set(seen)) == len(langfuse.observations)
    langfuse.patience = 0
    with pytest.raises(UnavailableError, match="timed out"):  # which a follower outlasts
        list(source.spans(Period(None, None)))


def test_the_keys_go_to_the_host_that_langfuses_own_sdk_would_use(langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_HOST", "http://127.0.0.1:1")
    assert Langfuse().place.startswith(langfuse.url)
    monkeypatch.delenv("LANGFUSE_BASE_URL")
    assert Langfuse().place.startswith("http://127.0.0.1:1 ")


def test_no_redirect_is_followed(langfuse):
    langfuse.failures = [(307, {"Location": f"{langfuse.url}/elsewhere"})]
    with pytest.raises(PickwatchError, match="give the final address"):
        pull_langfuse()
    assert len(langfuse.requests) == 1


def test_a_proxy_in_the_environment_is_used(langfuse, monkeypatch):
    langfuse.ingest(otlp(step()))
    monkeypatch.setenv("http_proxy", langfuse.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    assert len(pull_langfuse(host=f"http://127.0.0.1:{free_port()}")[0]) == 1


@pytest.mark.parametrize(
    ("pull", "cause"),
    [
        (lambda: pull_langfuse(api="v1"), "needs --api v1, and later versions --api v2"),
        (lambda: pull_langfuse(host=f"https://me:{SECRET_KEY}@127.0.0.1"), "no credentials"),
        (lambda: pull_phoenix(api_key=f"{SECRET_KEY}\nmore"), "a character that no key has"),
        (lambda: pull_langfuse(since="2026-11-01T00:00:00"), "no time zone"),
        (lambda: pull_langfuse(since="01/02/2026"), "is not like"),
        (lambda: pull_langfuse(since="1h", until="2h"), "must come before"),
        (lambda: pull_langfuse(pool_size=0), "above 0"),
    ],
)
def test_bad_settings_name_their_cause(langfuse, pull, cause):
    with pytest.raises(PickwatchError, match=cause) as raised:
        pull()
    assert SECRET_KEY not in str(raised.value)


def test_a_page_that_never_turns_is_an_error(langfuse):
    langfuse.answer = lambda *_: (200, {"data": [], "meta": {"cursor": "same"}})
    with pytest.raises(PickwatchError, match="same page"):
        pull_langfuse()


def test_times_may_be_dates_or_have_offsets():
    assert period_of("1970-01-02", "1970-01-03T01:00:00+01:00") == Period(86_400, 172_800)


def test_old_ids_of_any_shape_still_join(langfuse):
    calls = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "search"}}]}
    common = {"traceId": "chat #17", "startTime": iso(time.time()), "release": "r4", "sessionId": "s1"}
    langfuse.observations += [
        {**common, "id": "gen-1", "type": "GENERATION", "input": {"tools": [{}, {}]}, "output": calls},
        {**common, "id": "run-1", "type": "TOOL", "name": "search", "metadata": {"tool_call_id": "c1"}},
    ]
    langfuse.score("thumbs", 0, "chat #17", "gen-1")
    [event], _ = pull_langfuse()
    assert (event.event_id, event.pool_size, event.tag) == ("langfuse:gen-1", 2, "r4")
    assert (event.conversation_id, event.wrong) == ("s1", True)


@pytest.mark.parametrize("api", ["v1", "v2"])
def test_one_observation_keeps_what_it_states(api):
    stated = {"pickwatch.chosen": ["a", "b"], "pickwatch.pool_size": 7, "pickwatch.forced": True}
    observation, agent = observations_of(otlp(Agent().trace(stated)))
    event = from_langfuse_observation(as_served(observation, api), tag="v7")
    assert (event.picks, event.pool_size, event.forced, event.tag) == (("a", "b"), 7, True, "v7")
    assert from_langfuse_observation(as_served(agent, api)) is None


def test_a_native_observation_states_fields_in_its_metadata():
    metadata = {"pickwatch.tag": "v7", "expected": "doc-2"}
    observation = {"id": "r1", "type": "RETRIEVER", "output": [{"id": "doc-1"}], "metadata": metadata}
    event = from_langfuse_observation(observation, conventions=Conventions({"target": "expected"}))
    assert (event.chosen, event.target, event.tag) == ("doc-1", "doc-2", "v7")
    assert from_langfuse_observation(observation | {"output": None}) is None


def phoenix_retrieval(documents, **more):
    attributes = {f"retrieval.documents.{at}.document.id": f"doc-{at}" for at in range(documents)}
    context = {"trace_id": "ab" * 16, "span_id": "cd" * 8}
    return {"context": context, "span_kind": "RETRIEVER", "attributes": attributes | more}


def test_one_phoenix_span():
    event = from_phoenix_span(phoenix_retrieval(3, **{"service.version": "v3"}))
    assert (event.event_id, event.chosen, event.tag) == ("phoenix:" + "cd" * 8, "doc-0", "v3")
    with pytest.raises(BadInputError, match="context"):
        from_phoenix_span({"name": "no ids"})


def test_a_full_phoenix_span_may_have_lost_its_top_document():
    assert from_phoenix_span(phoenix_retrieval(126, **{"output.value": "written last"})) is None
    assert from_phoenix_span(phoenix_retrieval(127)).chosen == "doc-0"


@pytest.mark.parametrize("otlp_first", [True, False])
def test_a_pulled_copy_never_moves_a_decision_out_of_its_series(langfuse, sidecar, otlp_first):
    body = otlp(step())
    langfuse.ingest(body)
    ways = [
        lambda: sidecar.post("/v1/traces", body, "application/x-protobuf"),
        lambda: Puller(Langfuse(), Conventions(tag="a-guess")).feed(Period(), Client(sidecar.http)),
    ]
    for way in ways if otlp_first else reversed(ways):
        way()
    assert {each.tag: each.selections for each in sidecar.monitor.snapshot().series if each.selections} == {
        "v1": 1
    }


@pytest.mark.parametrize("langfuse", ["v2"], indirect=True)
def test_a_run_that_missed_its_target_by_picking_nothing_is_pulled_too(langfuse):
    langfuse.ingest(otlp(Agent(clock=lambda: time.time() - 60).trace(target="search")))
    (line,), _ = pull_langfuse(api=langfuse.api)
    assert (line.unmatched, line.target) == (True, "search")
