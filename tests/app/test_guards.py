"""Tokens, TLS and the refusal to listen in the open."""

import runpy
import socket

import grpc
import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace.export import SpanExportResult
from urllib3 import make_headers

from pickwatch import SelectionSpanProcessor
from pickwatch.collector.client.sidecar import Client
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.settings import Serving, split_address
from support.deployment import ROOT
from support.servers import http, pickwatch, sidecar_process
from support.traffic import Agent, tool_run

WRITER, ADMIN = "writer-secret", "admin-secret"
EVENT, SUBJECT = b'{"chosen": "a", "tag": "v1"}', b'{"tag": "v1"}'


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """Settings for a certificate that the commands trust."""
    ca, authority, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    ca.cert_pem.write_to_path(authority)
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    monkeypatch.setenv("PICKWATCH_CA", str(authority))
    return {"tls_cert": pem, "tls_key": pem}


def spans():
    return Agent().trace(tool_run("search"))


@pytest.mark.parametrize(
    ("path", "token", "status"),
    [
        ("/v1/events", None, 401),
        ("/v1/events", "writer-secreT", 401),
        ("/v1/events", "caf\xe9", 401),
        ("/v1/events", WRITER, 200),
        ("/v1/promote", WRITER, 401),
        ("/v1/reset", WRITER, 401),
        ("/v1/%72eset", WRITER, 401),
        ("/v1/reset", ADMIN, 200),
    ],
)
def test_each_route_needs_its_own_token(start_sidecar, path, token, status):
    sidecar = start_sidecar(serving={"token": WRITER, "admin_token": ADMIN})
    sidecar.monitor.record("a", tag="v1")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    answer = sidecar.post(path, EVENT if "events" in path else SUBJECT, "application/json", **headers)
    assert answer.status == status
    assert (sidecar.monitor.verdict("v1").selections == 1) == (status == 401)


def test_with_only_a_writers_token_nobody_can_promote(start_sidecar):
    sidecar = start_sidecar(serving={"token": WRITER})
    answer = sidecar.post("/v1/promote", SUBJECT, "application/json", Authorization=f"Bearer {WRITER}")
    assert (answer.status, "--admin-token" in answer.json()["message"]) == (401, True)


def test_tls_and_tokens_on_every_way_in_and_no_secret_in_the_log(tmp_path, tls, monkeypatch):
    authority, pem = tmp_path / "ca.pem", tls["tls_cert"]
    env = {"PICKWATCH_TOKEN": WRITER, "PICKWATCH_ADMIN_TOKEN": ADMIN}
    with sidecar_process("--state", "memory", "--tls-cert", pem, "--tls-key", pem, env=env) as sidecar:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))  # it outranks the exporter's own setting
        url, trust = f"https://{sidecar.http}", grpc.ssl_channel_credentials(authority.read_bytes())
        for token, result in (("wrong-secret", SpanExportResult.FAILURE), (WRITER, SpanExportResult.SUCCESS)):
            headers = {"authorization": f"Bearer {token}"}
            over_grpc = GrpcExporter(sidecar.grpc, credentials=trust, headers=headers)
            over_http = HttpExporter(f"{url}/v1/traces", certificate_file=str(authority), headers=headers)
            assert [over_grpc.export(spans()), over_http.export(spans())] == [result, result]
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        agent = Agent("v1", SelectionSpanProcessor(url))
        agent.trace(tool_run("search"))
        agent.provider.shutdown()
        assert sidecar.series()["v1"]["selections"] == 3
        assert sidecar.sample("pickwatch_requests_total", outcome="unauthorized") == 2
        assert pickwatch("promote", "v1", "--server", url).returncode == 0
    assert "secret" not in "".join(sidecar.log)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"http": "0.0.0.0:4318"}, "--allow-remote-writes"),
        ({"grpc": "[::]:4317"}, "--allow-remote-writes"),
        ({"http": "4318"}, "not HOST:PORT"),
        ({"metrics": "localhost:99999"}, "not HOST:PORT"),
        ({"token": ""}, "not empty"),
        ({"token": "same", "admin_token": "same"}, "must differ"),
        ({"tls_cert": "cert.pem"}, "both"),
        ({"read_tls": True}, "--tls-cert"),
        ({"token": "same", "read_token": "same"}, "every reader could write"),
    ],
)
def test_unsafe_or_broken_settings_are_refused(settings, cause):
    with pytest.raises(BadInputError, match=cause):
        Serving(**settings)


@pytest.mark.parametrize("consent", [{"token": WRITER}, {"allow_remote_writes": True}])
def test_a_token_or_the_flag_allows_a_remote_address(consent):
    serving = Serving(http="0.0.0.0:4318", **consent)
    assert (serving.http, WRITER in repr(serving)) == ("0.0.0.0:4318", False)


READER = "reader-secret"
NOT_LOOPBACK = "127.1:0"  # it is, but pickwatch cannot tell


def test_the_read_token_guards_all_but_the_health_checks(start_sidecar):
    sidecar = start_sidecar(serving={"token": WRITER, "read_token": READER, "metrics": NOT_LOOPBACK})
    sidecar.monitor.record("a", tag="v1")

    def status(path, **headers):
        return http.request("GET", f"http://{sidecar.metrics}{path}", headers=headers).status

    refused = [{}, *({"Authorization": each} for each in (f"Bearer {WRITER}", "Basic \xe9", "Basic /w=="))]
    admitted = [{"Authorization": f"Bearer {READER}"}, make_headers(basic_auth=f"anyone:{READER}")]
    for path in ("/", "/metrics", "/v1/status", "/v1/verdict?tag=v1", "/v1/sample?tag=v1&n=1"):
        assert [status(path, **each) for each in refused + admitted] == [401] * 4 + [200] * 2
    assert [status("/healthz"), status("/readyz"), status("/v1/flagger/rollback")] == [200, 200, 401]


def test_beyond_loopback_no_id_is_given_without_a_read_token(start_sidecar):
    sidecar = start_sidecar(serving={"metrics": NOT_LOOPBACK})
    sidecar.monitor.record("a", tag="v1", target="b", event_id="private-id")
    refusal = sidecar.get("/v1/sample", tag="v1", n=1)
    assert (refusal.status, "PICKWATCH_READ_TOKEN" in refusal.json()["message"]) == (403, True)
    others = [sidecar.get(path) for path in ("/", "/metrics", "/v1/status")]
    assert [(each.status, b"private-id" in each.data) for each in others] == [(200, False)] * 3


def test_the_client_reads_over_tls_past_a_peer_that_never_shakes_hands(
    start_sidecar, tls, monkeypatch, capfd
):
    sidecar = start_sidecar(serving=tls | {"read_tls": True, "read_token": READER})
    sidecar.monitor.record("a", tag="v1")
    client = Client(f"https://{sidecar.metrics}", retries=0, timeout=5)
    with socket.create_connection(split_address(sidecar.metrics)):
        with pytest.raises(PickwatchError, match=r"401 .* PICKWATCH_READ_TOKEN"):
            client.status()
        monkeypatch.setenv("PICKWATCH_READ_TOKEN", READER)
        assert client.verdict("v1").selections == 1
    with pytest.raises(PickwatchError, match="no answer"):
        Client(sidecar.metrics, retries=0).status()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("read_tls", [False, True])
def test_the_images_health_check_goes_through_no_proxy(start_sidecar, tls, monkeypatch, read_tls):
    sidecar = start_sidecar(serving=tls | {"read_tls": read_tls, "read_token": READER})
    monkeypatch.setenv("PICKWATCH_METRICS", sidecar.metrics.replace("127.0.0.1", "0.0.0.0"))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://{sidecar.grpc}")
    for unready in (None, "it is catching up"):
        monkeypatch.setattr(sidecar.monitor, "unready", lambda why=unready: why)
        with pytest.raises(SystemExit) as ending:
            runpy.run_path(ROOT / "deploy/healthcheck.py")
        assert ending.value.code == bool(unready)
