"""Every capture gives the same decisions by each way in: files, the running sidecar and the processor."""

import time
from collections import Counter
from random import Random

from captures import recorded
from captures.invented import pairs

from pickwatch import DecisionLog, SelectionSpanProcessor
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.monitor.traces.buffer import decisions_in
from support.servers import eventually
from support.traffic import summed_up

READER = SpanReader(scores=True)


def recent_copy(name):
    """The capture's traces and logs, a minute old and tagged with its name."""
    traces, logs = (
        type(each).FromString(each.SerializeToString())
        for each in (recorded.traces(name), recorded.logs(name))
    )
    spans = [span for group in traces.resource_spans for scoped in group.scope_spans for span in scoped.spans]
    records = [
        record for group in logs.resource_logs for scoped in group.scope_logs for record in scoped.log_records
    ]
    shift = (
        time.time_ns()
        - 60 * 10**9
        - (spans[0].start_time_unix_nano if spans else records[0].observed_time_unix_nano)
    )
    for span in spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    for record in records:
        record.observed_time_unix_nano += shift
        record.time_unix_nano += record.time_unix_nano and shift
    for group in (*traces.resource_spans, *logs.resource_logs):
        group.resource.attributes.extend(pairs({"pickwatch.tag": name}))
    return traces, logs


def test_the_sidecar_counts_each_decision_once_from_single_spans_shuffled_and_repeated(sidecar):
    requests, wanted = [], Counter()
    for name in recorded.NAMES:
        traces, logs = recent_copy(name)
        requests += [("/v1/traces", each.SerializeToString()) for each in recorded.one_span_each(traces)]
        requests.append(("/v1/logs", logs.SerializeToString()))
        readings = [
            READER.read_traces(traces.SerializeToString()),
            READER.read_logs(logs.SerializeToString()),
        ]
        wanted.update((each.selector, each.tag) for each in decisions_in(readings))
    requests *= 2
    Random(0).shuffle(requests)
    for path, body in requests:
        sidecar.post(path, body, "application/x-protobuf")

    def counts():
        series = sidecar.get("/v1/status").json()["series"]
        return {(each["selector"], each["tag"]): each["selections"] for each in series if each["selections"]}

    eventually(lambda: counts() == wanted, timeout=10)


def test_the_processor_logs_the_same_decisions(tmp_path):
    log, readings, reader = DecisionLog(tmp_path / "decisions.jsonl"), [], SpanReader(scores=True)
    processor = SelectionSpanProcessor(log)
    for name in recorded.NAMES:
        readings.append(reader.read_traces(recorded.traces(name).SerializeToString()))
        for span in sorted(recorded.as_sdk_spans(recorded.traces(name)), key=lambda each: each.end_time):
            processor.on_end(span)
    processor.shutdown()
    assert summed_up(list(log)) == summed_up(decisions_in(readings))
