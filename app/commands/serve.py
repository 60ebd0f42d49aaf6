import gc
import logging
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.conventions import Conventions
from pickwatch.monitor.config import Rules
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.transport.tuning import tune_memory
from pickwatch.settings import Serving

_MOST_FILES = 2**16


def _kafka_flag(field: str) -> str:
    return "kafka" if field == "hosts" else f"kafka-{field.replace('_', '-')}"


def serve(
    *,
    serving: Annotated[Serving, Parameter(name="*", group="Serving")] = Serving(),
    rules: Annotated[Rules, Parameter(name="*", group="Verdicts")] = Rules(),
    conventions: Annotated[Conventions, Parameter(name="*", group="Spans")] = Conventions(),
    kafka: Annotated[Kafka, Parameter(name="*", group="Kafka", name_transform=_kafka_flag)] = Kafka(),
) -> None:
    """Run the sidecar: take OTLP spans and labels, and serve verdicts and metrics.

    Example: pickwatch serve --baseline v1
    """
    gc.disable()  # until `tune_memory`, since imports make nothing to collect
    from pickwatch.sidecar import Sidecar

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry, and we log each cause once
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    tune_memory()
    _allow_more_files()
    with Sidecar(serving, rules, conventions, kafka) as sidecar:
        addresses = f"grpc={sidecar.grpc} http={sidecar.http} metrics={sidecar.metrics}"
        print(f"pickwatch is ready: {addresses} state={serving.state}", file=sys.stderr, flush=True)
        while not stop.wait(1):  # on Windows a signal does not end a wait
            pass


def _allow_more_files() -> None:
    """The usual soft limit of 1,024 is there for programs that call `select`."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
