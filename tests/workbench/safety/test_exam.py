import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pickwatch import examine, safety_report
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from support.archives import rule, run_folder

GOOD, BAD = 0, 3


def window(batch, wrong_in_ten, n=600):
    return [Decision("x", wrong=i % 10 < wrong_in_ten, query_id=batch and f"{batch}{i}") for i in range(n)]


@pytest.fixture(params=["jsonl", "folder"])
def archive(request, write, tmp_path):
    if request.param == "folder":
        return run_folder(tmp_path / "archive", a={"exam": None, "owner": "me"}, b={})
    return write("rules", [rule("a", None, owner="me"), rule("b")])


def sit(archive, batch, wrong_in_ten, n=600, **options):
    before, after = window(batch, GOOD, n), window(batch, wrong_in_ten, n)
    result = examine(archive, "a", before, after, paired=True, **options)
    return result.exam, result.flags


def test_allow_passes_and_keeps_every_other_field(archive):
    assert sit(archive, "q", GOOD) == ("passed", 0)
    assert safety_report(archive).passed == 2
    written = archive / "runs/a.json" if archive.is_dir() else archive
    assert json.loads(written.read_text().splitlines()[-1])["owner"] == "me"


def test_too_little_evidence_changes_nothing(archive):
    assert sit(archive, "q", GOOD, n=5) == (None, 0)
    assert safety_report(archive).unexamined == 1


def test_only_fresh_evidence_demotes_and_that_is_final(archive):
    assert sit(archive, "q", BAD) == ("flagged", 1)
    assert sit(archive, "q", BAD) == ("flagged", 1)
    assert sit(archive, "q", BAD, n=602) == ("flagged", 1)
    assert sit(archive, "r", BAD) == ("demoted", 2)
    assert sit(archive, "s", GOOD) == ("demoted", 2)
    assert safety_report(archive).demoted == 1


def test_an_old_pass_cannot_clear_a_flag_but_a_new_one_does(archive):
    assert sit(archive, "q", GOOD) == ("passed", 0)
    assert sit(archive, "r", BAD) == ("flagged", 1)
    assert sit(archive, "q", GOOD) == ("flagged", 1)
    assert sit(archive, "s", GOOD) == ("passed", 0)


def test_a_block_flags_a_passed_rule_even_on_the_same_queries(archive):
    sit(archive, "q", GOOD)
    assert sit(archive, "q", BAD) == ("flagged", 1)


def test_without_ids_a_log_is_fresh_only_past_its_old_end(archive):
    assert [sit(archive, None, BAD, n)[0] for n in (600, 600, 1200)] == ["flagged", "flagged", "demoted"]


def test_a_replay_in_new_traces_is_not_fresh(archive):
    def replay(first, wrong):
        return [Decision("x", wrong=wrong, event_id=f"e{i}", trace_id=f"{first + i:032x}") for i in range(99)]

    exams = [examine(archive, "a", replay(at, False), replay(at + 100, True), paired=True) for at in (1, 500)]
    assert [each.exam for each in exams] == ["flagged", "flagged"]


def test_one_baseline_serves_unpaired_exams(archive):
    exams = [examine(archive, "a", window("base", GOOD), window(batch, BAD)).exam for batch in "qqr"]
    assert exams == ["flagged", "flagged", "demoted"]


def test_exams_at_once_lose_no_flag(archive):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda batch: sit(archive, batch, BAD, max_flags=9), "qrst")
    assert sorted(flags for _, flags in results) == [1, 2, 3, 4]


def test_a_stamp_starts_a_line_of_its_own(tmp_path):
    archive = tmp_path / "rules"
    archive.write_text(json.dumps(rule("a", None)))
    sit(archive, "q", GOOD)
    report = safety_report(archive)
    assert (report.passed, report.unreadable) == (1, [])


@pytest.mark.parametrize(("rules", "cause"), [([rule("b")], "no rule 'a'"), ([rule("a"), {}], "line 2")])
def test_nothing_is_stamped_in_doubt(write, rules, cause):
    archive = write("rules", rules)
    before = archive.read_bytes()
    with pytest.raises(BadInputError, match=cause):
        sit(archive, "q", BAD)
    assert archive.read_bytes() == before


@pytest.mark.parametrize(
    ("wrong", "paired", "exams"),
    [(25, True, ["flagged"]), (25, False, [None, "flagged"]), (7, False, ["passed"])],
)
def test_a_rule_that_breaks_one_skill_never_passes_although_the_rest_hide_it(write, wrong, paired, exams):
    def skills(*wrong_in_40):
        return [
            Decision("x" if i < n else f"s{skill}", target=f"s{skill}", query_id=f"{skill}-{i}")
            for skill, n in enumerate(wrong_in_40)
            for i in range(40)
        ]

    before, after = skills(*[5] * 100), skills(wrong, *[4] * 99)
    result = examine(write("rules", [rule("a", None)]), "a", before, after, paired=paired)
    assert (result.exam in exams, result.gate.d_eps < 0) == (True, True)
