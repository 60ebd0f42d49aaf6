"""The Kubernetes and Compose files, read by their own tools and checked against their makers' schemas."""

import json
import os
import re
from functools import cache
from pathlib import Path
from tempfile import gettempdir

import pytest
import yaml

from support.deployment import DEPLOY, ROOT, output_of
from support.servers import sidecar_process

pytestmark = pytest.mark.peers
OLDEST_KUBERNETES = "1.29"  # the first to run native sidecars by default
# For each API group, the Go module that holds its CRDs, and where.
CRDS = {
    "argoproj.io": ("github.com/argoproj/argo-rollouts@v1.10.1", "manifests/crds/*-crd.yaml"),
    "flagger.app": ("github.com/fluxcd/flagger@v1.36.1", "artifacts/flagger/crd.yaml"),
    "monitoring.coreos.com": (
        "github.com/prometheus-operator/prometheus-operator@v0.93.0",
        "example/prometheus-operator-crd/*[er]s.yaml",
    ),
}


def built(folder):
    if (DEPLOY / folder / "kustomization.yaml").exists():
        return list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY / folder)))
    return [yaml.safe_load(path.read_text()) for path in (DEPLOY / folder).glob("*.yaml")]


def only(kind, folder):
    (found,) = [each for each in built(folder) if each["kind"] == kind]
    return found


@cache
def schemas(group):
    module, pattern = CRDS[group]
    source = json.loads(output_of("go", "mod", "download", "-json", module, cwd=gettempdir()))["Dir"]
    texts = (path.read_text() for path in Path(source).glob(pattern))
    return {
        (crd["spec"]["names"]["kind"], version["name"]): closed(version["schema"]["openAPIV3Schema"])
        for text in texts
        for crd in yaml.load_all(text, yaml.CSafeLoader)
        for version in crd["spec"]["versions"]
    }


def closed(schema):
    """The API server refuses a field that a CRD does not name, where JSON Schema would let it by."""
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        schema["properties"] = {name: closed(each) for name, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.parametrize(
    "folder", ["kubernetes/single", "kubernetes/pod-sidecar", "kubernetes/monitoring", "argo", "flagger"]
)
def test_manifests_fit_their_schemas(folder):
    import jsonschema
    import kubernetes_validate

    resources = built(folder)
    assert len(resources) >= 2
    for resource in resources:
        group, _, version = resource["apiVersion"].rpartition("/")
        if group in CRDS:
            schema = schemas(group)[resource["kind"], version]
            jsonschema.Draft4Validator(schema["properties"]["spec"]).validate(resource["spec"])
        else:
            kubernetes_validate.validate(resource, OLDEST_KUBERNETES, strict=True)


@pytest.mark.parametrize(("folder", "replicas"), [("single", 1), ("kafka", 3), ("pod-sidecar", 5)])
def test_several_replicas_always_share_kafka(folder, replicas):
    resources = built(f"kubernetes/{folder}")
    settings = {each["metadata"]["name"]: each["data"] for each in resources if each["kind"] == "ConfigMap"}
    on_kafka = [
        any(
            "PICKWATCH_KAFKA" in settings[each["configMapRef"]["name"]]
            for each in container.get("envFrom", [])
        )
        for workload in resources
        if (pod := workload.get("spec", {}).get("template", {}).get("spec"))
        for container in pod["containers"] + pod.get("initContainers", [])
        if container["name"] == "pickwatch"
        for _ in range(workload["spec"]["replicas"])
    ]
    assert on_kafka == [replicas > 1] * replicas


def test_the_monitors_give_the_job_that_the_rules_select():
    service = next(each for each in built("kubernetes/single") if each["metadata"]["name"] == "pickwatch")
    pod = only("Deployment", "kubernetes/pod-sidecar")["spec"]["template"]
    for kind, target in (("ServiceMonitor", service), ("PodMonitor", pod)):
        monitor, labels = only(kind, "kubernetes/monitoring")["spec"], target["metadata"]["labels"]
        assert monitor["selector"]["matchLabels"].items() <= labels.items()
        assert labels[monitor["jobLabel"]] == "pickwatch"


def test_the_stateful_set_starts_a_guarded_sidecar_that_passes_its_probes():
    (container,) = only("StatefulSet", "kubernetes/single")["spec"]["template"]["spec"]["containers"]
    env = {
        each["name"]: f"a-long-enough-{each['valueFrom']['secretKeyRef']['key']}" for each in container["env"]
    }
    with sidecar_process(*container["args"][1:], "--state", "memory", env=env) as sidecar:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert sidecar.get(container[probe]["httpGet"]["path"]).status == 200
        assert sidecar.post_lines("/v1/events", [{"chosen": "a"}]).status == 401


def test_flagger_is_given_the_version_of_the_pods():
    pods = only("Deployment", "flagger")["spec"]["template"]["metadata"]["labels"]
    hooks = only("Canary", "flagger")["spec"]["analysis"]["webhooks"]
    assert [hook["metadata"]["tag"] for hook in hooks] == [pods["app.kubernetes.io/version"]] * 2


def compose(*options):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PICKWATCH", "COMPOSE"))}
    command = ["docker-compose", *options, "config", "--format", "json"]
    return json.loads(output_of(*command, cwd=DEPLOY / "compose", env=env))["services"]


def test_compose_publishes_on_loopback_and_mounts_files_that_exist():
    services = compose("--env-file", "kafka.env")
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    mounts = [
        mount for each in services.values() for mount in each.get("volumes", []) if mount["type"] == "bind"
    ]
    assert mounts
    assert all(Path(mount["source"]).is_dir() for mount in mounts)
    assert Path(services["pickwatch"]["build"]["context"]) == ROOT.resolve()


def test_compose_runs_kafka_only_in_its_profile():
    alone, cluster = compose(), compose("--env-file", "kafka.env")
    assert set(alone) == {"pickwatch", "traffic", "prometheus", "alertmanager", "grafana"}
    assert alone["pickwatch"].get("environment", {}).get("PICKWATCH_KAFKA") is None
    broker = re.sub(r"\w+://", "", cluster["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"])
    assert [cluster[name]["environment"]["PICKWATCH_KAFKA"] for name in ("pickwatch", "second-replica")] == [
        broker
    ] * 2
    with sidecar_process(*alone["pickwatch"]["command"][1:], "--state", "memory") as sidecar:
        assert sidecar.post_lines("/v1/events", [{"chosen": "a"}]).status == 200
