import gc
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_collection_finish():
    """As in the sidecar. Looking for cycles among all the collected tests would take a tenth of the run."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def start_sidecar():
    """Starts real sidecars in this process, on free ports and with no state on disk."""
    from pickwatch.collector.conventions import Conventions
    from pickwatch.monitor.config import Rules
    from pickwatch.settings import Serving
    from pickwatch.sidecar import Sidecar
    from support.servers import ANY_PORT, Ports

    with ExitStack() as stack:

        def start(conventions=None, serving=None, **rules):
            serving = {"grpc": ANY_PORT, "http": ANY_PORT, "metrics": ANY_PORT, "state": "memory"} | (
                serving or {}
            )
            running = stack.enter_context(
                Sidecar(Serving(**serving), Rules(**rules), conventions or Conventions())
            )
            ports = Ports(running.grpc, running.http, running.metrics)
            ports.monitor = running.monitor
            return ports

        yield start


@pytest.fixture
def sidecar(start_sidecar):
    return start_sidecar()
