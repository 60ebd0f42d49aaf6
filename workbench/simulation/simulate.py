"""Synthetic logs whose causes are known, for trying the other commands."""

from collections.abc import Iterator

import numpy as np

from pickwatch.estimators.sequential.betting import Floats, Indices
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.audit import Candidate

LIBRARY_SIZES = (4, 8, 16, 32, 64, 128)
_DIMENSIONS = 24
_QUERY_NOISE = 0.223
_SKILL_ACCURACY = 0.92
_WRONG_SKILL_ACCURACY = 0.1
_DECAY_PER_SKILL = 0.0034
_SCORES_LOGGED = 8
_QUERIES_AT_ONCE = 1_024

_EXPERTS = 8
_BOASTS = (0.6, 0.4)  # what the first experts add to every score of theirs

_CANDIDATES = 64
_RIGHT_SHARE, _DPRIME, _EXPLOITER_SHARE = 0.25, 2.0, 0.02
_EXPLOITER_SCORE = 8.0


def growing_library(queries: int, *, seed: int, decays: bool) -> Iterator[Decision]:
    """Keys crowd together as skills are added. If it `decays`, each new skill also harms the older ones."""
    rng = np.random.default_rng(seed)
    keys = _keys(rng, LIBRARY_SIZES[-1])
    for size in LIBRARY_SIZES:
        # Half of the queries stay on the first skills, which is where forgetting is judged.
        targets = rng.integers(np.where(np.arange(queries) % 2, size, LIBRARY_SIZES[0]))
        added_since = size - np.maximum(targets + 1, LIBRARY_SIZES[0])
        accuracy = _SKILL_ACCURACY * (1 - decays * _DECAY_PER_SKILL) ** added_since
        yield from _decisions(rng, f"lib-{size}", _scores(rng, keys[:size], targets), targets, accuracy)


def overconfident_experts(queries: int, *, seed: int) -> Iterator[Decision]:
    """Two experts score every query too high, and so win picks that they should lose."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(_EXPERTS, size=queries)
    scores = _scores(rng, _keys(rng, _EXPERTS), targets)
    scores[:, : len(_BOASTS)] += _BOASTS
    return _decisions(rng, "overconfident", scores, targets, np.full(queries, _SKILL_ACCURACY))


def best_of_n_run(problems: int, *, seed: int) -> Iterator[Candidate]:
    """A verifier that tells right from wrong well, but for a few wrong answers that outrank all."""
    rng = np.random.default_rng(seed)
    for problem in range(problems):
        correct = rng.random(_CANDIDATES) < _RIGHT_SHARE
        exploits = ~correct & (rng.random(_CANDIDATES) < _EXPLOITER_SHARE)
        scores = rng.normal(_DPRIME * correct + _EXPLOITER_SCORE * exploits).round(4)
        for score, is_right in zip(scores.tolist(), correct.tolist(), strict=True):
            yield Candidate(f"q{problem}", score, is_right)


def _keys(rng: np.random.Generator, skills: int) -> Floats:
    keys = rng.normal(size=(skills, _DIMENSIONS))
    first = LIBRARY_SIZES[0]
    keys[:first] = np.linalg.qr(keys[:first].T).Q.T  # the first skills have nothing in common
    unit_keys: Floats = keys / np.linalg.norm(keys, axis=1, keepdims=True)
    return unit_keys


def _scores(rng: np.random.Generator, keys: Floats, targets: Indices) -> Floats:
    return rng.normal(keys[targets], _QUERY_NOISE) @ keys.T


def _decisions(
    rng: np.random.Generator, tag: str, scores: Floats, targets: Indices, accuracy: Floats
) -> Iterator[Decision]:
    names = [f"skill-{number}" for number in range(scores.shape[1])]
    luck, is_probed = rng.random(len(targets)), rng.random(len(targets)) < 0.5
    for at, (logged, its_scores) in enumerate(_logged(scores, targets)):
        chosen, target = logged[0], logged[-1]
        skill_works = bool(luck[at] < accuracy[at])
        yield Decision(
            chosen=names[chosen],
            pool_size=len(names),
            target=names[target],
            routed_ok=skill_works if chosen == target else bool(luck[at] < _WRONG_SKILL_ACCURACY),
            forced_ok=skill_works if is_probed[at] else None,
            scores=dict(zip(map(names.__getitem__, logged), its_scores, strict=True)),
            tag=tag,
            query_id=f"{tag}-q{at}",
        )


def _logged(scores: Floats, targets: Indices) -> Iterator[tuple[list[int], list[float]]]:
    """For each query: the leading skills and then its target, and their scores."""
    for start in range(0, len(targets), _QUERIES_AT_ONCE):
        rows = slice(start, start + _QUERIES_AT_ONCE)
        skills = np.column_stack([np.argsort(-scores[rows])[:, :_SCORES_LOGGED], targets[rows]])
        rounded = np.take_along_axis(scores[rows], skills, axis=1).round(4)
        yield from zip(skills.tolist(), rounded.tolist(), strict=True)
