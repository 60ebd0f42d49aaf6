"""Builds the Dockerfile with buildah and runs it, on a Debian base made here, so that nothing is pulled."""

import json
import os
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from support.deployment import ROOT, output_of, send_demo_spans
from support.servers import Ports, eventually, free_port

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    home = tmp_path_factory.mktemp("buildah")
    yield ["buildah", "--storage-driver=vfs", f"--root={home / 'root'}", f"--runroot={home / 'run'}"]
    shutil.rmtree(home)


@pytest.fixture(scope="module")
def config(buildah, tmp_path_factory):
    """Builds the image, and gives its settings."""
    tree = tmp_path_factory.mktemp("base")
    output_of("debootstrap", "--variant=minbase", "--include=python3-venv,python3-dev,gcc", "bookworm", tree)
    # pip in the build trusts what this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, tree / "etc/ssl/certs/ca-certificates.crt")
    base = output_of(*buildah, "from", "scratch").strip()
    output_of(*buildah, "add", base, tree, "/")
    path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
    output_of(*buildah, "config", "--env", path, base)
    output_of(*buildah, "commit", "--rm", base, "base")
    shutil.rmtree(tree)
    options = ["--isolation=chroot", "--format=docker", "--pull-never"]
    options += [f"--build-arg={stage}=localhost/base" for stage in ("BASE", "BUILDER")]
    output_of(*buildah, "bud", *options, "--tag=pickwatch", ROOT)
    return json.loads(output_of(*buildah, "inspect", "--type=image", "pickwatch"))["Docker"]["config"]


@pytest.fixture(scope="module")
def inside(buildah, config):
    """Gives the command that runs a program in the container."""
    container = output_of(*buildah, "from", "--pull-never", "pickwatch").strip()

    def inside(*command, **env):
        options = [f"--env={name}={value}" for name, value in env.items()]
        return [*buildah, "run", "--isolation=chroot", *options, container, "--", *command]

    return inside


def test_it_is_not_root_and_holds_the_pinned_versions(inside):
    assert output_of(*inside("id", "-u")).strip() == "10001"
    script = "import importlib.metadata as m\nfor d in m.distributions(): print(f'{d.name}=={d.version}')"
    installed = output_of(*inside("python3", "-c", script)).lower().replace("_", "-").split()
    pinned = (ROOT / "constraints.txt").read_text().lower().replace("_", "-").split()
    assert {each.partition("==")[0] for each in installed if each not in pinned} == {"pickwatch"}


def test_it_is_compiled(inside):
    assert output_of(*inside("pickwatch", "--version")).strip().endswith("(compiled)")


def test_it_refuses_to_start_with_no_token(inside, config):
    done = subprocess.run(inside(*config["Entrypoint"], *config["Cmd"]), capture_output=True, timeout=60)
    assert done.returncode == 1
    assert b"set PICKWATCH_TOKEN" in done.stderr


def test_it_serves_is_healthy_and_keeps_its_state_over_a_restart(inside, config):
    ports = Ports(*(f"127.0.0.1:{free_port()}" for _ in range(3)))
    env = {"PICKWATCH_GRPC": ports.grpc, "PICKWATCH_HTTP": ports.http, "PICKWATCH_METRICS": ports.metrics}
    health_check = inside(*config["Healthcheck"]["Test"][1:], **env)
    assert list(config["Volumes"]) == ["/var/lib/pickwatch"]

    for queries in (1500, 0):
        assert subprocess.run(health_check, capture_output=True).returncode == 1
        with subprocess.Popen(inside(*config["Entrypoint"], *config["Cmd"], **env)) as container:
            try:
                eventually(lambda: ports.get("/readyz").status == 200)
                output_of(*health_check)
                send_demo_spans(ports.http, queries)
                assert "<bdi>v3-lookalikes</bdi> is blocked" in ports.get("/").data.decode()
                assert ports.get("/page.css").status == 200
            finally:
                os.kill(innermost_child(container.pid), signal.SIGTERM)
        assert container.returncode == 0


def innermost_child(pid):
    children = [
        each
        for task in Path(f"/proc/{pid}/task").iterdir()
        for each in (task / "children").read_text().split()
    ]
    return innermost_child(int(children[0])) if children else pid
