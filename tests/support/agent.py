"""The example agent as a process, and the servers that it talks to."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

from support.answering import Answering
from support.servers import eventually, free_port, http

AGENT = [sys.executable, "-m", "plan_agent"]
TWO_STEPS = "Multiply 3 by 12 and take the square root."


def variables(**settings):
    return {f"AGENT_{name.upper()}": str(value) for name, value in settings.items()}


def plan_agent(*arguments, **settings):
    env = os.environ | variables(**settings)
    return subprocess.run(
        [*AGENT, *map(str, arguments)], capture_output=True, text=True, env=env, timeout=300
    )


@contextmanager
def listening(command, ready_path, **options):
    """Runs a server that takes `--port`. Yields its address and its process."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*map(str, command), "--port", str(port)], **options) as process:
        try:
            eventually(lambda: http.request("GET", url + ready_path).status == 200, timeout=120)
            yield url, process
        finally:
            process.kill()


def serving(**settings):
    return listening([*AGENT, "serve"], "/", env=os.environ | variables(**settings))


class _Completions(Answering):
    def do_POST(self):  # noqa: N802
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.asked.append(text := request["messages"][-1]["content"])
        if text == server.hold:
            server.released.wait()
        message = {"role": "assistant", "content": server.replies[text][0]}
        choices = [{"message": message, "finish_reason": "stop"}] * min(request["n"], server.most_samples)
        self.answer(200, {"Content-Type": "application/json"}, json.dumps({"choices": choices}).encode())


@contextmanager
def endpoint(replies, hold=None, most_samples=100):
    """A stand-in for a model's server. It keeps the request `hold` waiting until `released` is set."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Completions) as server:
        server.replies, server.hold, server.most_samples = replies, hold, most_samples
        server.asked, server.released = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@contextmanager
def postgres():
    """A new cluster on a socket in its own folder. Yields the connection string."""
    programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def run(*command):
        return subprocess.check_output(command, user=user, cwd=tempfile.gettempdir(), text=True).strip()

    folder = run("mktemp", "--directory")
    control = programs / "pg_ctl", "--pgdata", folder
    run(programs / "initdb", "--no-sync", "--auth=trust", "--username=agent", folder)
    run(*control, "--log", f"{folder}/log", "--options", f"-h '' -k {folder}", "start")
    try:
        yield f"host={folder} user=agent dbname=postgres"
    finally:
        run(*control, "--mode", "immediate", "stop")
        run("rm", "--recursive", folder)
