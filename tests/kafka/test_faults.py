"""Three replicas give exactly an offline count, whatever happens to them."""

import os
import signal
import time
from functools import partial

import pytest

from support.faults import Traffic, counts_of, send_through_faults
from support.servers import eventually

pytestmark = pytest.mark.peers
DECISIONS = int(os.environ.get("FAULT_DECISIONS", 30_000))
KILLS = int(os.environ.get("FAULT_KILLS", 4)) // 4


def test_the_tallies_equal_an_offline_count_through_every_fault(cluster, kafka):
    traffic = Traffic(DECISIONS, seed=2)
    expected = traffic.expected()
    cluster.flags += ["--baseline", "v1", "--label-wait", "0s"]

    def restart(name, **how):
        cluster.stop(name, **how)
        cluster.start(name)

    def pause(name):
        """Long enough to lose its partitions, and then it goes on as if it still had them."""
        replica = cluster.replicas.pop(name)
        replica.process.send_signal(signal.SIGSTOP)
        time.sleep(7)
        replica.process.send_signal(signal.SIGCONT)
        cluster.replicas[name] = replica

    def restart_broker():
        kafka.stop()
        kafka.start()

    def leave(name):
        assert cluster.stop(name, signal.SIGTERM) == 0

    for name in "abc":
        cluster.ready(name)
    faults = [
        *(partial(restart, "abc"[number % 3]) for number in range(KILLS)),
        partial(pause, "b"),
        partial(restart, "c", wipe=True),
        partial(cluster.start, "d"),
        restart_broker,
        partial(leave, "a"),
    ]
    send_through_faults(traffic.requests, lambda: list(cluster.replicas.values()), faults, seed=2)

    for replica in cluster.replicas.values():
        eventually(lambda replica=replica: replica.get("/v1/status").json()["kafka_lag"] == 0, timeout=600)
    newcomer = cluster.ready("e")
    assert counts_of(newcomer, expected) == expected
    assert newcomer.series()["v3"]["decision"] == "BLOCK"
    for replica in cluster.replicas.values():
        eventually(lambda replica=replica: replica.series() == newcomer.series())
