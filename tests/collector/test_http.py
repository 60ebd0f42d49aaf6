"""The write port, over real sockets."""

import gzip
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cramjam
import pytest
from google.rpc import status_pb2
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult

from pickwatch.collector.client import fact_wire
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.receivers import intake
from pickwatch.monitor.traces.facts import Statement
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES
from pickwatch.monitor.transport.counting import MAX_RECORDS
from support.servers import eventually, http
from support.traffic import Agent, chat, otlp, run, tool_run

PROTOBUF, JSON = "application/x-protobuf", "application/json"


def spans():
    return Agent().trace(chat("search"), tool_run("search"), target="refund")


def counts(sidecar, tag="v1"):
    status = sidecar.series()[tag]
    return status["selections"], status["labelled"], status["wrong"]


@pytest.mark.parametrize("compression", list(Compression))
def test_the_stock_exporter_is_understood(sidecar, compression):
    exporter = OTLPSpanExporter(f"http://{sidecar.http}/v1/traces", compression=compression)
    assert exporter.export(spans()) is SpanExportResult.SUCCESS
    assert counts(sidecar) == (1, 1, 1)


def test_json_in_gzipped_chunks_is_answered_in_json(sidecar):
    attributes = [{"key": "pickwatch.chosen", "value": {"stringValue": "a"}}]
    span = {"traceId": "AB" * 16, "spanId": "cd" * 8, "attributes": attributes, "futureField": 1}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    chunks = iter([gzip.compress(body[:50]), gzip.compress(body[50:])])
    answer = sidecar.post("/v1/traces", chunks, f"{JSON}; charset=utf-8", Content_Encoding="gzip")
    assert (answer.status, answer.headers["Content-Type"], answer.json()) == (200, JSON, {})
    assert counts(sidecar, "untagged") == (1, 0, 0)


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/v1/metrics"])
def test_an_empty_request_is_a_plain_success(sidecar, path):
    answer = sidecar.post(path, b"", PROTOBUF)
    assert (answer.status, answer.headers["Content-Type"], answer.data) == (200, PROTOBUF, b"")


def test_one_bad_span_does_not_cost_the_rest(sidecar):
    request = encode_spans(spans() + spans())
    request.resource_spans[0].scope_spans[0].spans[-1].trace_id = b"short"
    answer = sidecar.post("/v1/traces", request.SerializeToString(), PROTOBUF)
    success = ExportTraceServiceResponse.FromString(answer.data).partial_success
    assert (answer.status, success.rejected_spans) == (200, 1)
    assert "trace id" in success.error_message
    assert counts(sidecar) == (2, 1, 1)
    outcomes = [sidecar.sample("pickwatch_spans_total", outcome=each) for each in ("accepted", "refused")]
    assert outcomes == [5, 1]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", {}, 400, "protobuf"),
        (b"plain", {"Content_Encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(b"\n\x00" * 99, mtime=0)[:-9], {"Content_Encoding": "gzip"}, 400, "not valid gzip"),
        (zlib.compress(b"\n\x00" * 99)[:-5], {"Content_Encoding": "deflate"}, 400, "not valid deflate"),
        (b"", {"Content_Encoding": "br"}, 415, "Content-Encoding"),
        (b"", {"Origin": "http://localhost:3000"}, 403, "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_a_status_message_that_names_its_cause(sidecar, body, headers, status, cause):
    answer = sidecar.post("/v1/traces", body, PROTOBUF, **headers)
    assert (answer.status, answer.headers["Content-Type"]) == (status, PROTOBUF)
    assert cause in status_pb2.Status.FromString(answer.data).message
    assert sidecar.sample("pickwatch_requests_total", outcome="invalid") == 1


def test_wrong_types_methods_and_routes(sidecar):
    assert sidecar.post("/v1/labels", b"[]", "text/plain").status == 415
    assert sidecar.post("/v1/traces", b"{", JSON).json()["code"] == 3
    assert http.request("GET", f"http://{sidecar.http}/v1/traces").status == 405
    assert "metrics port" in http.request("GET", f"http://{sidecar.http}/v1/status").json()["message"]


CODECS = [
    ("gzip", partial(gzip.compress, compresslevel=1)),
    ("deflate", partial(zlib.compress, level=1)),
    ("zlib", cramjam.zlib.compress),
    ("zstd", cramjam.zstd.compress),
    ("snappy", cramjam.snappy.compress_raw),
    ("snappy", cramjam.snappy.compress),
    ("x-snappy-framed", cramjam.snappy.compress),
    ("lz4", cramjam.lz4.compress),
]


def test_every_codec_of_the_collectors_is_read_and_a_cut_body_is_not(sidecar):
    for encoding, compress in CODECS:
        body = bytes(compress(otlp(spans())))
        send = partial(sidecar.post, "/v1/traces", content_type=PROTOBUF, Content_Encoding=encoding)
        assert (send(body).status, send(body[:-6]).status) == (200, 400), encoding
    assert counts(sidecar)[0] == len(CODECS)


@pytest.mark.parametrize(("encoding", "compress"), [each for each in CODECS if each[0] != "zlib"])
def test_the_size_limit_holds_after_decompression(sidecar, encoding, compress):
    body = bytes(compress(bytes(MAX_BODY_BYTES + 1)))
    assert sidecar.post("/v1/traces", body, PROTOBUF, Content_Encoding=encoding).status == 413
    assert sidecar.sample("pickwatch_requests_total", outcome="too_large") == 1


def test_a_body_that_announces_too_much_is_refused_before_it_is_sent(sidecar):
    host, port = sidecar.http.split(":")
    with socket.create_connection((host, int(port))) as connection:
        head = (
            f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {JSON}\r\nContent-Length: {2**40}\r\n\r\n"
        )
        connection.sendall(head.encode())
        assert connection.recv(99).startswith(b"HTTP/1.1 413")


def test_one_bad_line_does_not_cost_the_rest(sidecar):
    lines = [
        b'\xef\xbb\xbf{"chosen": 7, "target": "7", "tag": "v1"}',
        b"",
        b"{broken",
        b'{"chosen": "\xff"}',
        b'{"chosen": "a", "judge_wrong": 2}',
        b'{"chosen": "a", "extra": ' + b"[" * 100_000,
        b'{"chosen": "' + b"x" * 5000 + b'"}',
        b'{"chosen": null, "target": "a", "tag": "v1"}',
    ]
    answer = sidecar.post("/v1/events", b"\r\n".join(lines))
    summary = answer.json()
    assert (answer.status, summary["accepted"], summary["refused"]) == (200, 2, 5)
    assert [error.split(":")[0] for error in summary["errors"]] == [f"line {n}" for n in range(3, 8)]
    assert "judge_wrong" in summary["errors"][2]
    assert counts(sidecar) == (2, 2, 1)


def test_labels_come_as_lines_an_array_or_one_object_and_must_state_their_source(sidecar):
    sidecar.post(
        "/v1/events", json.dumps([{"chosen": "a", "event_id": n, "tag": "v1"} for n in range(3)]), JSON
    )
    label = {"target": "b", "label_source": "gold"}
    sidecar.post("/v1/labels", json.dumps({"event_id": 0, **label}))
    sidecar.post("/v1/labels", json.dumps([{"event_id": "1", **label}, 5]), JSON)
    sidecar.post("/v1/labels", json.dumps({"event_id": 2, **label}, indent=2), JSON)
    assert counts(sidecar) == (3, 3, 3)
    refusal = sidecar.post("/v1/labels", json.dumps({"event_id": 2, "target": "a"}))
    assert refusal.status == 400
    assert "label_source" in refusal.json()["errors"][0]


def test_facts_that_cannot_be_read_are_refused(sidecar):
    assert sidecar.post("/v1/facts", b"\x93\x01", fact_wire.CONTENT_TYPE).status == 400


def test_facts_with_an_impossible_time_are_refused(sidecar):
    reading = SpanReader().read_traces(otlp(spans()))
    reading.traces[0].spans[0].statement = Statement(ts=-1e12)
    assert sidecar.post("/v1/facts", fact_wire.encode_facts(reading), fact_wire.CONTENT_TYPE).status == 400


def test_too_many_lines_are_refused_before_any_is_read(sidecar):
    assert sidecar.post("/v1/events", b"x\n" * (MAX_RECORDS + 1)).status == 413


def test_a_misspelt_field_does_not_widen_a_reset(sidecar):
    sidecar.post_lines("/v1/events", run("v1", 1, 0))
    assert sidecar.post("/v1/reset", b'{"tag": "v1", "selecter": "a"}', JSON).status == 400
    assert counts(sidecar) == (1, 1, 0)


def test_overload_is_retryable_and_the_read_port_keeps_answering(sidecar, monkeypatch):
    monkeypatch.setattr(intake, "MAX_QUEUED_BYTES", 100_000)
    stalled, ingest = threading.Event(), sidecar.monitor.ingest
    monkeypatch.setattr(sidecar.monitor, "ingest", lambda batches: stalled.wait(30) and ingest(batches))
    with ThreadPoolExecutor(8) as pool:
        sending = [pool.submit(sidecar.post, "/v1/traces", otlp(spans()), PROTOBUF) for _ in range(8)]
        eventually(lambda: (sidecar.sample("pickwatch_requests_total", outcome="unavailable") or 0) >= 6)
        assert sidecar.get("/healthz").status == 200
        stalled.set()
    answers = [each.result() for each in sending]
    assert {(each.status, each.headers.get("Retry-After")) for each in answers} == {(200, None), (503, "1")}
    assert counts(sidecar)[0] == sum(each.status == 200 for each in answers)
