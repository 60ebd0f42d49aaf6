"""What the agents share: their tools, the stock exporters, and a root span for each script."""

import os
import sys
from pathlib import Path

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

tracing, logging = TracerProvider(), LoggerProvider()
tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logging.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
trace.set_tracer_provider(tracing)
_logs.set_logger_provider(logging)


def _tool(name):
    def run(query: str) -> str:
        """Look something up."""
        return f"Found {query}."

    run.__name__ = run.__qualname__ = name
    return run


SKILLS = Path(__file__).with_name("skills")
_NAMES = ["get_weather", "send_email", "search_docs"]
TOOLS = [_tool(name) for name in _NAMES + [f"spare_{at}" for at in range(int(os.environ["TOOLS"]) - 3)]]


def play(ask):
    """Run each script on the command line. A script may end in an error, which is part of the test."""
    for script in sys.argv[1:]:
        with trace.get_tracer("app").start_as_current_span("turn", attributes={"pickwatch.query_id": script}):
            try:
                ask(script)
            except Exception as error:
                print(f"{script}: {error!r}", file=sys.stderr)
