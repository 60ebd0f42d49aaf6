import json

import numpy as np
import pytest

from pickwatch.workbench.analysis.audit import Candidate, Finding, audit
from pickwatch.workbench.simulation.simulate import best_of_n_run
from support.terminal import command


def problem(name, right, wrong, **fields):
    scored = [(score, True) for score in right] + [(score, False) for score in wrong]
    return [Candidate(name, score, correct, **fields) for score, correct in scored]


def test_eps_is_over_mixed_problems_and_ties_count_against_the_verifier():
    found = audit(problem("tie", [2], [2, 1]) + problem("fine", [3], [1, 0]) + problem("none", [], [1, 2, 3]))
    assert (found.problem_eps, found.candidate_eps, found.eps_star) == (1 / 2, 1 / 4, pytest.approx(2 / 7))
    assert found.best_of_n == pytest.approx({1: 2 / 9, 2: 1 / 3, 3: 1 / 3})
    assert (found.verdict, found.n_star) == (Finding.TOO_FEW, 2)


def test_exploiters_make_more_samples_hurt():
    found = audit(best_of_n_run(200, seed=1))
    assert found.verdict is Finding.HURT
    assert found.drop.estimate == pytest.approx(found.best_of_n[found.n_star] - found.best_of_n[64])


def test_a_flat_curve_is_seldom_called_harmful():
    rng = np.random.default_rng(0)

    def verdict():
        right = (rng.random((60, 8)) < 0.3).tolist()
        return audit(Candidate(at, *each) for at, row in enumerate(right) for each in enumerate(row)).verdict

    assert [verdict() for _ in range(200)].count(Finding.HURT) <= 5


def test_pools_and_unseen_problems_get_their_own_eps():
    seen = [each for at in range(30) for each in problem(at, [1], [0], pool="a", seen=True)]
    unseen = [each for at in range(30) for each in problem(at, [1], [2], pool="b", seen=False)]
    found = audit(seen + unseen)
    assert {pool: each.problem_eps for pool, each in found.by_pool.items()} == {"a": 0, "b": 1}
    assert (found.problems, found.unseen_rise.estimate) == (60, 1)
    assert "go by the unseen row" in found.notes[-1]


def test_numbers_may_stand_for_ids_and_truth(write):
    lines = [{"problem": 7, "score": 2, "correct": 1}, {"problem": "7", "score": 1.5, "correct": False}]
    found = json.loads(command("audit", write("run", lines), "--json").stdout)
    assert (found["problem_eps"], found["best_of_n"]) == (0, {"1": 0.5, "2": 1})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"correct": "maybe"}, "line 2: Expected `bool`, got `str` - at `correct`"),
        ({"score": "nan"}, "`score`"),
        ({"problem": None}, "`problem`"),
        ({"seen": False}, "`seen` both true and false"),
    ],
)
def test_a_bad_candidate_is_named(write, change, cause):
    line = {"problem": "q", "score": 1, "correct": True, "seen": True}
    done = command("audit", write("run", [line, line | change]))
    assert done.returncode == 1
    assert cause in done.stderr
