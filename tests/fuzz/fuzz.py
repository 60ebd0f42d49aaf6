"""Feeds mutated requests through each parser and on to a verdict. Only `BadInputError` may come out.

Run by `make fuzz`. The first byte of an input chooses the route.
"""

import gzip
import sys
import zlib
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import cramjam
import msgspec

with atheris.instrument_imports(include=["pickwatch"]):
    from captures import recorded

    from pickwatch.collector.client import fact_wire
    from pickwatch.collector.conventions import Conventions
    from pickwatch.collector.otlp.reader import SpanReader
    from pickwatch.collector.receivers import payloads
    from pickwatch.events.errors import BadInputError
    from pickwatch.monitor.batch import Batch
    from pickwatch.monitor.config import Rules
    from pickwatch.monitor.engine import Engine
    from pickwatch.monitor.transport import compression, counting
    from pickwatch.monitor.transport.otlp import JSON, PROTOBUF
    from support.traffic import Agent, chat, gold, otlp, run, tool_run

NOW = 1_800_000_000.0
READER = SpanReader(Conventions(evaluations={"correct": "gold"}), scores=True)
CODECS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "zstd": cramjam.zstd.compress,
    "snappy": cramjam.snappy.compress_raw,
    "x-snappy-framed": cramjam.snappy.compress,
    "lz4": cramjam.lz4.compress,
}


def otlp_batch(signal, content_type, body):
    return Batch(payloads.OtlpRequest(signal, body, content_type).read_by(READER), logs=signal == "logs")


ROUTES = [
    *(partial(otlp_batch, signal, form) for signal in ("traces", "logs") for form in (PROTOBUF, JSON)),
    payloads.facts_batch,
    partial(payloads.events_batch, is_lines=True),
    partial(payloads.labels_batch, is_lines=False),
    *(lambda body, codec=codec: ROUTES[0](compression.decompressed(body, codec)) for codec in CODECS),
]
# Low enough for the fuzzer's inputs to be counted, and to go past the limits.
counting.MAX_RECORDS, counting.MAX_VALUES, compression.MAX_BODY_BYTES = 50, 500, 2**16


def seeds():
    labelled = otlp(Agent().trace(chat("search"), tool_run("search"), target="refund", query_id="q"))
    events = run(
        "v1", 3, 0.5, start=NOW, scores={"search": 1.0, "refund": 0.5}, judge_wrong=0.5, trace_id="ab" * 16
    )
    yield from ((0, labelled), (4, fact_wire.encode_facts(READER.read_traces(labelled))))
    yield from ((5, msgspec.json.Encoder().encode_lines(events)), (6, msgspec.json.encode(gold(events))))
    yield from enumerate(
        (bytes(compress(labelled)) for compress in CODECS.values()), len(ROUTES) - len(CODECS)
    )
    for name in recorded.NAMES:
        for route, message in ((0, recorded.traces(name)), (2, recorded.logs(name))):
            yield from ((route, message.SerializeToString()), (route + 1, recorded.as_json(message)))
        yield 4, fact_wire.encode_facts(READER.read_traces(recorded.traces(name).SerializeToString()))


def one_input(data):
    engine = Engine(Rules(retention="99999d", paired="*"), index_responses=True)
    try:
        for _ in range(2):  # the second time, what was stored has to be read back
            engine.ingest([ROUTES[data[0] % len(ROUTES)](data[1:])] if data else [], NOW)
    except BadInputError:
        pass
    else:
        msgspec.json.encode(engine.read_model.snapshot(NOW))
        engine.maintain(NOW)
    engine.close()


if __name__ == "__main__":
    with TemporaryDirectory() as corpus:
        for number, (route, body) in enumerate(seeds()):
            if len(body) < 20_000:
                Path(corpus, str(number)).write_bytes(bytes([route]) + body)
        atheris.Setup([*sys.argv, corpus], one_input)
        atheris.Fuzz()
