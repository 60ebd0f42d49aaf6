"""Sends routers' decisions through the stock SDK, with half of the labels posted late and twice."""

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from pickwatch import Label, SelectionSpanProcessor
from support.traffic import chat, tool_run, trace_id


def replay(decisions, sidecars, monitor):
    """The same spans go to one sidecar over HTTP, to another over gRPC, and to a monitor in this process."""
    over_http, over_grpc = sidecars
    provider = TracerProvider(
        resource=Resource({"service.name": "router", "service.version": decisions[0].tag})
    )
    for exporter in (
        HttpExporter(f"http://{over_http.http}/v1/traces"),
        GrpcExporter(over_grpc.grpc, insecure=True),
    ):
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=100_000))
    provider.add_span_processor(SelectionSpanProcessor(monitor))
    tracer, late = provider.get_tracer("replay"), []
    for at, decision in enumerate(decisions):
        run = {"gen_ai.operation.name": "invoke_agent"} | (
            {"pickwatch.target": decision.target} if at % 2 else {}
        )
        with tracer.start_as_current_span("agent", attributes=run) as root:
            tracer.start_span(
                "chat", attributes=chat(decision.chosen, tools=decision.scores or ["search"])
            ).end()
            tracer.start_span("tool", attributes=tool_run(decision.chosen)).end()
        if not at % 2:
            late.append(Label(trace_id=trace_id(root), target=decision.target, label_source="gold"))
    provider.shutdown()
    for _ in range(2):
        for sidecar in sidecars:
            assert sidecar.post_lines("/v1/labels", late).json()["accepted"] == len(late)
        for label in late:
            monitor.label(trace_id=label.trace_id, target=label.target, label_source="gold")
