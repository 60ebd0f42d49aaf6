"""Pairs to review, a recorded shop, a scripted judge, and the review page's own requests."""

import json
import math
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pickwatch.commands.recorded import Comparing, Content
from pickwatch.commands.review import open_session, serving
from support.judges import write_jsonl
from support.servers import PICKWATCH, http
from support.traffic import Agent, chat, otlp, tool_run

DESCRIPTIONS = {
    "search": "Search the shop's catalogue for a product.",
    "refund": "Pay back a customer for an order that they returned.",
    "weather": "Give the forecast for a city.",
    "escalate": "Hand the conversation to a person.",
}
REQUESTS = {
    "search": "Do you sell lamp {}?",
    "refund": "I sent back order {}.",
    "weather": "Rain in zone {}?",
}


def tool_list(descriptions=DESCRIPTIONS):
    functions = [{"name": name, "description": text, "parameters": {}} for name, text in descriptions.items()]
    return [{"type": "function", "function": each} for each in functions]


def need_of(text):
    return next(name for name, form in REQUESTS.items() if form.split("{")[0] in text)


def write_pairs(folder, differing, alike=300, *, inputs=None, tools=DESCRIPTIONS):
    """`differing` has both picks for each query that needs `search`. Returns arguments for `review`."""
    pairs = [*differing, *(([name], [name]) for _ in range(alike // 3) for name in REQUESTS)]
    for side, (name, tag) in enumerate((("before", "old-tag"), ("after", "new-tag"))):
        lines = (
            {
                "query_id": f"q{at}",
                "tag": tag,
                "chosen": [*each[side], None][0],
                "also_chosen": each[side][1:],
            }
            for at, each in enumerate(pairs)
        )
        write_jsonl(folder / f"{name}.jsonl", lines)
    queries = (
        {"query_id": f"q{at}", "input": inputs or REQUESTS["search"].format(at)} for at in range(len(pairs))
    )
    write_jsonl(folder / "queries.jsonl", queries)
    (folder / "tools.json").write_text(json.dumps(tool_list(tools)))
    return folder, "--queries", folder / "queries.jsonl", "--tools", folder / "tools.json"


def record(sidecar, tag, n, pick=lambda need, at: need, *, first=0, paired=False):
    """Sends `n` runs, each a call of a tool and a closing answer."""
    agent, spans = Agent(tag), []
    for at in range(first, first + n):
        need = list(REQUESTS)[at % 3]
        said = [{"role": "user", "content": REQUESTS[need].format(at)}]
        name = pick(need, at)
        call = {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": name, "arguments": "{}"}}],
        }
        closing_input = [*said, call, {"role": "tool", "tool_call_id": "c", "content": "done"}]
        tools = {"gen_ai.tool.definitions": json.dumps(tool_list())}
        steps = [
            chat(name) | tools | {"gen_ai.input.messages": json.dumps(said)},
            tool_run(name),
            chat() | tools | {"gen_ai.input.messages": json.dumps(closing_input)},
        ]
        spans += agent.trace(*steps, **({"query_id": f"q{at}"} if paired else {}))
    assert sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf").status == 200


def mistakes_refunds(request):
    """A candidate for `shadow`."""
    if request["messages"][-1]["role"] == "tool":
        return None
    return need_of(request["messages"][-1]["content"]).replace("refund", "weather")


class Reviewer:
    def __init__(self, address, name="ann"):
        self.address, self.name, self.state = address, name, {}
        self.ask("look")

    def post(self, action, **fields):
        body = {"reviewer": self.name, "key": self.state.get("key"), **fields}
        return http.request("POST", self.address + action, json=body)

    def ask(self, action, **fields):
        """Waits until the verdict takes in every answer."""
        response = self.post(action, **fields)
        assert response.status == 200, response.data
        self.state = response.json()
        if self.state["question"]:
            self.question = self.state["question"]
        return self.ask("look") if self.state["is_updating"] else self.state

    def answer(self, choice, **fields):
        return self.ask("answer", choice=choice, **fields)

    def answer_truly(self):
        return self.answer("tool", tool=need_of(self.question["messages"][0]["text"]))

    def finish(self):
        while self.state["result"] is None:
            self.answer_truly()
        return self.state["result"]

    def undo(self):
        return self.ask("undo", key=self.state["last"]["key"])


@contextmanager
def reviewing(folder, *, sidecar=None, recording=None, **comparing):
    """The page in this process, on a folder from `write_pairs` or `shadow`, or on a sidecar."""
    content = Content(recording=(str(recording),) if recording else ())
    if (folder / "queries.jsonl").exists():
        content = Content(queries=folder / "queries.jsonl", tools=(folder / "tools.json",))
    if sidecar:
        files = None, None, folder / "labels.jsonl", folder / "judged.jsonl"
        session = open_session(*files, content, Comparing(**comparing), (sidecar.metrics, sidecar.http))
    else:
        session = open_session(folder, None, None, None, content, Comparing(**comparing))
    with closing(session), serving(session) as address:
        yield address


@contextmanager
def review_process(*arguments):
    command = [*PICKWATCH, "review", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.address = process.stdout.readline().strip()
            assert process.address, process.stderr.read()
            yield process
        finally:
            process.kill()


def chance_wrong(state):
    step = state["next step"]
    need = need_of(state["conversation"][0]["user"])
    return 0.1 if isinstance(step, dict) and list(step["calls"]) == [need] else 0.9


@contextmanager
def scripted_judge(opinion=chance_wrong):
    """An OpenAI-compatible server. `opinion` goes from the item to the chance of option B, or to a status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"data": [{"id": "models/scripted"}]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(request)
            chance = opinion(json.JSONDecoder().raw_decode(request["messages"][-1]["content"])[0])
            if chance > 1:
                return self.reply(chance, {})
            tops = [
                {"token": "A", "logprob": math.log(1 - chance)},
                {"token": "B", "logprob": math.log(chance)},
            ]
            said = tops[chance >= 0.5] | {"top_logprobs": tops}
            choice = {"message": {"content": said["token"]}, "logprobs": {"content": [said]}}
            return self.reply(200, {"choices": [choice], "usage": {"total_tokens": 100}})

        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
