"""The counts that decide whether a request is decoded are exact."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickwatch.collector.receivers.payloads import events_batch
from pickwatch.events.errors import TooLargeError
from pickwatch.monitor.transport.counting import MAX_RECORDS, MAX_VALUES, check_json
from pickwatch.monitor.transport.otlp import check_size
from support.traffic import Agent, chat, otlp
from support.wire import field


def test_protobuf_is_refused_from_one_record_past_the_limit():
    request = field(1, field(2, b"\x12\x00" * MAX_RECORDS))
    check_size("traces", request, json=False)
    with pytest.raises(TooLargeError, match="500,000 records"):
        check_size("traces", request + field(1, field(2, field(2, b""))), json=False)


def test_text_that_looks_like_empty_spans_is_not_counted():
    check_size("traces", otlp(Agent().trace(chat("search", prompt="\x12\x00" * 2 * MAX_VALUES))), json=False)


@pytest.mark.parametrize("text", ["a,b", 'a",b', "[,\\", '\\",{'])
def test_json_is_refused_from_one_record_past_the_limit_whatever_its_strings_hold(text):
    check_json(json.dumps([text] * MAX_RECORDS).encode(), record_depth=1)
    with pytest.raises(TooLargeError):
        check_json(json.dumps([text] * (MAX_RECORDS + 1)).encode(), record_depth=1)


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_every_ending_of_a_line_counts_once(end):
    assert events_batch(end * MAX_RECORDS, is_lines=True).size == 0
    with pytest.raises(TooLargeError):
        events_batch(end * MAX_RECORDS + b"{}", is_lines=True)


@given(st.binary(max_size=40))
def test_malformed_protobuf_is_left_to_the_decoder(tail):
    assert check_size("logs", field(15, bytes(2 * MAX_VALUES)) + tail, json=False) is None
