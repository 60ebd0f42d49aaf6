"""The repository's deployment files, and the programs that read them."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from pickwatch.simulation import Agent, libraries

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(*command, **options):
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def alert_rules(**config):
    """The mixin's rules, with some of its settings changed."""
    program = f"((import 'mixin.libsonnet') + {{_config+:: {json.dumps(config)}}}).prometheusAlerts"
    return json.loads(output_of("jsonnet", "--exec", program, cwd=DEPLOY / "mixin"))


def copy_of_the_checkout(directory):
    """pip builds inside the tree that it installs from, so it is given a copy."""
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    return directory


def send_demo_spans(address, queries):
    """Three spans a query, by OTLP over HTTP, from v1 and then from the version that is worse."""
    for tag in ("v1", "v3-lookalikes"):
        agent = Agent(tag, libraries(0)[tag], f"http://{address}", 0)
        for _ in range(queries // 100):
            agent.answer(100)
        agent.provider.shutdown()
