"""Local stand-ins for Langfuse and Phoenix, which serve the spans of a workload in pages made beforehand."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.answering import Answering
from support.langfuse import as_served, iso, observations_of

Record = dict[str, Any]
_PAGE = 1_000


def langfuse_records(request: bytes) -> Iterator[Record]:
    return (as_served(observation, "v2") for observation in observations_of(request))


def phoenix_records(request: bytes) -> Iterator[Record]:
    for span in ExportTraceServiceRequest.FromString(request).resource_spans[0].scope_spans[0].spans:
        fields = {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
        yield {
            "context": {"trace_id": span.trace_id.hex(), "span_id": span.span_id.hex()},
            "parent_id": span.parent_span_id.hex() or None,
            "name": span.name,
            "span_kind": fields.pop("openinference.span.kind", "UNKNOWN"),
            "start_time": iso(span.start_time_unix_nano / 1e9),
            "end_time": iso(span.end_time_unix_nano / 1e9),
            "attributes": fields,
        }


def pages_of(records: list[Record]) -> list[bytes]:
    """Each has its cursor where either backend puts it."""
    pages = []
    for number, at in enumerate(range(0, len(records), _PAGE), 1):
        cursor = str(number) if at + _PAGE < len(records) else None
        page = {"data": records[at : at + _PAGE], "next_cursor": cursor, "meta": {"cursor": cursor}}
        pages.append(json.dumps(page).encode())
    return pages


@contextmanager
def serving(pages: list[bytes]) -> Iterator[str]:
    """The URL of a backend that has these pages of spans, and no annotations."""

    class Handler(Answering):
        def do_GET(self) -> None:  # noqa: N802
            url = urlsplit(self.path)
            number = int(parse_qs(url.query).get("cursor", ["0"])[0])
            is_of_spans = url.path.endswith(("/spans", "/observations"))
            self.answer(200, {}, pages[number] if is_of_spans else b'{"data": []}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
