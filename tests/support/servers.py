"""Real processes on loopback: the sidecar and Prometheus."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import msgspec
import urllib3
from prometheus_client.parser import text_string_to_metric_families

PICKWATCH = [sys.executable, "-m", "pickwatch"]
ANY_PORT = "127.0.0.1:0"
FREE_PORTS = ["--grpc", ANY_PORT, "--http", ANY_PORT, "--metrics", ANY_PORT]
http = urllib3.PoolManager(retries=False, timeout=30)

# A script's `&` starts us with SIGINT ignored. Each child would inherit that, and never stop on Ctrl-C.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pickwatch(*arguments, stdin=None, env=None, cwd=None):
    command = [*PICKWATCH, *map(str, arguments)]
    env = os.environ | {"COLUMNS": "120"} | (env or {})
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=env, cwd=cwd, timeout=120)


def eventually(check, timeout=30):
    """The first true value of `check`. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := check():
                return result
        except urllib3.exceptions.HTTPError:
            pass
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Ports:
    """Calls on a sidecar, given its `grpc`, `http` and `metrics` addresses."""

    def __init__(self, grpc, http, metrics):
        self.grpc, self.http, self.metrics = grpc, http, metrics

    def post(self, path, body, content_type="application/x-ndjson", **headers):
        headers = {"Content-Type": content_type} | {name.replace("_", "-"): v for name, v in headers.items()}
        return http.request("POST", f"http://{self.http}{path}", body=body, headers=headers)

    def post_lines(self, path, records):
        return self.post(path, msgspec.json.Encoder().encode_lines(records))

    def get(self, path, **query):
        return http.request("GET", f"http://{self.metrics}{path}", fields=query)

    def series(self):
        """The status of each series, by tag."""
        return {each["tag"]: each for each in self.get("/v1/status").json()["series"]}

    def sample(self, name, **labels):
        """The value of the one sample that has these labels, or None."""
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        assert len(values) <= 1
        return values[0] if values else None


@contextmanager
def sidecar_process(*flags, env=None, cwd=None, **options):
    """`pickwatch serve` on free ports. The result has the `process` and its `log` too."""
    command = [*PICKWATCH, "serve", *map(str, flags)]
    command += [part for flag in FREE_PORTS[::2] if flag not in flags for part in (flag, ANY_PORT)]
    env = os.environ | (env or {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env, cwd=cwd, **options) as process:
        try:
            log = []
            while "is ready" not in (line := process.stderr.readline()):
                assert line, f"the sidecar stopped: {''.join(log)}"
                log.append(line)
            threading.Thread(target=lambda: log.extend(process.stderr), daemon=True).start()
            ports = Ports(**dict(re.findall(r"(grpc|http|metrics)=(\S+)", line)))
            ports.process, ports.log = process, log
            yield ports
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(timeout=45)
            finally:
                process.kill()


@contextmanager
def prometheus(directory, target, **config):
    """Prometheus scraping one address. Yields a function from a query to its result."""
    scrape = {"job_name": "pickwatch", "static_configs": [{"targets": [target]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [scrape],
    } | config
    (directory / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={address}",
    ]

    def query(expression):
        answer = http.request("GET", f"http://{address}/api/v1/query", fields={"query": expression}).json()
        assert answer["status"] == "success", answer
        return answer["data"]["result"]

    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: http.request("GET", f"http://{address}/-/ready").status == 200)
            yield query
        finally:
            process.terminate()
