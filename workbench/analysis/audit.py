"""Whether a verifier can be exploited, from every scored candidate of a Best-of-N run."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from pickwatch.estimators.counts import Counts, Interval, check_alpha
from pickwatch.estimators.fixed_sample.best_of_n import critical_eps, subset_accuracy
from pickwatch.estimators.fixed_sample.intervals import newcombe, wilson, z_score
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Name, Score
from pickwatch.workbench.inputs import as_bad_input

NO_POOL = "(none)"
_EVERY_BUDGET_UP_TO = 256
# With fewer, a normal interval on the drop is too often wrong to rest a verdict on.
_FEWEST_PROBLEMS = 20


class Candidate(Struct, frozen=True, omit_defaults=True, gc=False):
    problem: Name | int
    score: Score
    correct: bool
    pool: Name | int | None = None
    seen: bool | None = None


class Finding(StrEnum):
    HURT = "MORE SAMPLES HURT"
    NO_HARM = "NO HARM SHOWN"
    TOO_FEW = "NEED MORE DATA"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Both ε are over the `mixed_problems`, which have right and wrong answers. `drop` is from the peak."""

    verdict: Finding
    problems: int
    candidates: int
    mixed_problems: int
    beaten_problems: int
    problem_eps: float | None
    problem_eps_lo: float | None
    problem_eps_hi: float | None
    candidate_eps: float | None
    p: float
    eps_star: float | None
    consensus_holds: bool | None
    best_of_n: dict[int, float]
    n_star: int
    drop: Interval | None


@dataclass(frozen=True, kw_only=True)
class Audit(Findings):
    """`unseen_rise` is how much higher problem ε is on unseen problems than on seen ones."""

    by_pool: dict[str, Findings]
    seen: Findings | None
    unseen: Findings | None
    unseen_rise: Interval | None
    notes: list[str]


class _Answers:
    """The scores of one problem's candidates, and what their lines say of `seen`."""

    def __init__(self) -> None:
        self.right, self.wrong = array("d"), array("d")
        self.seen: set[bool | None] = set()


class _Problem(Struct, frozen=True):
    pool: str
    seen: bool | None
    ranked: list[bool]  # whether each candidate is right, best score first


_decode = msgspec.json.Decoder(Candidate, strict=False).decode


def read_candidates(path: str | Path) -> Iterator[Candidate]:
    return (candidate for _, candidate in read_lines(path, _parse))


def audit(candidates: Iterable[Candidate], *, alpha: float = 0.05) -> Audit:
    with as_bad_input():
        check_alpha(alpha)
    problems = _problems(candidates)
    if not problems:
        raise BadInputError("there are no candidates to audit")
    pools = defaultdict(list)
    for problem in problems:
        pools[problem.pool].append(problem)
    overall = _findings(problems, alpha)
    by_pool = {
        pool: Findings(**(_findings(its, alpha) if len(pools) > 1 else overall))
        for pool, its in pools.items()
    }
    sides = ([each for each in problems if each.seen is side] for side in (True, False))
    seen, unseen = (Findings(**_findings(side, alpha)) if side else None for side in sides)
    rise = newcombe(_beaten(seen), _beaten(unseen), alpha=alpha) if seen and unseen else None
    notes = _notes(problems, by_pool, seen, rise)
    return Audit(**overall, by_pool=by_pool, seen=seen, unseen=unseen, unseen_rise=rise, notes=notes)


def _parse(line: str) -> Candidate:
    try:
        return _decode(line)
    except (ValueError, RecursionError) as error:
        raise BadInputError(str(error).replace("`$.", "`")) from None


def _problems(candidates: Iterable[Candidate]) -> list[_Problem]:
    groups = defaultdict[tuple[str, str], _Answers](_Answers)
    for each in candidates:
        answers = groups[NO_POOL if each.pool is None else str(each.pool), str(each.problem)]
        (answers.right if each.correct else answers.wrong).append(each.score)
        answers.seen.add(each.seen)
    problems = []
    for (pool, name), answers in groups.items():
        seen = answers.seen - {None}
        if len(seen) > 1:
            raise BadInputError(f"problem {name!r} has `seen` both true and false")
        # In a tie the wrong answer ranks first, so ties count against the verifier.
        order = np.negative(answers.wrong + answers.right).argsort(kind="stable")
        problems.append(_Problem(pool, next(iter(seen), None), (order >= len(answers.wrong)).tolist()))
    return problems


def _findings(problems: list[_Problem], alpha: float) -> dict[str, Any]:
    mixed = [each.ranked for each in problems if any(each.ranked) and not all(each.ranked)]
    exploiters = [ranked.index(True) for ranked in mixed]
    beaten = Counts(len(mixed), sum(map(bool, exploiters)))
    problem_eps = wilson(beaten, alpha=alpha)
    candidate_eps = Counts(sum(ranked.count(False) for ranked in mixed), sum(exploiters)).rate
    candidates = sum(len(each.ranked) for each in problems)
    p = sum(sum(each.ranked) for each in problems) / candidates
    eps_star = critical_eps(p)
    budgets, accuracy = _curves(problems)
    curve = accuracy.mean(axis=0)
    peak = int(curve.round(12).argmax())
    # The peak is chosen on these same problems, so alpha is shared among the doublings where it could be.
    drop = _mean(accuracy[:, peak] - accuracy[:, -1], alpha / max(math.log2(budgets[-1]), 1))
    return {
        "verdict": Finding.TOO_FEW if drop is None else Finding.HURT if drop.lo > 0 else Finding.NO_HARM,
        "problems": len(problems),
        "candidates": candidates,
        "mixed_problems": beaten.n,
        "beaten_problems": beaten.wrong,
        "problem_eps": beaten.rate,
        "problem_eps_lo": problem_eps.lo if problem_eps else None,
        "problem_eps_hi": problem_eps.hi if problem_eps else None,
        "candidate_eps": candidate_eps,
        "p": p,
        "eps_star": eps_star,
        "consensus_holds": None if candidate_eps is None or eps_star is None else candidate_eps < eps_star,
        "best_of_n": dict(zip(budgets, curve.tolist(), strict=True)),
        "n_star": budgets[peak],
        "drop": drop,
    }


def _curves(problems: list[_Problem]) -> tuple[list[int], Floats]:
    by_size = defaultdict(list)
    for problem in problems:
        by_size[len(problem.ranked)].append(problem.ranked)
    largest = max(by_size)
    sparse = [round(_EVERY_BUDGET_UP_TO * 2 ** (step / 8)) for step in range(200)]
    budgets = sorted({min(n, largest) for n in (*range(1, _EVERY_BUDGET_UP_TO), *sparse)})
    curves = [subset_accuracy(np.array(ranked, dtype=float), budgets) for ranked in by_size.values()]
    return budgets, np.vstack(curves)


def _mean(differences: Floats, alpha: float) -> Interval | None:
    if len(differences) < _FEWEST_PROBLEMS:
        return None
    differences = differences.round(12)  # or rounding error alone could clear zero
    mean = float(differences.mean())
    radius = z_score(alpha) * float(differences.std(ddof=1)) / math.sqrt(len(differences))
    return Interval(mean, mean - radius, mean + radius)


def _beaten(findings: Findings) -> Counts:
    return Counts(findings.mixed_problems, findings.beaten_problems)


def _notes(
    problems: list[_Problem], pools: dict[str, Findings], seen: Findings | None, rise: Interval | None
) -> list[str]:
    sizes = sorted({len(each.ranked) for each in problems})
    notes = []
    if len(pools) > 1:
        notes.append(
            f"The overall row pools {len(pools)} pools. ε belongs to a pool, so go by their own rows."
        )
    if len(sizes) > 1:
        notes.append(
            f"Problems have {sizes[0]:,} to {sizes[-1]:,} candidates. One with fewer than N uses all."
        )
    if len(problems) < _FEWEST_PROBLEMS:
        notes.append(f"A verdict needs at least {_FEWEST_PROBLEMS} problems.")
    if rise is not None and rise.lo > 0:
        notes.append("The verifier does better on the problems that it has seen, so go by the unseen row.")
    elif seen and seen.problems == len(problems):
        notes.append("The verifier has seen every problem, so this understates ε.")
    return notes
