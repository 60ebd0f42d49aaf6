"""Where the span processor puts what it reads. Only its own thread calls these."""

import time
from abc import ABC, abstractmethod

from pickwatch.events.errors import BadInputError
from pickwatch.events.log import DecisionLog
from pickwatch.events.model import Decision
from pickwatch.monitor.batch import Batch, Destination
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.traces.buffer import TraceBuffer
from pickwatch.monitor.traces.facts import Reading

# Within one process nothing waits for an export, but a streamed child can still outlast its root.
_AFTER_ROOT = 1.0
_TIMEOUT_SECONDS = 5.0


class Sink(ABC):
    @abstractmethod
    def send(self, reading: Reading) -> list[str]:
        """Return the causes of any refusals. After an `UnavailableError` the reading is sent again."""

    def settle(self, *, flush: bool) -> None:  # noqa: B027
        """Write what a file has held back long enough, or with `flush` all of it."""

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""


def sink_for(destination: DecisionLog | Destination | Kafka | str) -> Sink:
    if isinstance(destination, DecisionLog):
        return _LogSink(destination)
    if isinstance(destination, Kafka):
        return _KafkaSink(destination)
    if isinstance(destination, str):
        return _SidecarSink(destination)
    if not hasattr(destination, "ingest"):
        raise TypeError(
            f"expected a DecisionLog, a Monitor, a Kafka or a sidecar's URL, not {type(destination).__name__}"
        )
    return _MonitorSink(destination)


class _LogSink(Sink):
    def __init__(self, log: DecisionLog) -> None:
        self._log = log
        self._buffer = TraceBuffer(_AFTER_ROOT)
        self._unwritten: list[Decision] = []

    def send(self, reading: Reading) -> list[str]:
        self._write()  # while the file cannot be written, readings wait in the processor's bounded queue
        self._buffer.add(reading, time.monotonic())
        return []

    def settle(self, *, flush: bool) -> None:
        self._unwritten += self._buffer.flush() if flush else self._buffer.settled(time.monotonic())
        self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._log.extend(self._unwritten)
            self._unwritten = []


class _MonitorSink(Sink):
    def __init__(self, monitor: Destination) -> None:
        self._monitor = monitor

    def send(self, reading: Reading) -> list[str]:
        return self._monitor.ingest([Batch(reading)])[0].refusals


class _SidecarSink(Sink):
    def __init__(self, url: str) -> None:
        from pickwatch.collector.client.sidecar import (
            Client,  # urllib3 is slow to import, and only this sink needs it
        )

        self._client = Client(url, retries=1, timeout=_TIMEOUT_SECONDS)

    def send(self, reading: Reading) -> list[str]:
        summary = self._client.send_facts(reading)
        return summary.errors + summary.errors[-1:] * (summary.refused - len(summary.errors))


class _KafkaSink(Sink):
    def __init__(self, kafka: Kafka) -> None:
        from pickwatch.monitor.kafka.publisher import Publisher

        if not kafka.hosts:
            raise BadInputError("Kafka needs the hosts of its brokers")
        self._publisher = Publisher(kafka)

    def send(self, reading: Reading) -> list[str]:
        return self._publisher.publish([Batch(reading)], time.time())[0].refusals

    def close(self) -> None:
        self._publisher.close()
