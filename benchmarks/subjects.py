"""The servers that the ingest benchmark measures, each as a real process on loopback."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import urllib3
from prometheus_client.parser import text_string_to_metric_families

COLLECTOR = Path(__file__).parents[1] / "build/peers/counting/otelcol"
_BARE = Path(__file__).parent / "peers/bare.py"
_PHOENIX = Path(__file__).parents[1] / ".venv-phoenix/bin/phoenix"
http = urllib3.PoolManager(maxsize=16, retries=False, timeout=300)


@dataclass
class Server:
    pid: int
    grpc: str
    http: str
    metrics: str

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # Linux's id for the CPU clock of a process

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def total(self, name: str) -> float:
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    def get(self, path: str) -> urllib3.BaseHTTPResponse:
        return http.request("GET", f"http://{self.metrics}{path}")


def wait_until(check: Callable[[], object], timeout: float = 300) -> None:
    deadline = time.monotonic() + timeout
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s")
        time.sleep(0.1)


@contextmanager
def _running(command: Callable[[Server, Path], list[str]]) -> Iterator[Server]:
    server = Server(0, *(f"127.0.0.1:{_free_port()}" for _ in range(3)))
    with TemporaryDirectory() as folder:
        arguments = command(server, Path(folder))
        quiet = subprocess.DEVNULL
        with subprocess.Popen(arguments, cwd=folder, stdout=quiet, stderr=quiet) as process:
            try:
                server.pid = process.pid
                wait_until(lambda: process.poll() is not None or _listens(server.http))
                if process.poll() is not None:
                    raise RuntimeError(f"it stopped at once: {' '.join(arguments)}")
                yield server
            finally:
                process.kill()


@contextmanager
def pickwatch(*flags: str) -> Iterator[Server]:
    def command(server: Server, _: Path) -> list[str]:
        ports = ["--grpc", server.grpc, "--http", server.http, "--metrics", server.metrics]
        return [sys.executable, "-m", "pickwatch", "serve", *ports, *flags]

    with _running(command) as server:
        wait_until(lambda: _listens(server.metrics) and server.get("/readyz").status == 200)
        yield server


@contextmanager
def rotel() -> Iterator[Server]:
    """It decodes each request and throws it away."""
    package = find_spec("rotel")
    assert package is not None and package.origin is not None, "install the bench extra"  # noqa: PT018

    def command(server: Server, _: Path) -> list[str]:
        agent = Path(package.origin or "").with_name("rotel-agent")
        ports = ["--otlp-grpc-endpoint", server.grpc, "--otlp-http-endpoint", server.http]
        return [str(agent), "start", *ports, "--exporter", "blackhole", "--disable-batching"]

    with _running(command) as server:
        yield server


def collector() -> AbstractContextManager[Server]:
    """The Go Collector, counting spans for Prometheus."""
    return _collector({"connectors": {"count": {}}}, {"traces": {"exporters": ["count"]}})


def grouping_collector() -> AbstractContextManager[Server]:
    """The Go Collector on the nearest job to pickwatch's.

    It syncs each request to a queue on disk, which it then discards, and groups spans by trace to count them
    by tool.
    """
    by_tool = [{"key": key, "default_value": "none"} for key in ("gen_ai.tool.name", "tool.name")]
    queue = {"storage": "file_storage", "num_consumers": 1, "block_on_overflow": True}
    parts = {
        "extensions": {"file_storage": {"directory": ".", "fsync": True}},
        "processors": {"groupbytrace": {}},
        "connectors": {"count": {"spans": {"spans": {"attributes": by_tool}}}},
        "exporters": {"debug": {"sending_queue": queue}},
    }
    pipelines = {
        "traces/stored": {"exporters": ["debug"]},
        "traces/counted": {"processors": ["groupbytrace"], "exporters": ["count"]},
    }
    return _collector(parts, pipelines)


def _collector(parts: dict[str, Any], traces: dict[str, Any]) -> AbstractContextManager[Server]:
    def command(server: Server, folder: Path) -> list[str]:
        config = {
            **parts,
            "receivers": {
                "otlp": {"protocols": {"grpc": {"endpoint": server.grpc}, "http": {"endpoint": server.http}}}
            },
            "exporters": {"prometheus": {"endpoint": server.metrics}, **parts.get("exporters", {})},
            "service": {
                "extensions": list(parts.get("extensions", ())),
                "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "error"}},
                "pipelines": {
                    **{name: {"receivers": ["otlp"], **each} for name, each in traces.items()},
                    "metrics": {"receivers": ["count"], "exporters": ["prometheus"]},
                },
            },
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        return [str(COLLECTOR), "--config", "config.yaml"]

    return _running(command)


@contextmanager
def bare() -> Iterator[Server]:
    with _running(lambda server, _: [sys.executable, str(_BARE), server.http]) as server:
        yield server


@contextmanager
def phoenix() -> Iterator[Server]:
    """It stores every span. Its gRPC port binds every interface, so `make bench` gives it a network."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("Phoenix runs only in a network that has nothing but loopback")

    def command(server: Server, folder: Path) -> list[str]:
        settings = {
            "WORKING_DIR": folder,
            "HOST": "127.0.0.1",
            "PORT": server.http.rpartition(":")[2],
            "GRPC_PORT": server.grpc.rpartition(":")[2],
            "TELEMETRY_ENABLED": False,
            "ALLOW_EXTERNAL_RESOURCES": False,
            "DISABLE_AGENT_ASSISTANT": True,
            "ENABLE_MCP_SERVER": False,
        }
        return [
            "env",
            *(f"PHOENIX_{name}={value}" for name, value in settings.items()),
            str(_PHOENIX),
            "serve",
        ]

    with _running(command) as server:
        yield server


def spans_in_phoenix(server: Server) -> int:
    with closing(sqlite3.connect(f"file:/proc/{server.pid}/cwd/phoenix.db?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(*) FROM spans").fetchone()[0]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
