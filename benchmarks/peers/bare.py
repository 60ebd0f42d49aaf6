"""The least that a server on pickwatch's libraries can do: take OTLP over HTTP, and read each span's ids."""

import sys

import uvloop
from aiohttp import web

from pickwatch.collector.otlp.protobuf import span_batches
from pickwatch.monitor.transport.tuning import tune_memory


async def traces(request: web.BaseRequest) -> web.Response:
    for batch in span_batches(await request.content.read()):
        for span in batch.records:
            _ = span.trace_id, span.span_id, span.parent_span_id, span.attributes
    return web.Response()


if __name__ == "__main__":
    tune_memory()
    app = web.Application()
    app.router.add_post("/v1/traces", traces)
    host, port = sys.argv[1].split(":")
    web.run_app(
        app, host=host, port=int(port), access_log=None, read_bufsize=2**21, loop=uvloop.new_event_loop()
    )
