import json
import queue
import re
from pathlib import Path

import pytest
import yaml

from pickwatch.exporters.read_server import ReadServer
from support.deployment import DEPLOY, ROOT, alert_rules, output_of, running, send_demo_spans
from support.servers import free_port, http, prometheus
from support.traffic import run

CASES = Path(__file__).with_name("alerts_test.yaml")


def alerts_in(rules):
    return [rule for group in rules["groups"] for rule in group["rules"] if "alert" in rule]


def test_each_alert_has_a_runbook_section_and_a_case_that_fires_it():
    shipped = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())
    names = {rule["alert"] for rule in alerts_in(shipped)}
    checks = [
        each
        for case in yaml.safe_load(CASES.read_text())["tests"]
        for each in case.get("alert_rule_test", [])
    ]
    assert names == {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert names == set(
        re.findall(r"^### (Pickwatch\w+)$", (ROOT / "docs/reference/alerts.md").read_text(), re.M)
    )


@pytest.mark.peers
def test_the_shipped_rules_are_what_the_mixin_gives():
    plain = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())
    operator = yaml.safe_load((DEPLOY / "kubernetes/monitoring/rules.yaml").read_text())
    assert plain == operator["spec"] == alert_rules(), "run `make deploy-files`"


@pytest.mark.peers
def test_the_mixin_takes_a_selector_and_a_runbook():
    for rule in alerts_in(
        alert_rules(pickwatchSelector='job="other"', runbookUrl="https://wiki.example/alerts")
    ):
        assert set(re.findall(r'job="(\w+)"', rule["expr"])) == {"other"}
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example/alerts#{rule['alert'].lower()}"


@pytest.mark.peers
def test_promtool_passes_the_config_and_the_cases():
    assert "rules found" in output_of("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml")
    assert "SUCCESS" in output_of("promtool", "test", "rules", CASES)


@pytest.mark.peers
def test_the_metrics_pass_the_lint_and_have_every_name_that_the_rules_use(start_sidecar):
    sidecar = start_sidecar(baseline="v1", max_eps=0.1)
    sidecar.monitor.extend(run("v1", 500, 0.02) + run("v2", 500, 0.3))
    exposed = sidecar.get("/metrics").data.decode()
    output_of("promtool", "check", "metrics", input=exposed)
    used = set(re.findall(r"(pickwatch_\w+)\{", (DEPLOY / "prometheus/alerts.yaml").read_text()))
    assert used <= set(re.findall(r"# TYPE (\w+)", exposed))


@pytest.fixture
def webhook():
    received = queue.Queue()

    def receive(environ, respond):
        received.put(json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        respond("200 OK", [])
        return []

    server = ReadServer(receive, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.server_port}/", received
    server.close()


@pytest.mark.peers
def test_spans_reach_a_webhook_as_one_alert_for_two_replicas(start_sidecar, webhook, tmp_path):
    replicas = [start_sidecar(baseline="v1", link="http://traces.example/{trace_id}") for _ in range(2)]
    for replica in replicas:
        send_demo_spans(replica.http, 1500)

    url, received = webhook
    routing = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yaml").read_text())
    routing["route"]["group_wait"] = "1s"
    routing["receivers"][0]["webhook_configs"] = [{"url": url}]
    (tmp_path / "alertmanager.yaml").write_text(json.dumps(routing))
    (tmp_path / "rules.yaml").write_text(
        json.dumps(alert_rules(verdictFor="3s", pageUrl=f"http://{replicas[0].metrics}"))
    )
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=alertmanager.yaml", "--storage.path=.", "--cluster.listen-address="]
    config = {
        "rule_files": ["rules.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
        "scrape_configs": [
            {"job_name": "pickwatch", "static_configs": [{"targets": [each.metrics for each in replicas]}]}
        ],
    }
    with (
        running("prometheus-alertmanager", *flags, f"--web.listen-address={address}", cwd=tmp_path),
        prometheus(tmp_path, replicas[0].metrics, **config) as query,
    ):
        (alert,) = received.get(timeout=60)["alerts"]
        assert len(query('pickwatch_verdict{pickwatch_verdict="block"} == 1')) == 2

    assert alert["labels"] == {
        "alertname": "PickwatchVersionBlocked",
        "severity": "critical",
        "job": "pickwatch",
        "selector": "support-agent/tool",
        "tag": "v3-lookalikes",
    }
    assert "The baseline is v1." in alert["annotations"]["description"]
    link = r"get_order loses most to lookup_order\. See http://traces\.example/[0-9a-f]{32} for an example"
    assert re.search(link, alert["annotations"]["description"])
    assert b"lookup_order" in http.request("GET", alert["annotations"]["page_url"]).data
