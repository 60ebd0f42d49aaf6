"""A local server that plays a model from a script, and collects what OTLP exporters send to it.

The user's message is the script: "get_weather+send_email;search_docs" asks for two parallel calls, then one
more, then an answer in text. "fail" gets an error, and "cut" an answer that runs out of tokens. A call may
have an argument, as in "load_skill:skill_name=refunds".
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from pickwatch.collector.otlp.reader import SpanReader


def calls_in_script(script):
    return [tuple(step.split("+")) for step in script.split(";") if step not in ("answer", "fail", "cut")]


@contextmanager
def serving(handler=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler or Handler)
    server.readings = []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.body()
        if self.path.endswith("/chat/completions"):
            return self.complete(json.loads(body))
        is_json = "json" in self.headers["Content-Type"]
        if self.path.endswith(("/traces", "/logs")):
            read = SpanReader().read_logs if self.path.endswith("/logs") else SpanReader().read_traces
            self.server.readings.append(read(body, json=is_json))
        return self.reply(200, self.headers["Content-Type"], "{}" if is_json else "")

    def complete(self, request):
        asked = next(message["content"] for message in request["messages"] if message["role"] == "user")
        steps = (asked if isinstance(asked, str) else asked[0]["text"]).split(";")
        taken = sum(message["role"] == "assistant" for message in request["messages"])
        step = steps[taken] if taken < len(steps) else "answer"
        if step == "fail":
            return self.reply(400, "application/json", json.dumps({"error": {"message": "scripted"}}))
        reply = _completion(
            request, [_call(text) for calls in calls_in_script(step) for text in calls], step == "cut"
        )
        if not request.get("stream"):
            return self.reply(200, "application/json", json.dumps(reply))
        events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, reply), "[DONE]"))
        return self.reply(200, "text/event-stream", events)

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


def _completion(request, calls, cut):
    """A whole reply, or a list of streamed chunks."""
    message = {"role": "assistant", "content": None if calls else "Here it is."}
    if calls:
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
        message["tool_calls"] = [
            {"index": at, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
            for at, function in enumerate(functions)
        ]
    finish = "tool_calls" if calls else "length" if cut else "stop"
    reply = {"id": f"chatcmpl-{uuid4().hex}", "created": 1, "model": request["model"]}
    reply["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not request.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return {**reply, "object": "chat.completion", "choices": choices}
    deltas = ({"delta": message, "finish_reason": None}, {"delta": {}, "finish_reason": finish})
    return [{**reply, "object": "chat.completion.chunk", "choices": [{"index": 0, **d}]} for d in deltas]


def _call(text):
    name, _, argument = text.partition(":")
    key, _, value = (argument or "query=Paris").partition("=")
    return name, {key: value}
