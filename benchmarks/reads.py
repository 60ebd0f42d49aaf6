"""What the read routes cost after each kind of change, and what a scrape does to the latency of writes.

Each series has counts of its own, so that no estimate is shared, and a past in which half of the decisions
were labelled, half of those afterwards. One selector in five gives scores.
The first table has medians of the server's CPU time, for reads that it cannot expect.
"""

import argparse
import gzip
import threading
import time
from collections.abc import Callable, Sequence
from itertools import count, cycle, islice
from random import Random
from statistics import median, quantiles
from typing import NamedTuple
from uuid import uuid4

import subjects
from driving import post, seconds
from ingest import Case, sender
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from subjects import Server
from workloads import workload

# What Prometheus 3 sends.
SCRAPE_HEADERS = {
    "Accept": "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,"
    "application/openmetrics-text;version=0.0.1;q=0.5,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,"
    "text/plain;version=0.0.4;q=0.3,*/*;q=0.2",
    "Accept-Encoding": "gzip",
}
TOOLS = [f"tool_{n}" for n in range(12)]
TAGS = 10
HOUR = 3_600
MAX_AGE = 2  # seconds for which the server may share a snapshot


class Size(NamedTuple):
    series: int
    decisions: int  # in each, on average
    hours: int


SIZES = {"usual": Size(1_000, 400, 3), "tenfold": Size(10_000, 100, 3), "week": Size(100, 10_000, 166)}


class Traffic:
    def __init__(self, server: Server, size: Size) -> None:
        self._server, self._random, self._ids = server, Random(0), count()
        self.series, self.sent = range(size.series), 0
        now, rest = time.time(), iter(self._random.choices(self.series, k=size.series * size.decisions))
        step = size.hours * HOUR / (size.series * size.decisions)
        while some := list(islice(rest, 20_000)):
            self.send(some, 0.5, lambda number: now - size.hours * HOUR + number * step)

    def send(self, series: Sequence[int], labelled: float, ts: Callable[[int], float] | None = None) -> None:
        """One decision in each series, of which a share is labelled."""
        random, events, labels = self._random, [], []
        for at in series:
            number, target = next(self._ids), random.choice(TOOLS)
            event = {"selector": f"agent-{at // TAGS}/tool", "tag": f"v{at % TAGS}", "event_id": number}
            event["chosen"] = random.choice(TOOLS) if random.random() < 0.03 + at % 7 / 100 else target
            if at // TAGS % 5 == 0:
                event["scores"] = {event["chosen"]: 1, "runner-up": random.random()}
            event |= {"ts": ts(number)} if ts else {}
            if (draw := random.random()) < labelled and (draw < labelled / 2 or not ts):
                event["target"] = target
            elif draw < labelled:
                labels.append({"event_id": number, "target": target, "label_source": "gold"})
            events.append(event)
        self.sent += len(events)
        for route, records in (("events", events), ("labels", labels)):
            if records:
                post(self._server, route, records)

    def change(self, share: float, labelled: float) -> None:
        self.send(self._random.sample(self.series, round(share * len(self.series))), labelled)


def scrape(server: Server, scraper: str | None = None) -> bytes:
    """With no name it is a new scraper, which the server cannot expect."""
    url, headers = f"http://{server.metrics}/metrics", SCRAPE_HEADERS | {"User-Agent": scraper or uuid4().hex}
    return subjects.http.request("GET", url, headers=headers, decode_content=False).data


def check(server: Server, traffic: Traffic) -> None:
    time.sleep(MAX_AGE)
    families = text_string_to_metric_families(gzip.decompress(scrape(server)).decode())
    (selections,) = (family for family in families if family.name == "pickwatch_selections")
    assert sum(sample.value for sample in selections.samples) == traffic.sent


def costs(server: Server, traffic: Traffic, runs: int) -> None:
    def row(name: str, read: Callable[[], object], share: float = 0, labelled: float = 0) -> None:
        figures = []
        for _ in range(runs):
            scrape(server)
            time.sleep(MAX_AGE)  # the clock moves on, and with it the label wait
            traffic.change(share, labelled)
            began = server.cpu_seconds()
            read()
            figures.append(server.cpu_seconds() - began)
        print(f"| {name} | {median(figures) * 1e3:,.0f} |", flush=True)

    row("/metrics, no input", lambda: scrape(server))
    for share, labelled in ((0.1, 0), (1, 0), (0.01, 1), (0.1, 1), (1, 1)):
        name = f"/metrics, {'labels' if labelled else 'decisions'} in {share:.0%} of series"
        row(name, lambda: scrape(server), share, labelled)
    for path in ("/v1/status", "/", "/v1/verdict?tag=v3&selector=agent-1/tool"):
        row(f"{path.partition('?')[0]}, labels in 10%", lambda path=path: server.get(path), 0.1, 1)


def regular(server: Server, traffic: Traffic, scrapes: int, interval: float) -> None:
    """As Prometheus scrapes, while input comes twice a second. The first two only show the interval."""
    print(f"\n| A scrape every {interval:g} s, in ms by the clock | Median | Worst |\n|---|--:|--:|")
    for rate, labelled in ((0.1, 1), (1, 0), (1, 1), (2 * interval, 1)):
        times, name, start, turns = [], uuid4().hex, time.monotonic(), cycle(traffic.series)
        steps, size = round(2 * interval), round(rate * len(traffic.series) / (2 * interval))
        for step in range(1, (scrapes + 2) * steps + 1):
            traffic.send(list(islice(turns, size)), labelled)
            time.sleep(max(start + step / 2 - time.monotonic(), 0))
            if step % steps == 0:
                times.append(seconds(scrape, server, name) * 1e3)
        what = f"{rate:g} {'labelled' if labelled else 'plain'} decisions a series between scrapes"
        print(f"| {what} | {median(times[2:]):,.0f} | {max(times[2:]):,.0f} |", flush=True)


def latencies(server: Server, traffic: Traffic) -> None:
    """Requests of ten spans, one every 5 ms. Only those that overlap a scrape count as during one."""
    bodies = iter(workload("A", 60_000, spans_per_request=10).requests)
    with sender(server, Case("A", 10)) as send:

        def row(name: str, meanwhile: Callable[[], object], share: float) -> None:
            writes, reads = [], []
            while len(writes) < 200 and len(reads) < 20:
                time.sleep(MAX_AGE)
                traffic.change(share, 1)
                reading = threading.Thread(target=lambda: reads.append(seconds(meanwhile)))
                reading.start()
                while reading.is_alive() and (body := next(bodies, None)):
                    writes.append(seconds(send, body) * 1e3)
                    time.sleep(0.005)
                reading.join()
            p99 = quantiles(writes, n=100, method="inclusive")[-1]
            print(f"| {name} | {median(writes):.1f} | {p99:.1f} | {median(reads) * 1e3:,.0f} |", flush=True)

        print("\n| A write, in ms | Median | p99 | The scrape, by the clock |\n|---|--:|--:|--:|")
        row("With no scrape", lambda: time.sleep(0.5), 0)
        row("During a scrape, labels in 10%", lambda: scrape(server), 0.1)
        row("During a scrape, labels in 100%", lambda: scrape(server), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--interval", type=float, default=5, help="seconds between regular scrapes")
    options = parser.parse_args()
    for name in options.sizes:
        size = SIZES[name]
        with subjects.pickwatch("--max-series", str(2 * size.series)) as server:
            traffic = Traffic(server, size)
            print(f"\n| {size.series:,} series over {size.hours} hours | CPU, ms |\n|---|--:|")
            costs(server, traffic, options.runs)
            check(server, traffic)
            if name == "usual":
                regular(server, traffic, 3 * options.runs, options.interval)
                latencies(server, traffic)


if __name__ == "__main__":
    main()
