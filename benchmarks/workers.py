"""What `serve --workers` gains, with four clients.

Spans a second are bound by the machine's cores, which the clients use too. Spans per CPU-second of the main
process are what a node reaches once its workers have cores of their own.
"""

import argparse
import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import subjects
from workloads import workload

CLIENTS = 4
CASES = [("A", "identity"), ("A", "gzip"), ("B", "identity"), ("D", "identity"), ("E", "identity")]


def rates(workers: int, bodies: list[bytes], encoding: str, decisions: int) -> tuple[float, float]:
    """Requests a second, and per CPU-second of the main process."""
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": encoding}
    warm = len(bodies) // 10
    with subjects.pickwatch("--workers", str(workers)) as server, ThreadPoolExecutor(CLIENTS) as pool:

        def post(body: bytes) -> None:
            subjects.http.request("POST", f"http://{server.http}/v1/traces", body=body, headers=headers)

        list(pool.map(post, bodies[:warm]))
        time.sleep(1)  # for the last worker to start
        began, cpu = time.monotonic(), server.cpu_seconds()
        list(pool.map(post, bodies[warm:]))
        seconds, cpu = time.monotonic() - began, server.cpu_seconds() - cpu
        if (seen := server.total("pickwatch_selections")) != decisions:
            raise RuntimeError(f"{seen:.0f} decisions were counted, not {decisions}")
    return (len(bodies) - warm) / seconds, (len(bodies) - warm) / cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=150_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cases", nargs="+", type=int, default=range(len(CASES)), help="rows, from 0")
    options = parser.parse_args()
    print("| Workload | Gain in spans a second | Gain per CPU-second of the main process |\n|---|--:|--:|")
    for name, encoding in (CASES[row] for row in options.cases):
        load = workload(name, options.spans)
        bodies = [gzip.compress(each, 1) if encoding == "gzip" else each for each in load.requests]
        gains = []
        for _ in range(options.runs):
            alone, helped = (rates(count, bodies, encoding, load.decisions) for count in (0, options.workers))
            gains.append((helped[0] / alone[0], helped[1] / alone[1]))
        by_clock, by_cpu = map(median, zip(*gains, strict=True))
        print(f"| {name}, {encoding} | {by_clock:.2f}× | {by_cpu:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
