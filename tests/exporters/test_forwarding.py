import gzip
import json
import threading
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import ThreadingHTTPServer

import cramjam
import grpc
import pytest
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcMetrics
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as HttpMetrics
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult

from pickwatch.events.errors import BadInputError
from pickwatch.exporters.forwarding import forwarder as forwarding
from pickwatch.exporters.forwarding.forwarder import Forwarder
from support.answering import Answering
from support.servers import eventually, free_port
from support.traffic import Agent, chat, otlp

PROTOBUF, JSON = "application/x-protobuf", "application/json"
SECRET = {"Authorization": "Bearer hunter2"}


class Backend(ThreadingHTTPServer):
    """Gives the scripted answers in turn, then 200. Each waits for `before_answer`."""

    request_queue_size = 128

    def __init__(self, *answers, port=0, before_answer=lambda: None):
        super().__init__(("127.0.0.1", port), Handler)
        self.answers, self.before_answer, self.seen = list(answers), before_answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(Answering):
    protocol_version = "HTTP/1.1"

    def do_POST(self):  # noqa: N802
        self.server.seen.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.server.before_answer()
        self.answer(*(self.server.answers.pop(0) if self.server.answers else (200, {}, b"")))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def counts():
    return Counter()


@pytest.fixture
def forward(stack, counts, monkeypatch):
    monkeypatch.setattr(forwarding, "FIRST_BACKOFF_SECONDS", 0.01)

    def count(item, outcome, n):
        assert item == "forwarded"
        counts[outcome] += n

    def start(endpoint):
        forwarder = Forwarder(endpoint, SECRET, count)
        stack.callback(forwarder.close)
        return forwarder

    return start


def deliver(forwarder, body=b"spans", signal="traces", content_type=PROTOBUF, encoding="identity"):
    forwarder.offer(signal, body, content_type, encoding)
    forwarder.close()


def grpc_backend(stack, *failures, service="logs.v1.LogsService"):
    """Fails with each code and its trailers in turn, then succeeds."""
    failures, seen = list(failures), []

    def export(body, context):
        seen.append((dict(context.invocation_metadata()), body))
        if failures:
            code, trailers = failures.pop(0)
            context.set_trailing_metadata(trailers)
            context.abort(code, "no")
        return b""

    handler = grpc.method_handlers_generic_handler(
        f"opentelemetry.proto.collector.{service}",
        {"Export": grpc.unary_unary_rpc_method_handler(export)},
    )
    server = grpc.server(ThreadPoolExecutor(2), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    stack.callback(server.stop, None)
    return f"grpc://127.0.0.1:{port}", seen


def retry_in(seconds):
    status = status_pb2.Status()
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=Duration(seconds=seconds)))
    return [("grpc-status-details-bin", status.SerializeToString())]


def json_request(span_id="00f067aa0ba902b7"):
    attributes = [{"key": "pickwatch.chosen", "value": {"stringValue": "search"}}]
    span = {"traceId": "4BF92F3577B34DA6A3CE929D0E0E4736", "spanId": span_id, "attributes": attributes}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}], "novel": 1}).encode()


@pytest.mark.parametrize("path", ["/otel", "/otel/", "/otel/v1/traces"])
def test_bytes_and_headers_arrive_unchanged(stack, forward, counts, path):
    backend, body = stack.enter_context(Backend()), gzip.compress(b"{}")
    deliver(forward(backend.url + path), body, "logs", JSON, "gzip")
    [(seen_path, headers, seen_body)] = backend.seen
    assert (seen_path, seen_body) == ("/otel/v1/logs", body)
    assert (headers["Content-Type"], headers["Content-Encoding"]) == (JSON, "gzip")
    assert headers["Authorization"] == "Bearer hunter2"
    assert counts == {"sent": 1}


@pytest.mark.parametrize(("scheme", "port"), [("http", "http"), ("grpc", "grpc")])
@pytest.mark.parametrize(
    ("encoding", "compress"), [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_a_real_receiver_reads_what_is_forwarded(sidecar, forward, counts, scheme, port, encoding, compress):
    forwarder = forward(f"{scheme}://{getattr(sidecar, port)}")
    forwarder.offer("traces", compress(otlp(Agent("v7").trace(chat("search")))), PROTOBUF, encoding)
    forwarder.offer("traces", compress(json_request(span_id="0" * 16)), JSON, encoding)
    forwarder.offer("traces", compress(b"\xff not OTLP"), PROTOBUF, encoding)
    forwarder.offer("traces", compress(b"[not OTLP"), JSON, encoding)
    forwarder.close()
    assert counts == {"sent": 1, "partial": 1, "rejected": 2}
    assert sidecar.monitor.sample("v7", 5)[0].chosen == "search"


def test_json_ids_survive_the_change_to_grpc(sidecar, forward):
    body = json_request().replace(
        b'"attributes"', b'"startTimeUnixNano": "9000000000000000000", "attributes"'
    )
    deliver(forward(f"grpc://{sidecar.grpc}"), body, content_type=JSON)
    [decision] = sidecar.monitor.sample("untagged", 5)
    assert decision.event_id == "4bf92f3577b34da6a3ce929d0e0e4736:00f067aa0ba902b7"


@pytest.mark.parametrize(
    ("status", "outcome", "attempts"),
    [(status, "sent", 2) for status in (429, 502, 503, 504)]
    + [(status, "rejected", 1) for status in (307, 400, 401, 413, 500)]
    + [(202, "sent", 1)],
)
def test_http_retries_only_what_otlp_allows(stack, forward, counts, caplog, status, outcome, attempts):
    answer = status, {"Location": "/elsewhere", "Retry-After": "soon"}, b"bad token hunter2"
    backend = stack.enter_context(Backend(answer))
    deliver(forward(backend.url))
    assert (counts, len(backend.seen)) == ({outcome: 1}, attempts)
    assert (f"HTTP {status}" in caplog.text) == (status != 202)
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("signal", "reply", "outcome"),
    [
        ("traces", ExportTraceServiceResponse(partial_success={"rejected_spans": 2}), "partial"),
        ("logs", ExportLogsServiceResponse(partial_success={"rejected_log_records": 1}), "partial"),
        ("traces", ExportTraceServiceResponse(partial_success={"error_message": "a warning"}), "sent"),
    ],
)
def test_partial_success_is_not_retried(stack, forward, counts, signal, reply, outcome):
    backend = stack.enter_context(Backend((200, {"Content-Type": PROTOBUF}, reply.SerializeToString())))
    deliver(forward(backend.url), signal=signal)
    assert (counts, len(backend.seen)) == ({outcome: 1}, 1)


@pytest.mark.parametrize("retry_after", ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_backend_that_asks_for_a_long_pause_gets_no_early_retry(stack, forward, counts, retry_after):
    backend = stack.enter_context(Backend((429, {"Retry-After": retry_after}, b"")))
    deliver(forward(backend.url))
    assert (counts, len(backend.seen)) == ({"dropped": 1}, 1)


@pytest.mark.parametrize(
    ("code", "trailers", "outcome", "attempts"),
    [
        (grpc.StatusCode.UNAVAILABLE, [], "sent", 2),
        (grpc.StatusCode.ABORTED, [], "sent", 2),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, retry_in(0), "sent", 2),
        (grpc.StatusCode.UNAVAILABLE, retry_in(3600), "dropped", 1),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, [], "rejected", 1),
        (grpc.StatusCode.UNAUTHENTICATED, [], "rejected", 1),
    ],
)
def test_grpc_retries_only_what_otlp_allows(stack, forward, counts, code, trailers, outcome, attempts):
    endpoint, seen = grpc_backend(stack, (code, trailers))
    deliver(forward(endpoint), signal="logs")
    assert counts == {outcome: 1}
    assert [(metadata["authorization"], body) for metadata, body in seen] == [
        ("Bearer hunter2", b"spans")
    ] * attempts


def test_requests_wait_for_a_backend_that_starts_late(stack, forward, counts, caplog):
    port = free_port()
    forwarder = forward(f"http://127.0.0.1:{port}")
    for number in range(100):
        forwarder.offer("traces", b"%d" % number, PROTOBUF, "identity")
    eventually(lambda: "will retry" in caplog.text)
    backend = stack.enter_context(Backend(port=port))
    eventually(lambda: counts == {"sent": 100})
    assert sorted(int(body) for *_, body in backend.seen) == list(range(100))
    assert len(caplog.records) == 1


def test_a_slow_backend_gets_many_requests_at_once(stack, forward, counts):
    backend = stack.enter_context(Backend(before_answer=threading.Barrier(50, timeout=20).wait))
    forwarder = forward(backend.url)
    for _ in range(50):
        forwarder.offer("traces", b"spans", PROTOBUF, "identity")
    eventually(lambda: counts == {"sent": 50})


def export_a_metric(exporter):
    reader = InMemoryMetricReader()
    MeterProvider([reader]).get_meter("agent").create_counter("tokens_used").add(7)
    assert exporter.export(reader.get_metrics_data()) is MetricExportResult.SUCCESS


def test_metrics_are_accepted_on_both_transports_and_passed_on(stack, start_sidecar):
    backend = stack.enter_context(Backend())
    address, seen = grpc_backend(stack, service="metrics.v1.MetricsService")
    for endpoint in (None, backend.url, address):
        sidecar = start_sidecar(serving={"forward": endpoint})
        export_a_metric(HttpMetrics(f"http://{sidecar.http}/v1/metrics"))
        export_a_metric(GrpcMetrics(sidecar.grpc, insecure=True))
        assert sidecar.sample("pickwatch_requests_total", outcome="accepted") == 2
    eventually(lambda: len(backend.seen) == len(seen) == 2)
    assert {path for path, _, _ in backend.seen} == {"/v1/metrics"}
    assert all(b"tokens_used" in request[-1] for request in backend.seen + seen)


def test_any_codec_reaches_a_grpc_backend_but_a_flood_of_json_is_not_converted(stack, forward, counts):
    address, seen = grpc_backend(stack)
    forwarder = forward(address)
    flood = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[' + b"{}," * 500_000 + b"{}]}]}]}"
    forwarder.offer("logs", flood, JSON, "identity")
    deliver(forwarder, bytes(cramjam.zstd.compress(b"\n\x00")), "logs", encoding="zstd")
    assert (counts, [body for _, body in seen]) == ({"sent": 1, "rejected": 1}, [b"\n\x00"])


def test_the_queue_is_bounded_in_bytes_and_frees_its_room(stack, forward, counts, monkeypatch):
    monkeypatch.setattr(forwarding, "MAX_QUEUED_BYTES", 350_000)
    release = threading.Event()
    forwarder = forward(stack.enter_context(Backend(before_answer=release.wait)).url)
    for _ in range(10):
        forwarder.offer("traces", bytes(100_000), PROTOBUF, "identity")
    assert counts == {"dropped": 7}
    release.set()
    eventually(lambda: counts["sent"] == 3)
    deliver(forwarder, bytes(300_000))
    assert counts == {"dropped": 7, "sent": 4}


def test_closing_on_a_hung_backend_counts_each_request_once(stack, forward, counts, monkeypatch):
    monkeypatch.setattr(forwarding, "DRAIN_SECONDS", 0.05)
    release, before = threading.Event(), set(threading.enumerate())
    backend = stack.enter_context(Backend(before_answer=release.wait))
    forwarder = forward(backend.url)
    workers = [each for each in set(threading.enumerate()) - before if each.name == "pickwatch-forwarder"]
    for _ in range(100):
        forwarder.offer("traces", b"spans", PROTOBUF, "identity")
    eventually(lambda: backend.seen)
    forwarder.close()
    forwarder.offer("traces", b"late", PROTOBUF, "identity")
    release.set()
    eventually(lambda: workers and not any(each.is_alive() for each in workers))
    assert counts == {"dropped": 101}


@pytest.mark.parametrize(
    ("endpoint", "headers"),
    [
        ("localhost:4317", {}),
        ("ftp://localhost", {}),
        ("https://me:hunter2@localhost", {}),
        ("https://localhost?key=hunter2", {}),
        ("http://localhost:hunter2", {}),
        ("grpc://localhost:4317/path", {}),
        ("http://localhost", {"key": "hunter2\r\nHost: other"}),
        ("http://localhost", {"Bearer hunter2": ""}),
    ],
)
def test_bad_settings_fail_at_once_without_quoting_secrets(endpoint, headers):
    with pytest.raises(BadInputError, match="forward") as raised:
        Forwarder(endpoint, headers, print)
    assert "hunter2" not in str(raised.value)
