import subprocess
import time

import pytest

from pickwatch import Conventions
from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.pull.following import Follower
from pickwatch.collector.pull.labelling import Sheet
from pickwatch.collector.pull.langfuse import Langfuse
from pickwatch.collector.pull.pulling import Puller
from pickwatch.collector.pull.source import Period, rfc3339
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.sheets.answers import drawn_rows
from pickwatch.events.sheets.worksheet import as_csv
from support.langfuse import serving
from support.rig import DAY, HOUR, MINUTE
from support.servers import PICKWATCH, eventually, free_port
from support.traffic import Agent, chat, otlp, span_id, tool_run, trace_id

AUDITED = Conventions(evaluations={"audit": "gold"})


@pytest.fixture
def langfuse(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def follow(langfuse, sidecar, tmp_path):
    def start(since, address=sidecar.http):
        return Follower(Puller(Langfuse(), AUDITED), Client(address, retries=0), tmp_path / "cursor", since)

    return start


def step(age=0):
    return Agent(clock=lambda: time.time() - age).trace(chat("search"), tool_run("search"))


def counts(sidecar):
    return [(each.selections, each.labelled, each.wrong) for each in sidecar.monitor.snapshot().series]


def test_a_trace_that_straddles_polls_is_one_decision(langfuse, sidecar, follow):
    follower, (model, tool, agent) = follow(time.time() - HOUR), step(age=10 * MINUTE)
    for span, anchor in ((tool, tool), (model, model), (agent, model)):
        langfuse.ingest(otlp([span]))
        follower.poll_spans(time.time())
        drawn = sidecar.monitor.sample("v1", 9) or sidecar.monitor.sample("v1", 9, unanswered=True)
        assert [each.span_id for each in drawn] == [span_id(anchor)]
    assert counts(sidecar) == [(1, 0, 0)]
    assert eventually(lambda: sidecar.sample("pickwatch_spans_total", outcome="accepted") == 3)
    assert sidecar.sample("pickwatch_spans_total", outcome="repeated") == 0


def test_a_new_follower_resumes_with_the_overlap(langfuse, sidecar, follow):
    now = int(time.time())
    langfuse.ingest(otlp(step(age=3 * DAY) + step(age=DAY) + step(age=2 * HOUR + MINUTE)))
    follow(now - 2 * DAY).poll_spans(now - 2 * HOUR)
    assert counts(sidecar) == [(2, 0, 0)]
    langfuse.ingest(otlp(step(age=2 * HOUR + 5 * MINUTE) + step(age=HOUR)))
    langfuse.requests.clear()
    follow(now).poll_spans(now)
    assert counts(sidecar) == [(4, 0, 0)]
    assert langfuse.requests[0][1]["fromStartTime"] == rfc3339(now - 2 * HOUR - 15 * MINUTE)


def test_the_cursor_waits_for_the_sidecar(langfuse, start_sidecar, follow):
    address = f"127.0.0.1:{free_port()}"
    langfuse.ingest(otlp(step(age=HOUR)))
    follower = follow(time.time() - DAY, address)
    with pytest.raises(PickwatchError, match="no answer from a sidecar"):
        follower.poll_spans(time.time())
    sidecar = start_sidecar(serving={"http": address})
    follow(time.time(), address).poll_spans(time.time())
    assert counts(sidecar) == [(1, 0, 0)]


def test_a_cursor_serves_only_its_own_route(follow):
    follower = follow(time.time() - 1)
    follower.poll_spans(time.time())
    with pytest.raises(BadInputError, match="is the cursor of"):
        follow(0, "127.0.0.1:1")
    follower.path.write_text("notes")
    with pytest.raises(BadInputError, match="is not a cursor"):
        follow(0)


def test_new_and_edited_scores_on_an_old_span_are_taken(langfuse, sidecar, follow):
    spans, follower = step(age=3 * DAY), follow(time.time())
    sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
    score = langfuse.score("audit", False, trace_id(spans[0]), span_id(spans[0]))
    for value, wrong in ((False, 1), (True, 0), (False, 1)):
        score |= {"value": value, "updatedAt": rfc3339(time.time())}
        follower.poll_labels(time.time() - 7 * DAY)
        assert counts(sidecar) == [(1, 1, wrong)]


@pytest.mark.parametrize(("is_deleted", "labelled"), [(True, 0), (False, 1)])
def test_a_deleted_score_is_withdrawn_and_one_that_ages_out_is_not(
    langfuse, sidecar, follow, is_deleted, labelled
):
    spans, follower = step(age=3 * DAY), follow(time.time())
    sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
    langfuse.ingest(otlp(spans))
    langfuse.score("audit", False, trace_id(spans[0]), span_id(spans[0]))
    follower.poll_labels(time.time() - DAY)
    del langfuse.scores[:is_deleted]
    follower.poll_labels(time.time() + (-DAY if is_deleted else DAY))
    assert counts(sidecar) == [(1, labelled, labelled)]


@pytest.fixture
def audited(langfuse, sidecar):
    """Three decisions that a pull has labelled as wrong, of which the first is two days old."""
    for age in (2 * DAY, 0, 0):
        langfuse.ingest(otlp(spans := step(age)))
        langfuse.score("audit", False, trace_id(spans[0]), span_id(spans[0]) if age else None)
    return lambda since=None, **source: pull(langfuse, sidecar, since, **source)


def pull(langfuse, sidecar, since=None, **source):
    """How many labels the sidecar has after it."""
    puller = Puller(Langfuse(api=langfuse.api, **source), AUDITED)
    puller.feed(Period(since), Client(sidecar.http))
    return counts(sidecar)[0][1]


@pytest.mark.parametrize("api", ["v1", "v2"])
def test_a_later_pull_withdraws_what_was_deleted_in_its_period(langfuse, audited, api):
    langfuse.api = api
    assert audited() == 3
    del langfuse.scores[:2]
    assert [audited(time.time() - DAY), audited(), audited()] == [2, 1, 1]


def test_a_restarted_follower_withdraws_what_was_deleted_meanwhile(langfuse, sidecar, follow, audited):
    audited()
    langfuse.scores.pop()
    follow(time.time()).poll_labels(time.time() - 7 * DAY)
    assert counts(sidecar) == [(3, 2, 2)]


def test_a_score_that_is_edited_into_no_label_is_withdrawn_until_it_is_one_again(langfuse, audited):
    audited()
    for value, labelled in ((0.5, 2), (0, 3)):
        langfuse.scores[0] |= {"value": value, "updatedAt": rfc3339(time.time())}
        assert audited() == labelled


def test_another_address_of_the_same_project_withdraws_too(langfuse, audited):
    audited()
    langfuse.scores.pop()
    assert audited(host=langfuse.url.replace("127.0.0.1", "localhost")) == 2


def test_another_project_with_the_same_traces_withdraws_nothing(langfuse, audited, monkeypatch):
    audited()
    with serving(monkeypatch) as other:
        other.observations = langfuse.observations
        assert audited() == 3


def test_a_score_that_a_page_skipped_or_failed_to_give_stays(langfuse, sidecar, audited):
    audited()
    answer = langfuse.answer
    langfuse.answer = lambda path, query: (
        (200, {"data": []}) if "scores" in path and "id" not in query else answer(path, query)
    )
    assert audited() == 3
    langfuse.answer = lambda path, query: (400, {}) if "scores" in path else answer(path, query)
    with pytest.raises(PickwatchError, match="400"):
        audited()
    assert counts(sidecar) == [(3, 3, 3)]


def test_labels_outlive_the_backends_retention(langfuse, sidecar, follow, audited):
    audited()
    langfuse.observations, langfuse.scores = [], []
    follow(time.time()).poll_labels(time.time() - 7 * DAY)
    assert counts(sidecar) == [(3, 3, 3)]


def test_the_command_outlives_an_outage_and_stops_cleanly(langfuse, sidecar, tmp_path):
    langfuse.failures = [(429, {"Retry-After": "never"})]
    command = [*PICKWATCH, "pull", "langfuse", "--follow", "--server", sidecar.http, "--interval", "50ms"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            for total in (1, 2):
                langfuse.ingest(otlp(step()))
                eventually(lambda total=total: counts(sidecar) == [(total, 0, 0)])
        finally:
            process.terminate()
        assert "will try again" in process.stderr.read()
    assert process.returncode == 0
    assert len(list(tmp_path.iterdir())) == 1


@pytest.fixture
def drawn(langfuse, sidecar, tmp_path):
    """Four rows of a sheet, and a fifth decision that is not on it."""
    body = otlp([span for _ in range(5) for span in step()])
    langfuse.ingest(body)
    sidecar.post("/v1/traces", body, "application/x-protobuf")
    *decisions, other = sidecar.monitor.sample("v1", 5)
    (tmp_path / "sheet.csv").write_bytes(as_csv(decisions, None))
    return drawn_rows(tmp_path / "sheet.csv"), other


def feed(sidecar, sheet):
    puller = Puller(Langfuse(), Conventions(), sheet)
    puller.feed(Period(), Client(sidecar.http), labels_only=True)
    return puller.progress


def test_only_a_persons_answer_on_a_drawn_decision_is_gold(langfuse, sidecar, drawn):
    rows, other = drawn
    langfuse.score("correct", True, rows[0].trace_id, rows[0].span_id)
    langfuse.score("target", "refund", rows[1].trace_id)
    langfuse.score("correct", False, rows[2].trace_id, source="EVAL")
    langfuse.score("polite", False, rows[2].trace_id)
    langfuse.score("correct", False, other.trace_id, other.span_id)
    assert feed(sidecar, Sheet(rows)).labels == {"gold": 2, "feedback": 3}
    assert counts(sidecar) == [(5, 2, 1)]


def test_answers_after_a_skipped_row_are_held(langfuse, sidecar, drawn):
    rows, _ = drawn
    for row in (rows[0], rows[2]):
        langfuse.score("pick", "yes", row.trace_id)
    langfuse.score("pick", "unsure", rows[1].trace_id)
    unusable, gap = feed(sidecar, Sheet(rows, "pick")).problems
    assert rows[1].trace_id in unusable
    assert "`row` 2" in gap
    assert counts(sidecar) == [(5, 1, 0)]
    feed(sidecar, Sheet(rows, "pick", allow_gaps=True))
    assert counts(sidecar) == [(5, 2, 0)]
