"""Spans per CPU-second of the server under test, for pickwatch and its peers, in one run.

Each figure is the median of fresh processes. pickwatch's count of decisions is checked every time, and the
peers must accept every request, so that lost work cannot look fast. In brackets is the ratio to the
Collector, or without it to the last subject.
"""

import argparse
import gzip
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

import grpc
import subjects
from subjects import Server
from workloads import Workload, workload

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
WARM_UP_SHARE = 0.1
SUBJECTS: dict[str, Callable[[], AbstractContextManager[Server]]] = {
    "memory": partial(subjects.pickwatch, "--state", "memory"),
    "durable": subjects.pickwatch,
    "collector": subjects.collector,
    "grouping": subjects.grouping_collector,
    "rotel": subjects.rotel,
    "bare": subjects.bare,  # these two only for plain protobuf over HTTP
    "phoenix": subjects.phoenix,
}


class Case(NamedTuple):
    workload: str
    per_request: int = 512
    transport: str = "http"
    form: str = "protobuf"
    gzipped: bool = False
    clients: int = 1

    def __str__(self) -> str:
        extras = ", gzip" * self.gzipped + f", {self.clients} clients" * (self.clients > 1)
        return f"{self.workload}, {self.per_request}, {self.transport}, {self.form}{extras}"


CASES = [
    Case("A"),
    Case("A", gzipped=True),
    Case("A", form="json"),
    Case("A", transport="grpc"),
    Case("A", transport="grpc", gzipped=True),
    Case("A", 10),
    Case("A", 10, "grpc"),
    Case("A", 10, clients=16),
    Case("B"),
    Case("C"),
    Case("D"),
    Case("E"),
]


@contextmanager
def sender(server: Server, case: Case) -> Iterator[Callable[[bytes], object]]:
    headers = {"Content-Type": "application/json" if case.form == "json" else "application/x-protobuf"}
    headers |= {"Content-Encoding": "gzip"} if case.gzipped else {}

    def post(body: bytes) -> None:
        body = gzip.compress(body, 1) if case.gzipped else body
        answer = subjects.http.request("POST", f"http://{server.http}/v1/traces", body=body, headers=headers)
        if answer.status != 200:
            raise RuntimeError(f"{case}: {answer.status} {answer.data[:200]!r}")

    if case.transport == "http":
        yield post
        return
    with grpc.insecure_channel(
        server.grpc, compression=grpc.Compression.Gzip if case.gzipped else None
    ) as channel:
        yield partial(channel.unary_unary(EXPORT), wait_for_ready=True, timeout=60)


def spans_per_cpu_second(subject: str, case: Case, load: Workload) -> float:
    warm = round(len(load.requests) * WARM_UP_SHARE)
    with (
        SUBJECTS[subject]() as server,
        sender(server, case) as send,
        ThreadPoolExecutor(case.clients) as pool,
    ):
        list(pool.map(send, load.requests[:warm]))
        _finish(subject, server, spans=warm * case.per_request)
        began = server.cpu_seconds()
        list(pool.map(send, load.requests[warm:]))
        if (seen := _finish(subject, server, load.spans)) not in (None, load.decisions):
            raise RuntimeError(f"{case}: {seen:.0f} decisions were counted, not {load.decisions}")
        return load.spans * (1 - warm / len(load.requests)) / (server.cpu_seconds() - began)


def _finish(subject: str, server: Server, spans: int) -> float | None:
    """Have a server do the work that it has put off. Returns its count of decisions, if it has one."""
    if subject == "phoenix":
        subjects.wait_until(lambda: subjects.spans_in_phoenix(server) == spans)
    elif subject == "grouping":
        time.sleep(1.5)  # it holds each trace for a second
    return server.total("pickwatch_selections") if subject in ("memory", "durable") else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=150_000, help="in each run; a fifth for small requests")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=list(SUBJECTS)[:4])
    parser.add_argument("--cases", nargs="+", type=int, default=range(len(CASES)), help="rows, from 0")
    options = parser.parse_args()
    print(f"| Workload, spans a request | {' | '.join(options.subjects)} |")
    print("|---|" + "--:|" * len(options.subjects))
    for case in (CASES[row] for row in options.cases):
        spans = options.spans // 5 if case.per_request < 100 or case.form == "json" else options.spans
        load = workload(case.workload, spans, spans_per_request=case.per_request, as_json=case.form == "json")
        # The subjects take turns, so that a busy moment does not fall on one of them alone.
        runs = [
            [spans_per_cpu_second(each, case, load) for each in options.subjects] for _ in range(options.runs)
        ]
        rates = dict(zip(options.subjects, map(median, zip(*runs, strict=True)), strict=True))
        peer = rates.get("collector") or rates[options.subjects[-1]]
        cells = (f"{rate:,.0f} ({rate / peer:.2f}×)" for rate in rates.values())
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
