"""Deferrals and shortlists, on files and live."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from pickwatch import DecisionLog, Label, Monitor, SelectionSpanProcessor, Selector, gate, read_decisions
from pickwatch.events.parsing import decision_from
from pickwatch.workbench.analysis.gate import disagreements
from support.terminal import command
from support.traffic import Agent

NAMES = [f"skill-{at}" for at in range(8)]


def queries(seed, n=2000, lead=3.0):
    rng = Random(seed)
    for at in range(n):
        target = rng.choice(NAMES)
        yield f"q{at}", target, {name: rng.gauss(lead * (name == target), 1) for name in NAMES}


class Lines(list):
    def record(self, chosen, pool_size=None, **fields):
        self.append(decision_from({"chosen": chosen, "pool_size": pool_size, **fields}))


def routed(selector, tag, *, seed=1, change=lambda at: {}, **options):
    lines = Lines()
    for at, (query_id, target, scores) in enumerate(queries(seed, **options)):
        selector.select(scores, lines, **{"query_id": query_id, "target": target, "tag": tag} | change(at))
    return lines


def test_the_repair_that_tune_recommends_is_allowed_with_its_own_figures(tmp_path):
    DecisionLog(tmp_path / "old").extend(routed(Selector(), "v0", seed=0))
    tuned = json.loads(command("tune", tmp_path / "old", "--out", tmp_path / "s.json", "--json").stdout)
    selector = Selector(**json.loads((tmp_path / "s.json").read_text()))
    before, after = routed(Selector(), "v1"), routed(selector, "v2")
    accepted = [each.gold_wrong for each in after if not each.deferred]
    eps, coverage = sum(accepted) / len(accepted), len(accepted) / len(after)
    recall = sum(each.target in each.shortlist for each in after) / len(after)
    assert coverage == pytest.approx(tuned["coverage"], abs=0.05)
    assert coverage < 0.85
    for paired in (False, True):
        result = gate(before, after, paired=paired)
        assert result.decision == "ALLOW", result.reason
        assert (result.eps_after, result.coverage_after) == pytest.approx((eps, coverage))
    with Monitor(baseline="v1") as monitor:
        monitor.extend(before + after)
        (status,) = (each for each in monitor.status() if each.tag == "v2")
    assert (status.decision, status.coverage) == ("ALLOW", 1)
    assert (status.eps, status.pick_coverage, status.shortlist_recall) == pytest.approx(
        (eps, coverage, recall)
    )
    DecisionLog(tmp_path / "new").extend(after)
    report = json.loads(command("report", tmp_path / "new", "--json").stdout)
    assert (report["eps"], report["coverage"], report["shortlist_recall"]) == pytest.approx(
        (eps, coverage, recall)
    )
    assert json.loads(command("tune", tmp_path / "new", "--json").stdout)["n_held_out"] == 1000
    assert len(list(read_decisions(tmp_path / "new"))) == 2000


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("selector", "change", "lead", "verdicts"),
    [
        (Selector(min_margin=None), lambda at: {}, 3.0, ["BLOCK"]),
        (Selector(min_margin=3), lambda at: {}, 1.0, ["BLOCK"]),
        (Selector(), lambda at: {"deferred": at % 5 < 2}, 4.0, ["BLOCK"]),
        (Selector(), lambda at: {"deferred": at % 5 < 2}, 1.5, ["NEED MORE DATA"]),
        (Selector(), lambda at: {"chosen": None, "shortlist": NAMES}, 3.0, ["NEED MORE DATA"]),
    ],
    ids=["everything", "nearly everything", "at random", "at random with a high ε", "a shortlist of all"],
)
def test_passing_the_choice_on_is_no_way_to_pass(selector, change, lead, verdicts, paired):
    before = routed(Selector(), "v1", n=1000, lead=lead)
    result = gate(before, routed(selector, "v2", change=change, n=1000, lead=lead), paired=paired)
    assert result.decision in verdicts, result.reason


def test_a_shortlist_alone_is_wrong_only_if_it_lacks_the_target():
    def listed(tag, lead):
        return routed(Selector(shortlist_size=3), tag, change=lambda at: {"chosen": None}, n=1000, lead=lead)

    result = gate(listed("v1", 3.0), listed("v2", 1.5))
    assert result.decision == "BLOCK"
    assert result.eps_after == pytest.approx(1 - result.shortlist_recall_after)
    assert gate(listed("v1", 1.5), listed("v2", 3.0)).decision == "ALLOW"


def test_a_span_can_state_a_deferral_or_a_shortlist():
    with Monitor() as monitor:
        agent = Agent("v1", processor := SelectionSpanProcessor(monitor))
        agent.trace({"pickwatch.chosen": "a", "pickwatch.deferred": True, "pickwatch.target": "b"})
        agent.trace({"pickwatch.deferred": True})
        agent.trace({"pickwatch.shortlist": ["a", "b"], "pickwatch.target": "b"})
        agent.trace({"pickwatch.chosen": "a", "pickwatch.shortlist": ["a", "c"], "pickwatch.target": "b"})
        processor.shutdown()
        status = monitor.verdict("v1")
    assert (status.deferred, status.pick_coverage, status.shortlist_recall, status.eps) == (2, 0.5, 0.5, 0.5)


def test_worse_shortlists_for_the_deferred_picks_block():
    selector = Selector(min_margin=1, shortlist_size=3)
    after = routed(selector, "v2", change=lambda at: {"shortlist": NAMES[:3]}, n=1000)
    result = gate(routed(selector, "v1", n=1000), after, paired=True)
    assert (result.decision, "Shortlists of 3" in result.reason) == ("BLOCK", True)


def test_with_no_labels_a_deferral_is_a_disagreement_that_answers_settle():
    truth = {query_id: target for query_id, target, _ in queries(1)}
    before, after = (
        routed(Selector(min_margin=m), "v", change=lambda at: {"target": None}) for m in (0, 0.7)
    )
    asked = disagreements(before, after)
    assert [each.after for each in asked] == [("(deferred)",)] * sum(each.deferred for each in after)
    assert gate(before, after, paired=True).decision == "NEED MORE DATA"
    for slip in ("unsure", "(deferred)"):
        slips = [Label(query_id=each.query_id, target=slip) for each in asked]
        assert gate(before, after, paired=True, labels=slips).decision == "NEED MORE DATA"
    answers = [Label(query_id=each.query_id, target=truth[each.query_id]) for each in asked[:150]]
    assert gate(before, after, paired=True, labels=answers).decision == "ALLOW"


@pytest.mark.parametrize("has_scores", [True, False])
def test_deferring_at_random_does_not_pass_on_answers_to_disagreements(has_scores):
    def log(n):
        lines = routed(Selector(), "v", n=600, lead=1.5, change=lambda at: {"deferred": at % 10 < n})
        return [replace(each, target=None, scores=each.scores if has_scores else None) for each in lines]

    before, after = log(0), log(3)
    asked = {each.query_id for each in disagreements(before, after)}
    answers = [Label(query_id=name, target=target) for name, target, _ in queries(1, 600) if name in asked]
    result = gate(before, after, paired=True, labels=answers)
    assert (result.withheld, "the hard ones" in result.reason) == (("coverage",), True)
    assert gate(before, after, paired=True, labels=answers, trust="coverage").decision == "ALLOW"
