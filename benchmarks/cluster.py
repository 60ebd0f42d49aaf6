"""What Kafka adds to the cost of a span, and how fresh a cluster's status is.

The cost is all replicas' CPU, the broker's aside, until every one of them shows every decision. As many
durable nodes take the same requests in the same run, since processes that share a core slow each other.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import subjects
from driving import post, seconds
from ingest import WARM_UP_SHARE, Case, sender
from subjects import Server, wait_until
from workloads import Workload, workload

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.kafka import broker

SHARING_OUT_SECONDS = 6
IDLE_SECONDS = 3


@contextmanager
def cluster(hosts: str, size: int) -> Iterator[list[Server]]:
    flags = "--kafka", hosts, "--kafka-prefix", uuid4().hex
    with ExitStack() as stack:
        replicas = [stack.enter_context(subjects.pickwatch(*flags)) for _ in range(size)]
        time.sleep(SHARING_OUT_SECONDS if size > 1 else 1)
        yield replicas


def cpu_seconds(servers: list[Server]) -> float:
    return sum(server.cpu_seconds() for server in servers)


def shown(servers: list[Server], field: str, tag: str | None = None) -> list[int]:
    statuses = (server.get("/v1/status").json()["series"] for server in servers)
    return [sum(each[field] for each in series if tag in (None, each["tag"])) for series in statuses]


def microseconds_a_span(servers: list[Server], load: Workload, *, is_cluster: bool) -> float:
    warm = round(len(load.requests) * WARM_UP_SHARE)
    with ExitStack() as stack:
        senders = [stack.enter_context(sender(server, Case("A"))) for server in servers]
        for at, body in enumerate(load.requests[:warm]):
            senders[at % len(senders)](body)
        time.sleep(2)  # or the warm-up's work would be timed
        began = cpu_seconds(servers)
        for at, body in enumerate(load.requests[warm:]):
            senders[at % len(senders)](body)
    if is_cluster:
        for server in servers:  # one at a time, so that asking adds little to the cost
            wait_until(lambda server=server: shown([server], "selections") == [load.decisions])
    else:
        # A trace that two requests share is split between nodes, and may be counted by both.
        assert sum(shown(servers, "selections")) >= load.decisions
    return (cpu_seconds(servers) - began) * 1e6 / (load.spans * (1 - warm / len(load.requests)))


def idle_share(servers: list[Server]) -> float:
    began = cpu_seconds(servers)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(servers) - began) / IDLE_SECONDS


def longest_delay(servers: list[Server]) -> float:
    """Events with no id pass through three stages, each in a round that must wait for the one before."""
    delays = []
    for turn in range(1, 9):
        queries = (f"{turn}-{n}" for n in range(200))
        post(
            servers[0], "events", [{"tag": "d", "chosen": "a", "target": "a", "query_id": q} for q in queries]
        )
        delays.append(seconds(wait_until, lambda n=200 * turn: set(shown(servers, "counted", "d")) == {n}))
    return max(delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=300_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 3])
    options = parser.parse_args()
    load = workload("A", options.spans)
    runs: dict[int, list[tuple[float, ...]]] = {size: [] for size in options.sizes}
    with TemporaryDirectory() as folder, broker(folder) as running:
        for _ in range(options.runs):  # in turns, so that a busy moment does not fall on one size alone
            for size, figures in runs.items():
                with ExitStack() as stack:
                    nodes = [stack.enter_context(subjects.pickwatch()) for _ in range(size)]
                    durable = microseconds_a_span(nodes, load, is_cluster=False)
                with cluster(running.hosts, size) as replicas:
                    cost = microseconds_a_span(replicas, load, is_cluster=True)
                    figures.append((durable, cost, idle_share(replicas), longest_delay(replicas)))
    print("| Processes | Durable, µs a span | Kafka | More by | Of the rate | Idle CPU | Longest delay, s |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for size, figures in runs.items():
        durables, costs, idles, delays = zip(*figures, strict=True)
        durable, cost = median(durables), median(costs)
        print(
            f"| {size} | {durable:.1f} | {cost:.1f} | {cost - durable:.1f} | {durable / cost:.0%}"
            f" | {median(idles):.1%} | {max(delays):.1f} |"
        )


if __name__ == "__main__":
    main()
