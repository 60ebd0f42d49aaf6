"""A tool run that is known from a log record, and has to be given a trace and a span."""

from hashlib import blake2b

from pickwatch.collector.dialects.common.messages import Call
from pickwatch.collector.otlp.view import View, is_span_id, is_trace_id
from pickwatch.events.parsing import hex_id


class LoggedRun:
    def __init__(self, call: Call, conversation: str, turn: str, seconds: float = 0.0) -> None:
        self.call = call
        self.conversation = conversation
        self.turn = turn  # what stands for the trace
        self.seconds = seconds  # from its start to the record
        self.forced = False
        self.leaves_its_trace = False  # the spans around it are moved to the trace of the turn as well

    def place(self, record: View, time: int) -> tuple[bytes, bytes, bytes]:
        """Its trace, span and parent. Where the agent also writes spans, it goes beneath the current one."""
        # Records of one millisecond differ in at least one of these.
        marks = [
            record.value(key) for key in ("event.name", "event.sequence", "duration_ms", "content_length")
        ]
        span_id = _digest(f"{time} {self.call.id} {self.call.name} {self.call.skill} {marks}", 8)
        trace_id, parent = record.record.trace_id, record.record.span_id
        if not (is_trace_id(trace_id) and is_span_id(parent)):
            return trace_id_for(self.turn or span_id.hex()), span_id, b""
        return trace_id_for(self.turn) if self.leaves_its_trace else trace_id, span_id, parent


def trace_id_for(name: str) -> bytes:
    """A UUID is the trace id as it stands, so that a label can name it."""
    digits = hex_id(name)
    if len(digits) == 32 and not digits.strip("0123456789abcdef"):
        return bytes.fromhex(digits)
    return _digest(name, 16)


def _digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=size).digest()


def seconds_in(milliseconds: object) -> float:
    text = str(milliseconds).partition(".")[0]
    return int(text) / 1e3 if text.isdecimal() and len(text) < 10 else 0.0
