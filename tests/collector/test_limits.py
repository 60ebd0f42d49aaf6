"""What a careless client can cost a real sidecar, whose memory and files are capped."""

import gzip
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import msgspec
import pytest

from pickwatch.collector.client import fact_wire
from pickwatch.collector.receivers import uploads
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES
from pickwatch.monitor.transport.counting import MAX_RECORDS, MAX_VALUES
from pickwatch.monitor.transport.otlp import JSON, PROTOBUF, SERVICES
from support.servers import eventually, sidecar_process
from support.wire import field

TOKEN = "writer-secret"
BEARER = f"Bearer {TOKEN}"
EVENT, LINES = b'{"chosen": "a", "tag": "v1"}', "application/x-ndjson"
EXPORT = f"/{SERVICES['traces'].name}/Export"
FILES = 512


@pytest.fixture(scope="module")
def capped():
    def cap():
        resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, FILES))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    with sidecar_process("--state", "memory", env={"PICKWATCH_TOKEN": TOKEN}, preexec_fn=cap) as sidecar:
        yield sidecar


@contextmanager
def growing_at_most(sidecar, megabytes):
    def memory(name):
        return int(re.search(rf"{name}:\s+(\d+)", (process / "status").read_text())[1]) / 2**10

    process = Path(f"/proc/{sidecar.process.pid}")
    (process / "clear_refs").write_text("5")  # forgets the peak so far
    before = memory("VmRSS")
    yield
    assert memory("VmHWM") - before < megabytes


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def head(framing):
    lines = ["POST /v1/events HTTP/1.1", "Host: x", f"Authorization: {BEARER}", f"Content-Type: {LINES}"]
    return "\r\n".join([*lines, framing, "", ""]).encode()


def export(sidecar, body, authorization=BEARER):
    with grpc.insecure_channel(sidecar.grpc, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        try:
            channel.unary_unary(EXPORT)(body, 30, [("authorization", authorization)], wait_for_ready=True)
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def in_json(spans):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + spans + b"]}]}]}"


def facts(traces):
    return msgspec.msgpack.encode({"traces": traces, "labels": [], "items": 0, "gaps": {}})


MANY = 5_000_000
FLOODS = {
    "spans": ("traces", PROTOBUF, lambda: field(1, field(2, b"\x12\x00" * MANY))),
    "log records": ("logs", PROTOBUF, lambda: field(1, field(2, b"\x12\x00" * MANY))),
    "events of a span": ("traces", PROTOBUF, lambda: field(1, field(2, field(2, b"\x5a\x00" * MANY)))),
    "spans in JSON": ("traces", JSON, lambda: in_json(b"{}," * MANY + b"{}")),
    "attributes in JSON": ("traces", JSON, lambda: in_json(b'{"attributes":[' + b"{}," * MANY + b"{}]}")),
    "lines that end in CR": ("events", LINES, lambda: b"x\r" * MANY),
    "items of one line": ("events", LINES, lambda: b'{"target":[' + b"{}," * MANY + b"{}]}"),
    "elements": ("labels", JSON, lambda: b"[" + b"1," * MAX_RECORDS + b"1]"),
    "traces as facts": ("facts", fact_wire.CONTENT_TYPE, lambda: facts([[b"", {}, []]] * MAX_VALUES)),
    "spans as facts": ("facts", fact_wire.CONTENT_TYPE, lambda: facts([[b"", {}, [0] * 1_000]] * 5_000)),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_millions_of_empty_things_are_refused_before_they_are_decoded(capped, flood):
    route, content_type, body = FLOODS[flood]
    body = gzip.compress(body(), 1)
    with growing_at_most(capped, 120):
        answer = capped.post(
            f"/v1/{route}", body, content_type, Content_Encoding="gzip", Authorization=BEARER
        )
    assert (answer.status, b"send smaller batches" in answer.data) == (413, True)


def test_grpc_has_the_same_limit(capped):
    assert export(capped, FLOODS["spans"][2]()) is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_call_with_a_wrong_token_is_refused_before_its_message_is_read(capped):
    body = bytes(MAX_BODY_BYTES // 4)
    with growing_at_most(capped, 60), ThreadPoolExecutor(16) as pool:
        codes = set(pool.map(lambda _: export(capped, body, "Bearer wrong"), range(16)))
    assert codes == {grpc.StatusCode.UNAUTHENTICATED}


def test_uploads_that_stop_one_byte_short_give_way(capped):
    with ExitStack() as stack, growing_at_most(capped, 330):
        stalled = [stack.enter_context(connect(capped.http)) for _ in range(6)]
        for connection in stalled:
            connection.sendall(head(f"Content-Length: {MAX_BODY_BYTES}") + bytes(MAX_BODY_BYTES - 1))
        assert stalled[1].recv(99).startswith(b"HTTP/1.1 503")
        assert capped.post("/v1/events", EVENT, Authorization=BEARER).status == 200


def test_an_upload_has_a_deadline(sidecar, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 0.1)
    with connect(sidecar.http) as connection:
        connection.sendall(head("Content-Length: 2") + b"{")
        assert connection.recv(999).startswith(b"HTTP/1.1 503")


def test_calls_that_never_send_their_message_hold_up_no_other_and_are_ended(sidecar, monkeypatch):
    def silence():
        eventually(lambda: ended)
        yield b""

    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 1)
    with grpc.insecure_channel(sidecar.grpc) as channel:
        ended, calls = [], []
        calls += [channel.stream_unary(EXPORT).future(silence(), 30) for _ in range(3)]
        assert export(sidecar, b"") is grpc.StatusCode.OK
        ended += [call.code() for call in calls]
    assert ended == [grpc.StatusCode.UNAVAILABLE] * 3


@pytest.mark.parametrize("port", ["http", "grpc", "metrics"])
def test_more_idle_connections_than_there_are_files_leave_room_for_others(capped, port):
    with ExitStack() as stack:
        for _ in range(FILES + 100):
            stack.enter_context(connect(getattr(capped, port)))
        with connect(capped.http) as writer, connect(capped.metrics) as reader:
            writer.sendall(head(f"Content-Length: {len(EVENT)}") + EVENT)
            reader.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
            reader.settimeout(10)  # less than an idle connection is given
            assert [each.recv(12)[9:] for each in (writer, reader)] == [b"200", b"200"]
        if port == "grpc":  # which turns new connections away until these time out
            stack.close()
        assert export(capped, b"") is grpc.StatusCode.OK


@pytest.mark.parametrize(
    "parts",
    [
        [head("Transfer-Encoding: chunked") + b"my card number\r\n"],
        [head("Transfer-Encoding: chunked") + b"1\r\n \r\n", b"my card number\r\n"],
        [head(f"Authorization : {BEARER}")],
    ],
    ids=["first chunk", "later chunk", "header"],
)
def test_a_malformed_request_leaves_none_of_itself_in_the_log(sidecar, monkeypatch, caplog, parts):
    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 0.2)
    with caplog.at_level("DEBUG"), connect(sidecar.http) as connection:
        for part in parts:
            connection.sendall(part)
            time.sleep(0.05)
        assert connection.recv(12)[9:] in (b"400", b"503")
    assert not re.search("card|secret", caplog.text)
