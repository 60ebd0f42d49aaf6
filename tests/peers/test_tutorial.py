"""The tutorial's own commands give the verdicts and the cause that it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.review import Reviewer, reviewing
from support.servers import sidecar_process
from support.terminal import EXAMPLES

pytestmark = pytest.mark.peers
TUTORIAL = (EXAMPLES.parent / "docs/tutorial.md").read_text()


def test_the_tutorial_goes_from_no_labels_to_a_checked_fix(tmp_path):
    folder = shutil.copytree(EXAMPLES / "shop", tmp_path / "shop")
    _, traffic, shadow, _, gate, repair = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)
    with sidecar_process("--record", "calls", cwd=folder) as sidecar:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{sidecar.http}",
            "PICKWATCH_METRICS": sidecar.metrics,
        }

        def run(script, code):
            done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == code, done.stdout + done.stderr
            return " ".join(done.stdout.split())

        assert "v1 NEED MORE DATA 3,000 0" in run(traffic, 0)
        run(shadow, 3)
        with reviewing(folder / "v2") as address:
            reader, answers = Reviewer(address), 0
            while reader.state["result"] is None:
                is_return = "return" in reader.question["messages"][-1]["text"]
                reader.answer("tool", tool="refund" if is_return else "get_order")
                answers += 1
        assert answers <= 20
        assert re.search(r"`lookup_order` is new, and took \d+ of `get_order`'s", run(gate, 2))
        assert "describe 'lookup_order' anew" in run(repair, 0)
