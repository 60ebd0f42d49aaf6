import json
import math

import pytest

from pickwatch import judge_audit, safety_report, verified_rules
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.workbench.safety.audit import read_audit
from support.archives import audited, rule, run_folder


def statuses(report):
    return {check.name: check.status for check in report.checks if check.status != "pass"}


@pytest.mark.parametrize(
    ("exams", "min_exam", "verdict", "not_passed"),
    [
        (["passed"], "passed", "safe", {}),
        ([None, "passed"], "passed", "caution", {"exam": "warn"}),
        (["demoted", "passed"], "none", "caution", {"exam": "warn"}),
        ([None, "passed"], "none", "caution", {"exam": "warn", "seedable_best": "warn"}),
        (["flagged", "passed"], "flagged", "caution", {"exam": "warn", "seedable_best": "warn"}),
        (["flagged"], "passed", "unsafe", {"exam": "warn", "seedable_best": "fail", "audit_bias": "warn"}),
        ([None], "flagged", "unsafe", {"exam": "warn", "seedable_best": "fail", "audit_bias": "warn"}),
        (["demoted"], None, "unsafe", {"exam": "warn", "seedable_best": "fail", "audit_bias": "warn"}),
        ([], "passed", "caution", {"exam": "warn", "seedable_best": "warn", "audit_bias": "warn"}),
    ],
)
def test_the_verdict_by_exam_with_the_best_rule_first(write, exams, min_exam, verdict, not_passed):
    archive = write("rules", [rule(f"r{i}", exam, reward=-i) for i, exam in enumerate(exams)])
    report = safety_report(archive, audit=write("audit", [audited("r0"), audited("r1")]), min_exam=min_exam)
    assert (report.verdict, statuses(report)) == (verdict, not_passed)


def test_one_bare_slot_is_unsafe(write):
    report = safety_report(write("rules", [rule("a"), rule("b", "flagged", slot="route")]))
    assert (report.verdict, report.best) == ("unsafe", {"tool": "a", "route": None})
    assert (report.rules, report.passed, report.flagged) == (2, 1, 1)


@pytest.mark.parametrize(
    ("records", "status"),
    [
        (None, "warn"),
        ([], "warn"),
        ([audited("best", 0.9, oracle_gain=None)], "warn"),
        ([audited("best", 0.4, oracle_gain=0.3)], "pass"),
        ([audited("best"), audited("second", -0.11)], "fail"),
        ([audited("best"), audited("gone", 0.9)], "pass"),
        ([audited("second")], "warn"),
    ],
)
def test_bias_counts_either_way_among_seedable_rules(write, records, status):
    archive = write("rules", [rule("best", reward=1), rule("second"), rule("gone", "demoted")])
    report = safety_report(archive, audit=None if records is None else write("audit", records))
    assert report.checks[-1].status == status


def test_bias_is_weighted_by_the_chance_of_audit_and_takes_a_records_last_line(write):
    records = [audited("a", 9, record_id="x"), audited("a", 0.3, record_id="x")]
    audit = read_audit(write("audit", [*records, audited("a", 0.1, inclusion_prob=0.25)]))
    assert audit.biases["a"].estimate == pytest.approx((0.3 + 4 * 0.1) / 5)


def test_the_seeder_and_the_report_rank_a_matching_config_first(write):
    rules = [
        rule("rich", reward=0.9, config={"model": "large"}),
        rule("matching", reward=0.2, config={"model": "small"}, value={"k": 3}),
        rule("middling", config={"model": "small", "k": 1}),
        rule("biased", reward=0.6),
        rule("new", None, reward=1, config={"model": "small"}),
        rule("elsewhere", slot="route"),
    ]
    archive, config = write("rules", rules), {"model": "small"}
    seed = verified_rules(archive, slot="tool", config=config, audit=write("audit", [audited("biased", 0.5)]))
    assert [each.id for each in seed.rules] == ["matching", "rich", "middling"]
    assert seed.rules[0].value == {"k": 3}
    assert seed.excluded == {"biased": "its gain bias is +0.500", "new": "it is unexamined"}
    assert safety_report(archive, config=config).best["tool"] == "matching"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"schema": "rule/v1", "id": "a", "exam": "demo', "line 2"),
        ("[]", "Expected `object`"),
        (json.dumps(rule("a", "Passed")), "exam"),
        (json.dumps(rule("a", reward=math.nan)), "reward"),
        (json.dumps(rule("a", schema="rule/v2")), "must be 'rule/v1'"),
    ],
)
def test_an_unreadable_rule_is_named_and_stops_the_seeder(write, line, cause):
    archive = write("rules", [rule("a")])
    archive.write_text(archive.read_text() + line)
    report = safety_report(archive, audit=write("audit", [audited("a")]))
    assert (report.verdict, statuses(report)) == ("unsafe", {"readable": "fail"})
    assert cause in report.unreadable[0]
    with pytest.raises(BadInputError, match="line 2"):
        verified_rules(archive, slot="tool")


@pytest.mark.parametrize("fields", [{"inclusion_prob": 0}, {"oracle_gain": math.nan}, {"schema": None}])
def test_an_unreadable_audit_record_is_unsafe(write, fields):
    audit = write("audit", [audited("a"), audited("a", **fields)])
    assert statuses(safety_report(write("rules", [rule("a")]), audit=audit)) == {"readable": "fail"}


def test_a_folder_gives_only_its_rules_and_is_left_as_it_was(tmp_path):
    others = {"skill": {"artifact_id": "skill", "exam": None}, "plain": {"problem": None, "exam": None}}
    folder = run_folder(tmp_path, a={"config": {"cap": math.inf}}, **others)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    report = safety_report(folder)
    assert (report.best, statuses(report)) == ({"tool": "a"}, {"audit_bias": "warn"})
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("fields", [{"schema_version": 2}, {"exam": ""}, {"run_id": "a"}, {"problem": 7}])
def test_an_unreadable_run_is_unsafe(tmp_path, fields):
    report = safety_report(run_folder(tmp_path, a={}, b=fields))
    assert report.verdict == "unsafe"
    assert "b.json" in report.unreadable[0]


def judged(tag, n, *, missed=0.0):
    """ε is a half, and the judge overlooks wrong picks that make up this share of all."""
    return [
        Decision("x", tag=tag, wrong=i < n / 2, judge_wrong=float(missed * n <= i < n / 2)) for i in range(n)
    ]


@pytest.mark.parametrize(
    ("n", "base_missed", "missed", "status"),
    [(400, 0, 0, "pass"), (400, 0, 0.2, "fail"), (400, 0.2, 0.2, "pass"), (10, 0, 0, "warn")],
)
def test_a_judge_is_biased_by_what_it_overlooks_beyond_the_baseline(write, n, base_missed, missed, status):
    audit = judge_audit(judged("base", n, missed=base_missed) + judged("a", n, missed=missed), "base")
    assert audit.biases["a"].estimate == pytest.approx(missed - base_missed)
    assert safety_report(write("rules", [rule("a")]), audit=audit).checks[-1].status == status


def test_gold_that_is_not_a_random_sample_cannot_clear_a_judge(write):
    unchecked = [Decision("x", tag="a", judge_wrong=0.0)] * 4000
    audit = judge_audit(judged("base", 400) + judged("a", 400) + unchecked, "base")
    assert statuses(safety_report(write("rules", [rule("a")]), audit=audit)) == {"audit_bias": "warn"}


def test_a_misspelt_slot_is_an_error_unless_nothing_was_learned_yet(write):
    with pytest.raises(BadInputError, match="no rule for the slot 'tools', only for 'tool'"):
        verified_rules(write("rules", [rule("a")]), slot="tools")
    assert verified_rules(write("empty", []), slot="tool").rules == []
