import shutil
import signal
from contextlib import ExitStack
from uuid import uuid4

import pytest
import trustme

from support.kafka import broker
from support.servers import eventually, sidecar_process


@pytest.fixture(scope="session")
def ca():
    return trustme.CA()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, ca):
    with broker(tmp_path_factory.mktemp("kafka"), ca) as running:
        yield running


class Cluster:
    """Replicas as real processes, by name. Each name has its own disk."""

    def __init__(self, kafka, directory, stack):
        self.prefix = f"test-{uuid4().hex[:8]}"
        self.flags = ["--kafka", kafka.hosts, "--kafka-prefix", self.prefix]
        self.flags += ["--kafka-partitions", 4, "--kafka-session-timeout", "3s"]
        self.replicas = {}
        self._directory, self._stack = directory, stack

    def start(self, name, *flags, **options):
        process = sidecar_process(*self.flags, "--state", self._directory / name, *flags, **options)
        self.replicas[name] = self._stack.enter_context(process)
        return self.replicas[name]

    def ready(self, name, *flags, **options):
        replica = self.start(name, *flags, **options)
        eventually(lambda: replica.get("/readyz").status == 200, timeout=120)
        return replica

    def stop(self, name, how=signal.SIGKILL, *, wipe=False):
        process = self.replicas.pop(name).process
        process.send_signal(how)
        code = process.wait(timeout=60)
        if wipe:
            shutil.rmtree(self._directory / name)
        return code


@pytest.fixture
def cluster(kafka, tmp_path):
    with ExitStack() as stack:
        running = Cluster(kafka, tmp_path, stack)
        yield running
        for name, replica in running.replicas.items():
            print(name, *replica.log[-30:])
            replica.process.kill()
