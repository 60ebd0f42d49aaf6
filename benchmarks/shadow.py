"""The labels and model calls that `shadow` takes to judge ten more tools, and `repair` to fix them.

An agent with 40 tools, under OpenInference, calls an embedding router behind an OpenAI-compatible server.
DATA holds `tools.json` (descriptions by name) and `queries.csv.gz` (Query,Tool) of MetaTool's ToolE set.
It needs openai, openinference-instrumentation-openai, onnxruntime, tokenizers<1 and huggingface-hub.

A seed draws the tools and the queries. Trace ids set the order of the pairs, so the counts vary between runs.

python benchmarks/shadow.py DATA [SEED...]
"""

import csv
import gzip
import json
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from tokenizers import Tokenizer

from pickwatch import Decision, gate
from pickwatch.collector.conventions import Conventions
from pickwatch.monitor.config import Rules
from pickwatch.settings import Serving
from pickwatch.sidecar import Sidecar

_MODEL = "Xenova/all-MiniLM-L6-v2"
_QUERIES, _LATER_QUERIES, _TOOLS, _MORE = 2_000, 3_000, 40, 10
_LABELS_AT_A_TIME = 5
_WAIT = "NEED MORE DATA"
_ANY_PORT = "127.0.0.1:0"

onnxruntime.disable_telemetry_events()
_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1
_session = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"), _options)
_tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
_tokenizer.no_padding()


@cache
def embedding(text: str) -> np.ndarray:
    ids = np.array([_tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = _session.run(None, inputs)[0][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def nearest(query: str, tools: list[dict]) -> str:
    keys = np.array([embedding(tool["function"]["description"]) for tool in tools])
    return tools[(keys @ embedding(query)).argmax()]["function"]["name"]


class Router(BaseHTTPRequestHandler):
    calls = 0

    def do_POST(self) -> None:
        Router.calls += 1
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        function = {"name": nearest(request["messages"][-1]["content"], request["tools"]), "arguments": "{}"}
        message = {
            "role": "assistant",
            "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        self.wfile.write(json.dumps({"object": "chat.completion", "choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def router() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Router) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def record(url: str, tools: list[dict], queries: list[dict]) -> dict[str, dict]:
    """Runs the agent beside a recording sidecar, and gives each query by its trace."""
    serving = Serving(grpc=_ANY_PORT, http=_ANY_PORT, metrics=_ANY_PORT, state="memory", record=Path("calls"))
    by_trace = {}
    with Sidecar(serving, Rules(), Conventions()) as sidecar:
        provider = TracerProvider(resource=Resource({"service.name": "agent", "service.version": "v1"}))
        exporter = OTLPSpanExporter(f"http://{sidecar.http}/v1/traces", timeout=60)
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=8_192))
        OpenAIInstrumentor().instrument(tracer_provider=provider)
        client = OpenAI(base_url=url, api_key="none")
        for query in queries:
            with provider.get_tracer("agent").start_as_current_span("run") as run:
                messages = [{"role": "user", "content": query["Query"]}]
                client.chat.completions.create(model="router", messages=messages, tools=tools)
                by_trace[f"{run.get_span_context().trace_id:032x}"] = query
        OpenAIInstrumentor().uninstrument()
        provider.shutdown()
    return by_trace


def pickwatch(*arguments: str) -> str:
    done = subprocess.run([sys.executable, "-m", "pickwatch", *arguments], capture_output=True, text=True)
    if done.returncode == 1:
        sys.exit(done.stderr)
    return done.stdout


def answer(folder: str, by_trace: dict[str, dict]) -> int:
    """Gives the data set's own labels to the first open disagreements."""
    asked = pickwatch("sample", folder, "--jsonl", "-n", str(_LABELS_AT_A_TIME)).splitlines()
    with Path(folder, "labels.jsonl").open("a") as file:
        for query_id in (json.loads(line)["query_id"] for line in asked):
            print(json.dumps({"query_id": query_id, "target": by_trace[query_id[:32]]["Tool"]}), file=file)
    return len(asked)


def judge(url: str, by_trace: dict[str, dict]) -> tuple[dict, int]:
    """Answers what is asked, and runs `shadow` again only when the gate wants more pairs."""
    shadow = f"shadow calls --endpoint {url} --add-tools more.json --tag v2 --out v2 --json".split()
    result, labels = json.loads(pickwatch(*shadow)), 0
    while result["decision"] == _WAIT:
        labels += (asked := answer("v2", by_trace))
        result = json.loads(pickwatch("gate", "v2", "--json"))
        if not result["enough_pairs"] and result["pairs"] < _QUERIES:
            result = json.loads(pickwatch(*shadow, "--resume"))
        elif not asked:
            break
    return result, labels


def repair(url: str, by_trace: dict[str, dict]) -> tuple[dict, int]:
    command, labels = f"repair v2 --endpoint {url} --json".split(), 0
    while (result := json.loads(pickwatch(*command)))["decision"] == _WAIT and result["unanswered"]:
        labels += answer(result["folder"], by_trace) + answer(result["folder"], by_trace)
    return result, labels


def with_all_labels(by_trace: dict[str, dict], *pools: list[dict]) -> str:
    logs = [
        [Decision(nearest(q["Query"], pool), target=q["Tool"], query_id=name) for name, q in by_trace.items()]
        for pool in pools
    ]
    result, thieves = gate(*logs, paired=True), Counter[str]()
    thieves.update(new.chosen for old, new in zip(*logs, strict=True) if new.gold_wrong > old.gold_wrong)
    return (
        f"  With all {len(by_trace):,} labels: {result.decision.value}, ε {result.eps_before:.1%} to"
        f" {result.eps_after:.1%}. Broken by: {thieves.most_common(4)}"
    )


def story(data: Path, seed: int, url: str) -> Iterator[str]:
    draw = random.Random(seed)
    described = draw.sample(sorted(json.loads((data / "tools.json").read_bytes()).items()), _TOOLS + _MORE)
    schema = {"type": "object", "properties": {}}
    tools = [
        {"type": "function", "function": {"name": name, "description": text, "parameters": schema}}
        for name, text in described
    ]
    with gzip.open(data / "queries.csv.gz", "rt", encoding="utf-8") as file:
        offered = dict(described[:_TOOLS])
        queries = [row for row in csv.DictReader(file) if row["Tool"] in offered]
    draw.shuffle(queries)
    listed = [{"name": name, "description": text, "inputSchema": schema} for name, text in described[_TOOLS:]]
    Path("more.json").write_text(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": listed}}))

    by_trace = record(url, tools[:_TOOLS], queries[:_QUERIES])
    Router.calls = 0
    result, labels = judge(url, by_trace)
    yield f"Seed {seed}: {result['decision']} after {labels} labels and {Router.calls:,} calls."
    yield f"  {result['reason']}"
    yield f"  Changes: {result['tool_changes'][:4]}\n  Examples: {result['examples'][:3]}"
    yield with_all_labels(by_trace, tools[:_TOOLS], tools)
    if result["decision"] != "BLOCK":
        return

    by_trace |= record(url, tools[:_TOOLS], queries[_QUERIES:][:_LATER_QUERIES])
    Router.calls = 0
    result, labels = repair(url, by_trace)
    yield f"  Repair: {result['decision']} after {labels} labels and {Router.calls:,} calls."
    yield f"  {result['reason']}"
    yield f"  {result['notes'][-1]}"
    if result["tools"]:
        yield with_all_labels(by_trace, tools[:_TOOLS], json.loads(Path(result["tools"]).read_bytes()))


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    with router() as address:
        for number in sys.argv[2:] or "012":
            with tempfile.TemporaryDirectory() as work, chdir(work):
                for said in story(source, int(number), address):
                    print(said, flush=True)
