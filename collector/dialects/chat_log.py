"""The spans that are made from a log of chat messages, which hold a provider's request and response."""

from typing import Final

from pickwatch.collector.dialects.common import payloads
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "pickwatch.chat_log"
REQUEST: Final = "request"
RESPONSE: Final = "response"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    return (
        payloads.read_model(span, fact, options, (REQUEST, RESPONSE), {})
        if RESPONSE in span.attributes
        else [fact]
    )
