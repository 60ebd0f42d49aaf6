"""From the stock SDK to a verdict that a real Prometheus reads."""

import subprocess

import pytest

from pickwatch import Monitor
from support.replay import replay
from support.servers import eventually, prometheus, sidecar_process
from support.traffic import ODD_NAMES, run

pytestmark = pytest.mark.peers
VERSIONS = {"before": 0.08, "worse": 0.14, "better": 0.05}
N = 2000


def test_both_transports_and_the_processor_agree_with_a_plain_count(tmp_path):
    with (
        sidecar_process("--state", tmp_path / "a", "--baseline", "before") as over_http,
        sidecar_process("--state", tmp_path / "b", "--baseline", "before") as over_grpc,
        Monitor(baseline="before") as monitor,
    ):
        for tag, eps in VERSIONS.items():
            replay(run(tag, N, eps), (over_http, over_grpc), monitor)
        here = {status.tag: status for status in monitor.status()}
        for sidecar, folder in ((over_http, tmp_path / "a"), (over_grpc, tmp_path / "b")):
            with prometheus(folder, sidecar.metrics) as query:

                def by_tag(expression, query=query):
                    return {each["metric"]["tag"]: float(each["value"][1]) for each in query(expression)}

                assert eventually(lambda: by_tag("pickwatch_selections")) == dict.fromkeys(VERSIONS, N)
                assert by_tag("pickwatch_selections_counted") == dict.fromkeys(VERSIONS, N)
                assert by_tag("pickwatch_selections_wrong") == {
                    tag: round(N * eps) for tag, eps in VERSIONS.items()
                }
                assert by_tag('pickwatch_verdict{pickwatch_verdict="block"} == 1') == {"worse": 1}
                assert by_tag('pickwatch_verdict{pickwatch_verdict="allow"} == 1') == {"better": 1}
                assert by_tag("pickwatch_epsilon_upper_ratio") == {
                    tag: each.eps_hi for tag, each in here.items()
                }
                assert by_tag("pickwatch_epsilon_change_lower_ratio") == {
                    tag: here[tag].d_eps_lo for tag in ("worse", "better")
                }


def test_any_name_arrives_as_it_is_and_each_scrape_has_the_latest_counts(sidecar, tmp_path):
    with prometheus(tmp_path, sidecar.metrics) as query:

        def confusions():
            found = ((each["metric"], float(each["value"][1])) for each in query("pickwatch_confusions"))
            return {(labels["selector"], labels["tag"], labels["chosen"]): n for labels, n in found}

        for count in (1, 2):
            for name in ODD_NAMES:
                sidecar.monitor.record(name, target="search", selector=name, tag=name)
            eventually(lambda count=count: confusions() == {(name,) * 3: count for name in ODD_NAMES})
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=sidecar.get("/metrics").data, capture_output=True
    )
    assert (check.returncode, check.stderr) == (0, b"")
