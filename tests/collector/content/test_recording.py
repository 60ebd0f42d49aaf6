import json
import stat
from collections import Counter
from contextlib import closing

import pytest
from captures import invented, recorded
from captures.invented import chat, span

from pickwatch import SelectionSpanProcessor
from pickwatch.collector.content.folder import Recording
from pickwatch.collector.content.recorder import Recorder
from pickwatch.collector.content.sources import read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import log_batches, span_batches
from pickwatch.collector.pull.source import Period
from pickwatch.events.errors import BadInputError
from support.servers import eventually

HOUR = 3600
CAPTURES = [
    *(
        "oi-openai-history-none-called",
        "oi-anthropic-history",
        "oi-langchain-agent-parallel",
        "oi-agents-handoff",
    ),
    *("otel-openai-event-only", "otel-openaiv2-legacy-content", "pydantic-ai-skills", "vercel-ai7-history"),
    *("mlflow-openai", "langsmith-langchain", "oi-openai-value-length-limit", "oi-llamaindex-retriever"),
]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "calls"


def drawn(*sources):
    return read_traffic(map(str, sources), Period(), Conventions()).draw().calls


def send(recorder, *spans):
    recorder.add(span_batches(invented.request(*spans).SerializeToString(), False, pytest.fail))


def text_in(folder):
    return "".join(each.read_text() for each in folder.iterdir())


def turn(conversation, number):
    """The conversation's id is on the root span alone, which ends last."""
    trace_id = (10 * conversation + number + 1).to_bytes(16)
    root = invented.agent() | {"gen_ai.conversation.id": f"c{conversation}"}
    return span(2, chat("tool_0"), parent=1, trace_id=trace_id), span(1, root, trace_id=trace_id)


@pytest.mark.parametrize("name", CAPTURES)
def test_a_recording_gives_the_same_calls_as_the_spans(name, folder):
    with closing(Recorder(Recording(folder), Conventions())) as recorder:
        for each in recorded.one_span_each(recorded.traces(name)):
            recorder.add(span_batches(each.SerializeToString(), False, pytest.fail))
        recorder.add(log_batches(recorded.logs(name).SerializeToString(), False, pytest.fail), is_logs=True)
    assert drawn(folder) == drawn(*recorded.files(name))


def test_a_sidecar_records_privately_and_convert_reads_it(start_sidecar, folder, convert):
    sidecar = start_sidecar(serving={"record": folder})
    body = recorded.traces("oi-openai-single").SerializeToString()
    assert sidecar.post("/v1/traces", body, "application/x-protobuf").status == 200
    [path] = eventually(lambda: list(folder.iterdir()))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, path)] == [0o700, 0o600]
    assert [each["chosen"] for each in convert(path)[1]] == ["get_order_status"]


def test_the_span_processor_records(folder, sidecar):
    processor = SelectionSpanProcessor(sidecar.monitor, record=folder)
    for each in recorded.as_sdk_spans(recorded.traces(name := "oi-anthropic-history")):
        processor.on_end(each)
    processor.shutdown()
    assert drawn(folder) == drawn(*recorded.files(name))


def test_only_the_call_is_kept(folder):
    settings = json.dumps({"temperature": 0, "api_key": "SECRET", "extra_headers": {"x": "SECRET"}})
    call = chat(
        "tool_0", **{"llm.invocation_parameters": settings, "user.id": "SECRET", "gen_ai.api_key": "SECRET"}
    )
    with closing(Recorder(Recording(folder), Conventions())) as recorder:
        send(
            recorder,
            span(2, call, parent=1),
            span(3, invented.run("tool_0") | {"gen_ai.tool.call.result": "SECRET"}, parent=1),
            span(4, invented.retrieval({"id": "doc", "content": "SECRET"}), parent=1),
            span(1, {"http.url": "SECRET"}, name="GET /SECRET"),
        )
    assert "Well?" in text_in(folder)
    assert "SECRET" not in text_in(folder)


def test_a_full_folder_keeps_whole_conversations_from_the_whole_period(folder):
    with closing(Recorder(Recording(folder, megabytes=0.1), Conventions())) as recorder:
        for conversation in range(150):
            for number in range(2):
                send(recorder, *turn(conversation, number))
            assert sum(each.stat().st_size for each in folder.iterdir()) <= 100_000
    spans = [
        json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        for line in text_in(folder).splitlines()
    ]
    kept = Counter(int(each["traceId"], 16) // 10 for each in spans)
    assert set(kept.values()) == {4}
    assert min(kept) < 50 < 100 < max(kept)


def test_old_calls_go_with_no_traffic_and_other_files_stay(folder):
    now = [1_800_000_000.0]
    with closing(Recorder(Recording(folder, seconds=2 * HOUR), Conventions(), lambda: now[0])) as recorder:
        (folder / "notes.txt").write_text("mine")
        send(recorder, *turn(1, 0))
        assert "Well?" in text_in(folder)
        now[0] += 2 * HOUR
        recorder.tick()
    assert text_in(folder) == "mine"


def test_a_folder_that_cannot_be_written_costs_only_the_recording(folder, caplog):
    with closing(Recorder(Recording(folder), Conventions())) as recorder:
        folder.rmdir()
        folder.write_text("")
        send(recorder, *turn(1, 0))
    assert "model calls were not recorded" in caplog.text


def test_a_line_that_a_crash_cut_short_is_a_call_that_cannot_be_rebuilt(folder):
    with closing(Recorder(Recording(folder), Conventions())) as recorder:
        send(recorder, *turn(1, 0))
    [path] = folder.iterdir()
    path.write_bytes(path.read_bytes() + path.read_bytes()[:99])
    assert sorted(each.request is None for each in drawn(folder)) == [False, True]


@pytest.mark.parametrize("limits", [{"megabytes": 0}, {"megabytes": float("nan")}, {"seconds": 60}])
def test_limits_that_could_not_be_kept_are_refused(limits):
    with pytest.raises(BadInputError, match="a recording needs"):
        Recording("calls", **limits)
