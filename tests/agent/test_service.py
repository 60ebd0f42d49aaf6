"""The job API as a real process, its page in Chromium, and the Compose file."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from playwright.sync_api import expect, sync_playwright

from plan_agent.questions import DATA
from support.agent import TWO_STEPS, endpoint, plan_agent, postgres, serving
from support.servers import eventually, http

pytestmark = pytest.mark.peers
SCRIPT = DATA / "script.json"
REPLIES = json.loads(SCRIPT.read_bytes())
SECOND_STEP = "Take the square root of 36."


def submit(url, question):
    return http.request("POST", f"{url}/jobs", json={"question": question})


def finished(url, job_id):
    def check():
        job = http.request("GET", f"{url}/jobs/{job_id}").json()
        return job["status"] in ("done", "failed") and job

    return eventually(check)


@pytest.mark.parametrize("checkpointer", ["sqlite", "postgres"])
def test_jobs_go_on_from_their_checkpoints_after_a_kill(checkpointer):
    with ExitStack() as stack:
        model = stack.enter_context(endpoint(REPLIES, hold=SECOND_STEP))
        database = stack.enter_context(postgres()) if checkpointer == "postgres" else ""
        with serving(base_url=model.url, postgres=database) as (url, process):
            jobs = [submit(url, question).json()["id"] for question in (TWO_STEPS, "What is 12 times 7?")]
            eventually(lambda: SECOND_STEP in model.asked)
            process.kill()
        model.released.set()
        with serving(base_url=model.url, postgres=database) as (url, _):
            assert [finished(url, job)["outcome"]["answer"] for job in jobs] == ["6", "84"]

        assert model.asked[:4] == [TWO_STEPS, "Multiply 3 by 12.", SECOND_STEP, SECOND_STEP]
        assert Path("agent-state/checkpoints.sqlite").exists() == (not database)
        if database:
            connection = stack.enter_context(psycopg.connect(database))
            assert {each for (each,) in connection.execute("SELECT thread_id FROM checkpoints")} == set(jobs)


def test_a_full_queue_refuses_until_there_is_room():
    with endpoint(REPLIES, hold=TWO_STEPS) as model, serving(base_url=model.url, queue=2) as (url, _):
        answers = [submit(url, TWO_STEPS) for _ in range(3)]
        assert [each.status for each in answers] == [202, 202, 503]
        assert "one server at a time" in plan_agent("serve", "--port", 0).stderr
        model.released.set()
        finished(url, answers[0].json()["id"])
        assert submit(url, TWO_STEPS).status == 202


def test_bad_requests_and_a_failing_model_name_their_cause():
    with endpoint({"Hello": ["Hi there"]}) as model, serving(base_url=model.url) as (url, _):
        assert "`$.question`" in submit(url, 7).json()["error"]
        assert [submit(url, text).status for text in (" ", "x" * 2001, "x" * 70_000)] == [400, 400, 413]
        assert http.request("POST", f"{url}/jobs", body='{"question": "Hello"}').status == 415
        assert http.request("GET", f"{url}/jobs/unknown").status == 404
        assert http.request("GET", url, headers={"Host": "elsewhere.test"}).status == 403
        job = finished(url, submit(url, "Hello").json()["id"])
        assert job["status"] == "failed"
        assert "ignored AGENT_CONSTRAINT=grammar" in job["error"]


def test_the_page_shows_an_answer_and_keeps_markup_as_text():
    with serving(script=SCRIPT) as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        page = browser.new_page()
        page.goto(url)
        for question, answer in [(TWO_STEPS, "6"), ("<b>Hello</b>", "The agent abstained.")]:
            page.get_by_label("Question").fill(question)
            page.get_by_role("button").click()
            expect(page.get_by_role("status")).to_have_text(f"SIMULATED: {answer}", timeout=30_000)
        expect(page.get_by_role("listitem").first).to_contain_text("<b>Hello</b>")


def test_compose_is_valid_and_publishes_on_loopback():
    command = ["docker-compose", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=DATA.parents[1]))["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    build = services["agent"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()
