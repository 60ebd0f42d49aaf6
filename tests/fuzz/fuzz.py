"""Feeds mutated requests through each parser and on to a verdict. Only `BadInputError` may come out.

Run by `make fuzz`. The first byte of an input chooses the route.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import msgspec

with atheris.instrument_imports(include=["pickwatch"]):
    from captures import recorded

    from pickwatch.collector import fact_wire, payloads
    from pickwatch.collector.conventions import Conventions
    from pickwatch.collector.otlp.reader import SpanReader
    from pickwatch.events.errors import BadInputError
    from pickwatch.monitor.batch import Batch
    from pickwatch.monitor.config import Rules
    from pickwatch.monitor.engine import Engine
    from support.traffic import Agent, chat, gold, otlp, run, tool_run

NOW = 1_800_000_000.0
READER = SpanReader(Conventions(evaluations={"correct": "gold"}), scores=True)
ROUTES = [
    lambda body: Batch(READER.read_traces(body)),
    lambda body: Batch(READER.read_traces(body, json=True)),
    lambda body: Batch(READER.read_logs(body), logs=True),
    lambda body: Batch(READER.read_logs(body, json=True), logs=True),
    lambda body: Batch(fact_wire.decode_facts(body)),
    lambda body: payloads.events_batch(body, is_lines=True),
    lambda body: payloads.labels_batch(payloads.decompressed(body, "identity"), is_lines=False),
]


def seeds():
    labelled = otlp(Agent().trace(chat("search"), tool_run("search"), target="refund", query_id="q"))
    events = run(
        "v1", 3, 0.5, start=NOW, scores={"search": 1.0, "refund": 0.5}, judge_wrong=0.5, trace_id="ab" * 16
    )
    yield from ((0, labelled), (4, fact_wire.encode_facts(READER.read_traces(labelled))))
    yield from ((5, msgspec.json.Encoder().encode_lines(events)), (6, msgspec.json.encode(gold(events))))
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
