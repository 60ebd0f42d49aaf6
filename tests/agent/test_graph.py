"""The planner, the executor and the replanner, on a scripted model."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from pickwatch import Case, ConfidenceModel, run_probes
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.replay.cases import read_cases
from plan_agent.graph import Agent
from plan_agent.library import LIBRARIES
from plan_agent.models import Scripted
from plan_agent.questions import DATA
from plan_agent.settings import Settings

pytestmark = pytest.mark.peers
SCATTERED = ["add", "multiply", "weekday", "square_root", "count_words"]
QUESTION = "Combine 3 and 4."


def run(question, replies, **settings):
    return Agent(Scripted(replies), Settings(**settings)).run(question)


def statuses(outcome):
    return [each["status"] for each in outcome.attempts]


def test_the_medoid_runs_and_not_the_first_sample():
    outcome = run(QUESTION, {QUESTION: ["add", "multiply", "multiply", "multiply", "multiply"]})
    assert (outcome.answer, outcome.attempts[0]["tool"], outcome.stamp) == ("12", "multiply", "SIMULATED")


def test_it_declines_when_only_three_samples_in_five_agree():
    assert run(QUESTION, {QUESTION: ["add", "multiply", "multiply", "multiply", "weekday"]}).answer is None


def test_a_result_feeds_the_next_step():
    question = 'Reverse "ab cd" and count its words.'
    replies = {
        question: ['Reverse "ab cd".\nCount the words in the result.'],
        'Reverse "ab cd".': ["reverse_text"],
        'Count the words in "dc ba".': ["count_words"],
    }
    assert [each["output"] for each in run(question, replies).attempts] == ["dc ba", "2"]


@pytest.mark.parametrize("plan", ["Add 3 and 5.\nDouble it.", "Take 3.\nTake 4.\nAdd.\nStop."])
def test_a_plan_that_changes_a_number_or_is_too_long_is_dropped(plan):
    assert {each["step"] for each in run(QUESTION, {QUESTION: [plan]}).attempts} == {QUESTION}


@pytest.mark.parametrize(("picks", "setback"), [(SCATTERED, "conflict"), (["weekday"], "tool_failed")])
def test_a_setback_is_replanned(picks, setback):
    replies = {QUESTION: picks, f"Reword: {QUESTION}": ["What is 3 plus 4?"], "What is 3 plus 4?": ["add"]}
    outcome = run(QUESTION, replies)
    assert (outcome.answer, statuses(outcome)) == ("7", [setback, "done"])


def test_a_rewording_that_changes_a_number_is_not_answered():
    replies = {
        QUESTION: SCATTERED,
        f"Reword: {QUESTION}": ["What is 8 plus 1?"],
        "What is 8 plus 1?": ["add"],
    }
    assert run(QUESTION, replies).answer is None


@pytest.mark.parametrize("replans", [0, 20])
def test_it_abstains_once_the_replans_are_spent(replans):
    outcome = run(QUESTION, {QUESTION: SCATTERED}, max_replans=replans, max_steps=1)
    assert (outcome.answer, statuses(outcome)) == (None, ["conflict"] * (replans + 1))


def test_refusals_are_no_answer_even_with_the_gate_open():
    assert run("Who?", {}, library="none", defer_below=0).answer is None


def test_a_fitted_model_replaces_the_prior(tmp_path):
    model = ConfidenceModel()
    for _ in range(50):
        model.observe({"agreement": 1, "answerability": 1, "dispersion": 0}, False)
    model.save(tmp_path / "confidence.json")
    assert run(QUESTION, {QUESTION: ["add"]}).answer == "7"
    assert run(QUESTION, {QUESTION: ["add"]}, confidence="confidence.json").answer is None


@pytest.mark.parametrize(
    ("reply", "answered"), [("Paris", True), ("Maybe Paris, however it could be Lyon", False), ("", False)]
)
def test_keyword_evidence_reads_one_reply(reply, answered):
    outcome = run("Where?", {"Where?": [reply, "Rome", "Oslo", "Lima"]}, library="none", evidence="keywords")
    assert outcome.answer == (reply if answered else None)


def test_threads_are_kept_apart():
    replies = {QUESTION: ["add"], "Combine 5 and 6.": ["multiply"]}
    agent = Agent(Scripted(replies), Settings(), InMemorySaver())
    first = agent.run(QUESTION, "one")
    assert agent.run("Combine 5 and 6.", "two").answer == "30"
    replies.clear()
    assert agent.run(QUESTION, "one") == first
    with pytest.raises(BadInputError, match="belongs to another question"):
        agent.run(QUESTION, "two")


def test_a_probe_forces_the_tool_and_grades_what_it_gives():
    agent = Agent(Scripted({QUESTION: ["multiply"]}), Settings(library="v3"))
    cases = [Case("right", QUESTION, "add", "7"), Case("off the shortlist", QUESTION, "square", "7")]
    results = run_probes(cases, lambda question: agent.run(question).answer)
    assert [(each.status, each.forced_ok) for each in results] == [("ok", True), ("ok", False)]


def test_each_labelled_target_gives_the_expected_answer_and_is_shortlisted():
    library = LIBRARIES["v3"]
    for case in read_cases(DATA / "queries.jsonl").values():
        assert library.tools[case.target].run(case.input) == case.expected
        assert case.target in library.shortlist(library.tools, case.input)
        assert case.input not in [tool.example for tool in library.tools.values()]


def test_the_lookalikes_work_too():
    lookalikes = [tool for name, tool in LIBRARIES["v2"].tools.items() if name not in LIBRARIES["v1"].tools]
    results = ["55", "49", "2", "3.728227153", "21.11111111", "7", "go we up", "19"]
    assert [tool.run(tool.example) for tool in lookalikes] == results


def test_only_the_third_version_shortlists():
    def candidates(version):
        return LIBRARIES[version].shortlist(LIBRARIES[version].tools, "When is 2020-01-02?")

    assert (len(candidates("v2")), candidates("v3")) == (16, ["weekday", "week_number"])
