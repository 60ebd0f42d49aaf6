"""A small router, recordings of it, and an OpenAI-compatible server in front of it.

A query is a topic and a number. A description lists the topics that its tool takes, and `topic/3` narrowly
wins every third query of that topic from it.
"""

import json
import threading
import time
from contextlib import contextmanager
from hashlib import blake2b
from http.server import ThreadingHTTPServer
from pathlib import Path

from captures import invented

from support.answering import Answering
from support.terminal import command

TOPICS = "orders", "refunds", "weather", "mail"
DELTA = 0.1  # so that a hundred pairs are enough
called = []


def tool(name, description=None):
    return {"type": "function", "function": {"name": name, "description": description or name}}


TOOLS = list(map(tool, TOPICS))


def scores(request):
    called.append(request)
    topic, number = request["messages"][-1]["content"].split()

    def score(claim):
        name, _, every = claim.partition("/")
        return 0 if name != topic or int(number) % int(every or 1) else 1.05 if every else 1

    functions = [each["function"] for each in request["tools"]]
    return {each["name"]: max(map(score, each["description"].split())) for each in functions}


def route(request):
    name, score = max(scores(request).items(), key=lambda each: each[1])
    return name if score else None


def trace_of(query):
    return blake2b(query.encode(), digest_size=16).digest()


def id_of(query):
    return f"{trace_of(query).hex()}:{1:016x}"


def record(queries, tools=TOOLS, path="calls.pb", hidden=()):
    """A trace file with a call for each query. Gives the queries by their ids."""
    spans = []
    for query in queries:
        pick = route({"messages": [{"content": query}], "tools": tools})
        given = None if query in hidden else [{"role": "user", "parts": [{"type": "text", "content": query}]}]
        more = {"gen_ai.tool.definitions": json.dumps(tools), "gen_ai.request.model": "old"}
        spans.append(
            invented.span(
                1, invented.chat(*filter(None, [pick]), given=given, **more), trace_id=trace_of(query)
            )
        )
    resource = {"service.name": "shop", "service.version": "v1"}
    Path(path).write_bytes(invented.request(*spans, resource=resource).SerializeToString())
    called.clear()
    return {id_of(query): query for query in queries}


def queries(n, first=0):
    return [f"{TOPICS[at % len(TOPICS)]} {at // len(TOPICS)}" for at in range(first, first + n)]


def written(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def run(*arguments):
    """The command's result, with its verdict as `said`."""
    done = command(*arguments, "--json")
    done.said = json.loads(done.stdout) if done.stdout else None
    return done


def shadow(*flags, source="calls.pb", function="route", endpoint=None):
    candidate = (
        ["--endpoint", endpoint] if endpoint else ["--function", f"{__name__}:{function}", "--workers", 1]
    )
    return run("shadow", source, *candidate, "--tag", "v2", "--out", "v2", "--delta", DELTA, *flags)


def lines(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def answer(folder, asked, target=lambda query: query.split()[0]):
    """Answers every disagreement."""
    logs = zip(lines(f"{folder}/before.jsonl"), lines(f"{folder}/after.jsonl"), strict=True)
    ids = [old["query_id"] for old, new in logs if old["chosen"] != new["chosen"] or new.get("deferred")]
    with Path(folder, "labels.jsonl").open("a") as file:
        file.writelines(json.dumps({"query_id": each, "target": target(asked[each])}) + "\n" for each in ids)


def completion(*names, finish="tool_calls", content=None):
    calls = [{"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in names]
    message = {"role": "assistant", "content": content, "tool_calls": calls or None}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": {"total_tokens": 100}}


class _Completions(Answering):
    def do_POST(self):  # noqa: N802
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((time.monotonic(), self.headers, request))
        status, headers, body = self.server.reply(request) or (200, {}, completion(route(request)))
        self.answer(status, headers, json.dumps(body).encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def endpoint(reply=lambda request: None):
    """`reply` may give a status, headers and a body in place of the router's."""
    with _Server(("127.0.0.1", 0), _Completions) as server:
        server.reply, server.asked, server.url = reply, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
