"""OTLP's three signals: https://opentelemetry.io/docs/specs/otlp/"""

from typing import Literal, NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from pickwatch.monitor.transport.counting import OTLP_JSON_DEPTH, Schema, check_json, check_protobuf

PROTOBUF, JSON = "application/x-protobuf", "application/json"
Signal = Literal["traces", "logs", "metrics"]


class Service(NamedTuple):
    name: str  # in gRPC
    request: type[Message]
    response: type[Message]
    rejected: str  # the field of a partial success that counts what was refused


SERVICES: dict[Signal, Service] = {
    "traces": Service(
        traces.DESCRIPTOR.services_by_name["TraceService"].full_name,
        traces.ExportTraceServiceRequest,
        traces.ExportTraceServiceResponse,
        "rejected_spans",
    ),
    "logs": Service(
        logs.DESCRIPTOR.services_by_name["LogsService"].full_name,
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        "rejected_log_records",
    ),
    "metrics": Service(
        metrics.DESCRIPTOR.services_by_name["MetricsService"].full_name,
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        "rejected_data_points",
    ),
}
_SCHEMAS = {signal: Schema(service.request.DESCRIPTOR) for signal, service in SERVICES.items()}


def check_size(signal: Signal, body: bytes, *, json: bool) -> None:
    """Refuse a decompressed request that holds too much to be decoded."""
    if json:
        check_json(body, OTLP_JSON_DEPTH)
    else:
        check_protobuf(body, _SCHEMAS[signal])
