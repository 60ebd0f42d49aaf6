"""OTLP over gRPC, with the stock exporter and with raw calls."""

import grpc
import pytest
from google.rpc import error_details_pb2
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult

from pickwatch.collector.receivers import intake
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES
from support.rig import DAY
from support.traffic import Agent, chat, otlp

TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def export(sidecar, body, **options):
    with grpc.insecure_channel(sidecar.grpc) as channel:
        return channel.unary_unary(TRACES)(body, timeout=30, **options)


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_the_stock_exporter_is_understood_past_grpcs_usual_limit(sidecar, compression):
    spans = Agent().trace(chat("search", padding="x" * 5_000_000), target="search")
    exporter = OTLPSpanExporter(sidecar.grpc, insecure=True, compression=compression)
    assert exporter.export(spans) is SpanExportResult.SUCCESS
    exporter.shutdown()
    assert sidecar.series()["v1"]["labelled"] == 1


def test_spans_beyond_the_retention_are_a_partial_success(sidecar):
    old = Agent(clock=lambda: 400 * DAY).trace(chat("search"))
    partial = ExportTraceServiceResponse.FromString(export(sidecar, otlp(old))).partial_success
    assert partial.rejected_spans == 2
    assert "beyond the retention" in partial.error_message
    assert sidecar.sample("pickwatch_spans_total", outcome="expired") == 2


def test_undecodable_input_is_an_invalid_argument(sidecar):
    with pytest.raises(grpc.RpcError) as failure:
        export(sidecar, b"\xff\xff")
    assert failure.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert "protobuf" in failure.value.details()


def test_the_size_limit_holds_after_decompression_and_is_not_retryable(sidecar):
    with pytest.raises(grpc.RpcError) as failure:
        export(sidecar, bytes(MAX_BODY_BYTES + 1), compression=grpc.Compression.Gzip)
    assert failure.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "google.rpc.retryinfo-bin" not in dict(failure.value.trailing_metadata())


def test_overload_is_unavailable_with_a_retry_delay(sidecar, monkeypatch):
    monkeypatch.setattr(intake, "MAX_QUEUED_BYTES", 0)
    with pytest.raises(grpc.RpcError) as failure:
        export(sidecar, b"")
    assert failure.value.code() is grpc.StatusCode.UNAVAILABLE
    retry = dict(failure.value.trailing_metadata())["google.rpc.retryinfo-bin"]
    assert error_details_pb2.RetryInfo.FromString(retry).retry_delay.seconds == 1
