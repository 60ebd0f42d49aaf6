"""Pulls from a real Phoenix. `make test-phoenix` installs one, and gives it a network of its own."""

import json
import os
import subprocess
import time

import pytest
from captures import recorded
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from pickwatch import pull_phoenix
from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.content.sources import read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.pull import phoenix as phoenix_source
from pickwatch.collector.pull.following import Follower
from pickwatch.collector.pull.pulling import Puller
from pickwatch.collector.pull.source import Period
from pickwatch.events.sheets.answers import drawn_rows
from pickwatch.monitor.traces.buffer import decisions_in
from support.servers import PICKWATCH, eventually, free_port, http, pickwatch
from support.traffic import Agent, chat, otlp, span_id, tool_run, trace_id

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif("PHOENIX_COMMAND" not in os.environ, reason="run by `make test-phoenix`"),
]
KEY = "an-admin-secret-of-at-least-32-characters-1"


class Phoenix:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.env = {"PHOENIX_BASE_URL": self.url, "PHOENIX_API_KEY": KEY}

    def ask(self, method, path, content_type="application/json", **request):
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": content_type}
        return http.request(method, self.url + path, headers=headers, **request)

    def send(self, project, request):
        for each in request.resource_spans:
            each.resource.attributes.add(key="openinference.project.name").value.string_value = project
        sent = self.ask("POST", "/v1/traces", "application/x-protobuf", body=request.SerializeToString())
        assert sent.status == 200

    def store(self, project, spans):
        """Phoenix inserts spans in order, some time after it has answered."""
        self.send(project, ExportTraceServiceRequest.FromString(otlp(spans)))
        path = f"/v1/projects/{project}/spans?span_id={span_id(spans[-1])}"
        eventually(lambda: (answer := self.ask("GET", path)).status == 200 and answer.json()["data"], 90)

    def annotate(self, name, kind="HUMAN", span=None, trace=None, **result):
        subject = {"span_id": span} if span else {"trace_id": trace}
        data = [{"name": name, "annotator_kind": kind, "result": result, **subject}]
        path = f"/v1/{'span' if span else 'trace'}_annotations?sync=true"
        assert self.ask("POST", path, json={"data": data}).status == 200

    def delete(self, project, kind, subject):
        """The annotations on a span or a trace, as the page deletes them."""
        found = self.ask("GET", f"/v1/projects/{project}/{kind}_annotations?{kind}_ids={subject}").json()
        ids = json.dumps([each["id"] for each in found["data"]])
        call = f"delete{kind.title()}Annotations(input: {{annotationIds: {ids}}})"
        query = f"mutation {{ {call} {{ __typename }} }}"
        assert "errors" not in self.ask("POST", "/graphql", json={"query": query}).json()

    def pull(self, project, *flags):
        result = pickwatch("pull", "phoenix", "--project", project, *flags, env=self.env)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    addresses = json.loads(subprocess.check_output(["ip", "-json", "address", "show", "up"]))
    assert {each.get("ifname", "lo") for each in addresses} == {"lo"}, "its gRPC port binds every interface"
    folder, port = tmp_path_factory.mktemp("phoenix"), free_port()
    settings = {
        "WORKING_DIR": folder,
        "HOST": "127.0.0.1",
        "PORT": port,
        "GRPC_PORT": free_port(),
        "TELEMETRY_ENABLED": False,
        "ALLOW_EXTERNAL_RESOURCES": False,
        "DISABLE_AGENT_ASSISTANT": True,
        "ENABLE_MCP_SERVER": False,
        "ENABLE_AUTH": True,
        "SECRET": "a-signing-secret-of-at-least-32-characters-2",
        "ADMIN_SECRET": KEY,
    }
    env = os.environ | {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    server, command = Phoenix(port), [os.environ["PHOENIX_COMMAND"], "serve"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or server.ask("GET", "/healthz").status == 200, 150)
            assert process.poll() is None, (folder / "log").read_text()
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="module")
def captures(phoenix):
    for name in recorded.NAMES:
        phoenix.send(name, recorded.traces(name))
    phoenix.store("last", Agent().trace())


def step(agent, tool="search"):
    """The model's span, the tool's and the agent's. Phoenix keeps no resource, so the tag is on a span."""
    return agent.trace(chat(tool), tool_run(tool), tag="v1")


def counts(sidecar, *names):
    series = sidecar.series()
    return list(series) == ["v1"] and tuple(series["v1"][name] for name in names)


# Phoenix takes no log records.
@pytest.mark.parametrize("name", [name for name in recorded.NAMES if recorded.traces(name).resource_spans])
def test_a_capture_gives_the_same_decisions_as_over_otlp(phoenix, captures, name):
    direct = decisions_in([SpanReader().read_traces(recorded.traces(name).SerializeToString())])
    pulled, _ = pull_phoenix(name, base_url=phoenix.url, api_key=KEY)
    assert {each.event_id: (each.kind, each.picks, each.forced) for each in pulled} == {
        each.event_id.replace(each.trace_id, "phoenix"): (each.kind, each.picks, each.forced)
        for each in direct
    }
    sizes = {each.span_id: each.pool_size for each in direct}
    assert all(each.pool_size in (None, sizes[each.span_id]) for each in pulled)


@pytest.mark.parametrize(
    "name", ["oi-openai-history-none-called", "oi-anthropic-history", "otel-openai-content-history"]
)
def test_shadow_rebuilds_the_same_request_as_from_a_file(phoenix, captures, name, monkeypatch):
    for variable, value in phoenix.env.items():
        monkeypatch.setenv(variable, value)
    pulled, direct = (
        read_traffic(sources, Period(), Conventions()).draw().calls
        for sources in ([f"phoenix:{name}"], map(str, recorded.files(name)))
    )
    assert [(each.query_id, each.request, None) for each in direct] == [
        (each.query_id, each.request, each.problem) for each in pulled
    ]


def test_every_page_of_spans_and_annotations_is_read(phoenix):
    agent = Agent()
    traces = [step(agent) for _ in range(350)]
    phoenix.store("many", [span for trace in traces for span in trace])
    for trace in traces[::50]:
        phoenix.annotate("thumbs", span=span_id(trace[0]), score=0)
    events = phoenix.pull("many", "--out", "-")
    assert [each["event_id"] for each in events] == [f"phoenix:{span_id(trace[0])}" for trace in traces]
    assert [at for at, each in enumerate(events) if each.get("wrong")] == list(range(0, 350, 50))
    assert len(phoenix.pull("many", "--out", "-", "--span-kind", "tool", "--pool-size", "9")) == 350


def test_annotations_are_feedback_unless_mapped(phoenix):
    traces = [step(Agent()) for _ in range(4)]
    phoenix.store("annotated", [span for trace in traces for span in trace])
    phoenix.annotate("thumbs", trace=trace_id(traces[0][0]), label="incorrect")
    phoenix.annotate("audit", span=span_id(traces[1][1]), score=1)
    phoenix.annotate("grader", "LLM", span=span_id(traces[2][0]), score=0.75)
    phoenix.annotate("target", span=span_id(traces[3][2]), label="refund | weather")
    events = phoenix.pull(
        "annotated", "--out", "-", "--evaluations.audit", "gold", "--evaluations.grader", "judge"
    )
    assert [
        [each.get(name) for name in ("label_source", "wrong", "judge_wrong", "target")] for each in events
    ] == [
        ["feedback", True, None, None],
        ["gold", False, None, None],
        [None, None, 0.25, None],
        ["feedback", None, None, ["refund", "weather"]],
    ]


def test_a_decision_counts_once_by_otlp_a_file_and_a_pull(phoenix, sidecar, tmp_path):
    first, second = step(Agent()), step(Agent(), "refund")
    phoenix.store("shop", first + second)
    sidecar.post("/v1/traces", otlp(first), "application/x-protobuf")
    phoenix.pull("shop", "--server", sidecar.http)
    phoenix.pull("shop", "--out", tmp_path / "events.jsonl")
    assert pickwatch("push", tmp_path / "events.jsonl", "--server", sidecar.http).returncode == 0
    sidecar.post("/v1/traces", otlp(second), "application/x-protobuf")
    sidecar.post("/v1/traces", otlp(step(Agent())), "application/x-protobuf")
    assert sorted(each.chosen for each in sidecar.monitor.sample("v1", 10)) == ["refund", "search", "search"]
    eventually(lambda: counts(sidecar, "selections") == (3,))


def test_follow_takes_late_spans_and_answers_on_old_ones(phoenix, sidecar, tmp_path):
    old, sheet = step(Agent(clock=lambda: time.time() - 86_400)), tmp_path / "sheet.csv"
    phoenix.store("followed", old)
    sidecar.post("/v1/traces", otlp(old), "application/x-protobuf")
    assert pickwatch("sample", "--tag", "v1", "--server", sidecar.metrics, "--out", sheet).returncode == 0
    [row] = drawn_rows(sheet)
    command = [*PICKWATCH, "pull", "phoenix", "--project", "followed", "--service", "shop", "--follow"]
    command += [
        "--server",
        sidecar.http,
        "--worksheet",
        sheet,
        "--interval",
        "0.2",
        "--label-interval",
        "0.2",
    ]
    with subprocess.Popen(command, env=os.environ | phoenix.env, cwd=tmp_path) as follower:
        try:
            late = step(Agent(clock=lambda: time.time() - 300))
            phoenix.store("followed", late[1:])
            eventually(lambda: counts(sidecar, "selections") == (2,))
            phoenix.store("followed", late[:1])
            ids = {span_id(late[0]), row.span_id}
            eventually(lambda: {each.span_id for each in sidecar.monitor.export("v1")} == ids)
            phoenix.annotate("correct", span=row.span_id, label="no")
            eventually(lambda: counts(sidecar, "selections", "labelled", "wrong") == (2, 1, 1))
            phoenix.annotate("correct", span=row.span_id, label="yes")
            eventually(lambda: counts(sidecar, "selections", "labelled", "wrong") == (2, 1, 0))
        finally:
            follower.terminate()
    assert follower.returncode == 0


def test_a_later_pull_withdraws_a_deleted_annotation_and_no_other(phoenix, sidecar, tmp_path):
    client, conventions = Client(sidecar.http), Conventions(evaluations={"audit": "gold"})

    def puller(project="audited", **options):
        return Puller(
            phoenix_source.Phoenix(project, phoenix.url, KEY, service="shop", **options), conventions
        )

    def labelled_after(puller, since=None):
        puller.feed(Period(since), client)
        return sidecar.monitor.verdict("v1").labelled

    old, *traces = [step(Agent(clock=lambda age=age: time.time() - age)) for age in (86_400, 0, 0, 0)]
    phoenix.store("audited", [span for trace in (old, *traces) for span in trace])
    phoenix.store("unaudited", step(Agent()))
    phoenix.annotate("audit", trace=trace_id(traces[0][0]), score=0)
    for trace in (old, *traces[1:]):
        phoenix.annotate("audit", span=span_id(trace[1]), score=0)
    assert labelled_after(puller()) == 4
    phoenix.delete("audited", "span", span_id(old[1]))
    assert labelled_after(puller("unaudited")) == 4
    assert labelled_after(puller(span_kinds=["LLM"]), time.time() - 3_600) == 4
    assert labelled_after(puller()) == 3
    phoenix.delete("audited", "trace", trace_id(traces[0][0]))
    assert phoenix.ask("DELETE", f"/v1/traces/{trace_id(traces[1][0])}").status == 204  # as retention does
    Follower(puller(), client, tmp_path / "cursor", time.time()).poll_labels(time.time() - 7 * 86_400)
    assert sidecar.monitor.verdict("v1").labelled == 2


@pytest.mark.parametrize(("key", "hint"), [("hunter2", "check PHOENIX_API_KEY"), (KEY, "check --project")])
def test_a_wrong_key_or_project_is_named(phoenix, key, hint):
    result = pickwatch(
        "pull", "phoenix", "--project", "nil", "--out", "-", env=phoenix.env | {"PHOENIX_API_KEY": key}
    )
    assert result.returncode == 1
    assert hint in result.stderr
    assert key not in result.stderr
