"""What pickwatch costs besides ingestion: in the agent, at start-up, in delay and in memory."""

import argparse
import gc
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import subjects
from driving import post, seconds
from ingest import Case, sender
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from subjects import wait_until
from workloads import workload

from pickwatch import SelectionSpanProcessor

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from captures.recorded import as_sdk_spans


def processor() -> None:
    """Time in `on_end`, and all of the processor's CPU beside the SDK's own batching exporter."""
    bodies = workload("A", 30_000).requests
    spans = [span for body in bodies for span in as_sdk_spans(ExportTraceServiceRequest.FromString(body))]
    for span in spans:  # or the SDK's processor would skip them
        span._context = span.context.__class__(
            *span.context[:3], trace_flags=span.context.trace_flags.__class__(1)
        )

    gc.freeze()  # or a full collection of these spans would fall on one run or another

    def cost(make: Callable[[], SpanProcessor], these: list[ReadableSpan]) -> list[float]:
        return list(map(median, zip(*(once(make(), these) for _ in range(5)), strict=True)))

    def once(made: SpanProcessor, these: list[ReadableSpan]) -> tuple[float, float]:
        began, own = time.process_time(), time.thread_time()
        for span in these:
            made.on_end(span)
        own = time.thread_time() - own
        made.shutdown()
        return own / len(these) * 1e6, (time.process_time() - began) / len(these) * 1e6

    with subjects.pickwatch("--state", "memory") as server:
        url = f"http://{server.http}"
        own, whole = cost(lambda: SelectionSpanProcessor(url), spans)
        _, batching = cost(
            lambda: BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces"), len(spans)), spans
        )
        print(f"on_end: {own:.2f} µs a span")
        print(f"all of the processor: {whole:.1f} µs a span, {whole / batching:.1%} of the SDK's exporter")
        for name, kinds in (("unrelated", (None,)), ("decision", ("TOOL", "RETRIEVER"))):
            these = [
                span for span in spans if (span.attributes or {}).get("openinference.span.kind") in kinds
            ]
            own, _ = cost(lambda: SelectionSpanProcessor(url, target_fn=lambda _: "a"), these)
            print(f"on_end with a hook, {name}: {own:.2f} µs a span")


def start_up() -> None:
    def milliseconds(*arguments: str) -> float:
        command = [sys.executable, *arguments]
        return 1000 * min(
            seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(9)
        )

    sdk = "import opentelemetry.sdk.trace"
    ours = milliseconds("-c", f"{sdk}; from pickwatch import SelectionSpanProcessor") - milliseconds(
        "-c", sdk
    )
    print(f"importing the processor: {ours:.0f} ms beyond the SDK")
    print(f"pickwatch --help: {milliseconds('-m', 'pickwatch', '--help'):.0f} ms")


def idle() -> None:
    """A new sidecar, up to the line that says that it is ready."""
    ports = [part for flag in ("--grpc", "--http", "--metrics") for part in (flag, "127.0.0.1:0")]
    times, sizes = [], []
    for _ in range(9):
        with TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "pickwatch", "serve", "--state", folder, *ports]
            with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
                assert process.stderr
                times.append(seconds(process.stderr.readline))
                sizes.append(subjects.Server(process.pid, "", "", "").resident_bytes())
                process.terminate()
    print(f"an idle sidecar: ready in {median(times):.2f} s, with {median(sizes) / 1e6:.0f} MB resident")


def delay() -> None:
    """From a label's acknowledgement to the gauge, while spans keep the sidecar busy half of the time."""
    bodies, delays = workload("A", 300_000).requests, []
    with subjects.pickwatch() as server, sender(server, Case("A")) as send:

        def load() -> None:
            for body in bodies:
                time.sleep(seconds(lambda body=body: send(body)))

        post(server, "events", [{"chosen": "a", "event_id": n} for n in range(100_000)])
        (loading := threading.Thread(target=load)).start()
        while loading.is_alive():
            post(server, "labels", [{"event_id": len(delays), "target": "a", "label_source": "gold"}])
            shown = lambda: server.total("pickwatch_selections_labelled") > len(delays)  # noqa: E731
            delays.append(seconds(lambda: wait_until(shown)))  # noqa: B023
    print(f"label to gauge: p99 {quantiles(delays, n=100)[-1] * 1e3:.0f} ms over {len(delays)} labels")


def backlog(total: int = 10_000_000, *flags: str) -> None:
    """Ten million decisions that await labels, under random ids."""
    random, context, rates, sizes = Random(0), 2_000, [], []
    with subjects.pickwatch(*flags) as server:
        for _ in range(10):
            began = server.cpu_seconds()
            for _ in range(total // 10 // context):
                post(
                    server,
                    "events",
                    [{"chosen": "a", "event_id": random.randbytes(16).hex()} for _ in range(context)],
                )
            rates.append(total / 10 / (server.cpu_seconds() - began))
            sizes.append(server.resident_bytes() >> 20)
        assert server.total("pickwatch_selections") == total
    print(f"{' '.join(flags) or 'durable'}: MiB resident after each tenth: {sizes}")
    print(f"thousand decisions a CPU-second in each: {[round(rate / 1e3) for rate in rates]}")
    print(f"the last is {rates[-1] / rates[0]:.0%} of the first")


def backlog_in_memory() -> None:
    backlog(10_000_000, "--state", "memory")


MEASURES = {each.__name__: each for each in (processor, start_up, idle, delay, backlog, backlog_in_memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    for name in parser.parse_args().only:
        MEASURES[name]()
