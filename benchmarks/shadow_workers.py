"""How busy `shadow --workers 64` keeps an endpoint, beside a bare pool of threads that never stops to look.

python benchmarks/shadow_workers.py [CALLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3

_WORKERS, _MEDIAN_SECONDS = 64, 0.8
_TOOLS = [
    {"type": "function", "function": {"name": f"tool_{at}", "description": "Does a thing. " * 10}}
    for at in range(40)
]


def _reply(name: str) -> dict:
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": name, "arguments": "{}"}}]}


class Model(BaseHTTPRequestHandler):
    """Its times have a long tail. It disagrees often enough that `shadow` has to go on, and look."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self) -> None:
        start, request = time.monotonic(), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        draw = random.Random(request["messages"][0]["content"])
        time.sleep(_MEDIAN_SECONDS * draw.lognormvariate(0, 0.6))
        message = _reply("tool_1" if draw.random() < 0.004 else "tool_0")
        body = json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.server.calls.append((start, time.monotonic()))

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def busy(self) -> str:
        """The mean number of calls in flight, from the first start to the last."""
        calls, self.calls = self.calls, []
        first, last = min(calls)[0], max(calls)[0]
        return f"{len(calls):,} | {sum(min(end, last) - start for start, end in calls) / (last - first):.1f}"


def main(calls: int) -> None:
    requests = [
        {"messages": [{"role": "user", "content": f"query {at}"}], "tools": _TOOLS} for at in range(calls)
    ]
    with Server(("127.0.0.1", 0), Model) as server, tempfile.TemporaryDirectory() as folder:
        server.calls, url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print("| Caller | Calls | In flight |")
        with ThreadPoolExecutor(_WORKERS) as pool, urllib3.PoolManager(maxsize=_WORKERS) as http:
            list(pool.map(lambda request: http.request("POST", url, json=request), requests))
        print(f"| A bare pool | {server.busy()} |")
        logged = (each | {"messages": [*each["messages"], _reply("tool_0")]} for each in requests)
        Path(folder, "calls.jsonl").write_text("\n".join(map(json.dumps, logged)))
        flags = f"--endpoint {url} --workers {_WORKERS} --delta 0.005 --tag v2 --out v2".split()
        subprocess.run(
            [sys.executable, "-m", "pickwatch", "shadow", "calls.jsonl", *flags],
            cwd=folder,
            stdout=sys.stderr,
        )
        print(f"| shadow | {server.busy()} |")
        server.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3_000)
