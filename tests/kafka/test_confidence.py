import pytest

from pickwatch import calibrate
from support.judges import routed
from support.servers import eventually

pytestmark = pytest.mark.peers


def test_a_confidence_model_judges_over_kafka_and_yields_to_a_real_judge(cluster, tmp_path):
    calibrate(routed(400))[0].save(tmp_path / "model.json")
    replica = cluster.ready("a", "--confidence", tmp_path / "model.json")
    replica.post_lines("/v1/labels", [{"event_id": "late", "judge_wrong": 0.125}])
    events = [*routed(50, seed=1), routed(1)[0] | {"event_id": "late", "tag": "real"}]
    for _ in range(2):
        assert replica.post_lines("/v1/events", events).json()["accepted"] == 51
    expected = {"untagged": (50, 50), "real": (1, 1)}
    eventually(
        lambda: {tag: (s["selections"], s["judged"]) for tag, s in replica.series().items()} == expected
    )
    eventually(lambda: replica.series()["real"]["judge_eps"] == 0.125)
