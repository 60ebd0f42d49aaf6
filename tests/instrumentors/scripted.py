"""A local server that plays a model from a script, and collects what OTLP exporters send to it.

The user's message is the script: "get_weather+send_email;search_docs" asks for two parallel calls, then one
more, then an answer in text. "fail" gets an error, and "cut" an answer that runs out of tokens. A call may
have an argument, as in "load_skill:skill_name=refunds". Where an agent adds text of its own to the message,
the script stands between << and >>.
"""

import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from instrumentors.providers import BY_PATH

from pickwatch.collector.otlp.reader import SpanReader


def calls_in_script(script):
    return [tuple(step.split("+")) for step in script.split(";") if step not in ("answer", "fail", "cut")]


@contextmanager
def serving(handler=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler or Handler)
    server.readings, server.exports, server.steps_taken = [], [], Counter()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, path = self.body(), self.path.partition("?")[0]
        for ending, provider in BY_PATH.items():
            if path.endswith(ending):
                return self.complete(json.loads(body), provider)
        signal, is_json = path.rpartition("/")[2], "json" in self.headers["Content-Type"]
        if signal in ("traces", "logs"):
            read = SpanReader().read_logs if signal == "logs" else SpanReader().read_traces
            self.server.readings.append(read(body, json=is_json))
            self.server.exports.append((signal, is_json, body))
        return self.reply(200, self.headers["Content-Type"], "{}" if is_json else "")

    def complete(self, request, provider):
        script = _script_in(request)
        steps, taken = script.split(";"), self.server.steps_taken[script]
        step = steps[taken] if taken < len(steps) else "answer"
        if step == "fail":
            return self.reply(400, "application/json", json.dumps({"error": {"message": "scripted"}}))
        self.server.steps_taken[script] += 1
        calls = [_call(text) for calls in calls_in_script(step) for text in calls]
        reply = provider(request, calls, step == "cut")
        if isinstance(reply, dict):
            return self.reply(200, "application/json", json.dumps(reply))
        events = [f"event: {each['type']}\n" if "type" in each else "" for each in reply]
        stream = "".join(
            f"{name}data: {json.dumps(each)}\n\n" for name, each in zip(events, reply, strict=True)
        )
        return self.reply(
            200, "text/event-stream", stream + ("data: [DONE]\n\n" if "choices" in reply[0] else "")
        )

    def body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def reply(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def _script_in(request):
    turns = request.get("messages") or request.get("input") or request["contents"]
    if marked := re.findall(r"<<([\w;:=+./ -]+)>>", json.dumps(turns)):
        return marked[0]
    asked = next(turn.get("content") or turn["parts"] for turn in turns if turn.get("role") == "user")
    return asked if isinstance(asked, str) else asked[0]["text"]


def _call(text):
    name, _, argument = text.partition(":")
    key, _, value = (argument or "query=Paris").partition("=")
    return name, {key: value} if key else {}
