"""The monitor that a program can hold itself."""

import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import asdict

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from, label_from
from pickwatch.exporters.history import History
from pickwatch.monitor.backend import Backend
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.config import Rules
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.live import LiveMonitor
from pickwatch.monitor.verdicts.status import SeriesStatus
from pickwatch.settings import (
    METRICS_ADDRESS,
    check_token,
    is_loopback,
    join_address,
    split_address,
    state_directory,
)

if TYPE_CHECKING:
    from ssl import SSLContext

    from prometheus_client import CollectorRegistry
    from prometheus_client.registry import Collector

    from pickwatch.exporters.page.commands import WritePort
    from pickwatch.exporters.read_server import ReadServer


class Monitor(LiveMonitor):
    """The sidecar's engine inside your own process. Feed it with a `SelectionSpanProcessor`, or directly.

    Args:
        state: A folder that keeps the state between runs. Without one, it lasts as long as the process.
        clock: Gives the time in epoch seconds.
        index_responses: Join evaluations that name only a model's response id.
        backend: What to run on in place of an engine of its own, such as a replica's part in a cluster.
        **rules: The sidecar's verdict settings, such as `baseline`, `delta`, `max_eps` and `label_wait`.
    """

    def __init__(
        self,
        state: str | Path | None = None,
        *,
        clock: Callable[[], float] = time.time,
        index_responses: bool = False,
        backend: Backend | None = None,
        **rules: Any,
    ) -> None:
        engine = backend or Engine(Rules(**rules), state_directory(state), index_responses=index_responses)
        super().__init__(engine, clock)
        self._directory = state_directory(state)
        self._servers: list[ReadServer] = []

    def record(self, chosen: str | int | None, pool_size: int | None = None, **fields: Any) -> None:
        """Take in one decision, given by the fields of selection/v1."""
        decision = decision_from({"chosen": chosen, "pool_size": pool_size, **fields})
        self._take(Batch(decisions=[decision]))

    def extend(self, decisions: Iterable[Decision]) -> None:
        """Take in many decisions, such as those of a `DecisionLog`."""
        self._take(Batch(decisions=[decision_from(asdict(each)) for each in decisions]))

    def label(self, **fields: Any) -> None:
        """Take in one label, as in `label(event_id="q17", target="search", label_source="gold")`."""
        self._take(Batch(labels=[label_from(fields)]))

    def status(self) -> list[SeriesStatus]:
        return self.snapshot().series

    def register(self, registry: "CollectorRegistry | None" = None) -> None:
        """Add the metrics to a prometheus-client registry, by default the global one."""
        from prometheus_client import REGISTRY

        from pickwatch.exporters.prometheus.metrics import SnapshotCollector

        (registry or REGISTRY).register(SnapshotCollector(self._history.look))

    def serve(
        self,
        address: str = METRICS_ADDRESS,
        *collectors: "Collector",
        token: str | None = None,
        tls: "SSLContext | None" = None,
        write_port: "WritePort | None" = None,
    ) -> str:
        """Serve the live page, /metrics and the other read routes from a thread. Returns the HOST:PORT.

        With a `token`, every route but the health checks needs it. The page's commands name `write_port`.
        """
        from prometheus_client import ProcessCollector

        from pickwatch.exporters.read_api import Access, ReadApi
        from pickwatch.exporters.read_server import ReadServer

        host, port = split_address(address)
        check_token(token)
        access = Access(token, is_loopback(host))
        process = ProcessCollector(registry=None)
        api = ReadApi(self, self._history, access, process, *collectors, write_port=write_port)
        self._history.follow()
        self._servers.append(ReadServer(api, host, port, tls))
        return join_address(host, self._servers[-1].server_port)

    def close(self) -> None:
        while self._servers:
            self._servers.pop().close()
        self._history.close()
        super().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _history(self) -> History:
        return History(self, self._directory)

    def _take(self, batch: Batch) -> None:
        if refusals := self.ingest([batch])[0].refusals:
            raise BadInputError(f"{len(refusals)} of {batch.size} refused: {refusals[0]}")
