import gzip
import json
import math
import random
from collections import defaultdict

import pytest
from msgspec.structs import replace

from pickwatch import Decision, gate
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.monitor.storage import spool
from pickwatch.workbench.analysis.budget import library_budget
from pickwatch.workbench.analysis.report import report
from support.servers import pickwatch
from support.terminal import command


@pytest.fixture
def growth(log):
    return log(1010, range(10), tag="small", pool_size=10) + log(1090, range(90), tag="large", pool_size=40)


def test_a_query_counts_once_in_each_tag(growth):
    found = report(growth + growth[:50])
    assert (found.labelled, found.wrong, found.counted, found.eps) == (2150, 110, 2100, 100 / 2100)
    assert found.by_tag["large"].eps == found.by_pool_size[40].eps == 90 / 1090
    assert found.trend.odds_per_doubling.estimate == pytest.approx(3)
    assert (found.confusions[0].chosen, found.confusions[0].count) == ("other", 11)
    assert "50 labels are set aside" in found.notes[0]


def test_the_draw_survives_being_spilled_to_disk(monkeypatch):
    monkeypatch.setattr(spool, "BUFFER_BYTES", 100)
    rng, units = random.Random(0), defaultdict(list)
    decisions = [
        Decision(rng.choice("ab"), target="a", event_id=f"e{at}", conversation_id=str(rng.randrange(700)))
        for at in range(5000)
    ]
    for decision in decisions:
        units[decision.conversation_id].append(decision)
    drawn = [min(unit, key=lambda each: hash_rank(each.event_id)).gold_wrong for unit in units.values()]
    assert report(decisions).eps == gate(decisions, decisions).eps_before == sum(drawn) / len(drawn)


@pytest.mark.parametrize("spilled", [False, True])
def test_each_kind_of_evidence_has_its_own_draw_in_each_tag(monkeypatch, spilled):
    if spilled:
        monkeypatch.setattr(spool, "BUFFER_BYTES", 1)
    first, second, third = sorted(("e1", "e2", "e3"), key=hash_rank)
    unit = [
        Decision("a", event_id=first, forced_ok=False, forced=True),
        Decision("a", event_id=second, target="b", forced_ok=True, ts=math.nan),
        Decision("a", event_id=third, target="a"),
    ]
    found = report([replace(each, query_id="q", tag=tag) for tag in ("v1", "v2") for each in unit[::-1]])
    assert (found.labelled, found.counted, found.eps, found.a_forced.estimate) == (4, 2, 1, 0)
    assert "2 labels are set aside" in found.notes[0]


def test_forced_picks_and_feedback_stay_out_of_eps(log):
    forced = [Decision("a", forced=True, forced_ok=ok, routed_ok=False, target="b") for ok in (True, False)]
    feedback = log(5, range(5), ids=None, label_source="feedback", routed_ok=False)
    found = report([*log(10, [0], routed_ok=True), Decision("a", routed_ok=False), *forced, *feedback])
    assert (found.selections, found.eps, found.a_forced.estimate) == (16, 0.1, 0.5)
    assert found.a_routed.estimate == 10 / 11


def test_what_is_not_measured_is_null():
    found = report([Decision("a", 3)])
    assert (found.eps, found.eps_hi, found.a_routed, found.score_eps, found.trend) == (None,) * 5


def test_score_level_eps_counts_rivals_at_or_above_the_target():
    scores = {"a": 3, "b": 2, "c": 2, "d": 0}
    found = report([Decision("a", target=target, scores=scores) for target in ("a", "b", ("a", "b"), "z")])
    assert (found.score_eps, found.score_margin) == (2 / 8, 1 / 3)
    assert "1 decisions have `scores` that lack the target" in found.notes[-1]


def test_distances_are_not_read_as_scores():
    found = report([Decision("a", target="a", scores={"a": 0.1, "b": 0.9})])
    assert found.score_eps is None
    assert "distances" in found.notes[-1]


def test_selectors_are_not_pooled(log):
    with pytest.raises(BadInputError, match="mixes selectors"):
        report(log(3, selector="a") + log(3, selector="b"))


def test_an_untidy_gzipped_log_reads_as_the_clean_one(write, tmp_path):
    clean = write("clean", [{"chosen": "7", "target": name, "routed_ok": True} for name in "778"])
    lines = [json.dumps({"chosen": 7, "target": name, "routed_ok": 1}) for name in ("7", 7, 8)]
    (tmp_path / "untidy.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode("utf-8-sig")))
    found = json.loads(command("report", tmp_path / "untidy.gz", "--json").stdout)
    assert found["eps"] == 1 / 3
    assert found == json.loads(pickwatch("report", "-", "--json", stdin=clean.read_text()).stdout)


def test_a_broken_line_is_named_and_the_old_page_is_kept(rows, write, tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    done = command(
        "report", write("log", [*rows(2), {"chosen": "a", "pool_size": "many"}]), "--html", page, "--force"
    )
    assert (done.returncode, page.read_text()) == (1, "old")
    assert "log, line 3" in done.stderr
    assert "pool_size" in done.stderr


def test_names_stay_text_in_the_page_and_the_terminal(rows, write, tmp_path):
    name, page = "<script>\x1b[2J[red]", tmp_path / "page.html"
    log = rows(40, tag=name, chosen=name, selector=name) + rows(40, [1], selector=name, pool_size=30)
    done = command("report", write("<b>log", log), "--html", page)
    assert "\x1b" not in done.stdout
    assert repr(name) in done.stdout
    assert "&lt;script&gt;" in page.read_text()
    assert "<script" not in page.read_text()
    assert "<b>log" not in page.read_text()


@pytest.mark.parametrize(
    ("target", "size", "capped"), [(100 / 103 - 1e-9, 20, False), (0.5, 80, True), (0.9999, None, False)]
)
def test_the_library_budget_stays_within_one_doubling(growth, target, size, capped):
    budget = library_budget(growth, target)
    assert (budget.max_pool_size, budget.capped) == (size, capped)


def test_the_library_budget_allows_for_skills_that_fail(log):
    small = log(1010, range(10), tag="small", pool_size=10, failed=())
    budget = library_budget(
        small + log(1090, range(90), pool_size=40, failed=range(109)), 0.9 * 100 / 103 - 1e-9
    )
    assert budget.a_forced == pytest.approx(0.9)
    assert budget.safe_pool_size < budget.max_pool_size == 20
