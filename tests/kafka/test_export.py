from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from pickwatch.collector.client.sidecar import Client
from pickwatch.events.model import PULLED, Label
from support.exported import check_figures, send_traffic
from support.servers import eventually

pytestmark = pytest.mark.peers


def test_any_replica_exports_the_whole_cluster_with_its_figures(cluster, tmp_path):
    flags = "--baseline", "v1", "--label-wait", "0s", "--paired", "replayed"
    first, second = cluster.start("a", *flags), cluster.ready("b", *flags)
    eventually(lambda: first.get("/readyz").status == 200)
    send_traffic(first, Random(0))
    check_figures(second, tmp_path)
    assert second.get("/v1/verdict", tag="v2", selector="router").json()["deferred"] == 32
    pulled = Label(event_id="elsewhere", origin=f"{PULLED}1", ts=1.0)
    Client(first.http).send_labels([msgspec.json.encode(replace(pulled, wrong=True, label_source="gold"))])
    eventually(lambda: Client(second.http).pulled() == [pulled])
    assert not list((tmp_path / "b").glob("export-*"))
