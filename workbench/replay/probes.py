"""Chooses the queries to run again with their target forced."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.events.model import (
    DEFAULT_SELECTOR,
    UNTAGGED,
    Decision,
    Label,
    Target,
    acceptable,
    target_name,
)
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.inputs import only_selector, without_scores
from pickwatch.workbench.logs import Log, count_lines
from pickwatch.workbench.replay.cases import Case, read_cases

DEFAULT_BUDGET = 200


@dataclass(frozen=True)
class Probe:
    query_id: str
    target: Target


@dataclass(frozen=True)
class ProbePlan:
    """`available` queries of the window `tag` could be probed, and `probed` have been."""

    selector: str
    tag: str
    probes: list[Probe]
    available: int
    probed: int
    notes: list[str]

    def cases(self, queries: Mapping[str, Case]) -> list[Case]:
        return [
            replace(queries[each.query_id], target=each.target, tag=self.tag, selector=self.selector)
            for each in self.probes
        ]


class _TagProbes:
    """What a plan needs of one tag. A probe with no `query_id` is filed under a number of its own."""

    def __init__(self, first_line: int) -> None:
        self.first_line = self.last_line = first_line
        self.names: set[str] = set()
        self.probed: dict[str | int, Target] = {}
        self.unprobed: list[tuple[str | None, Target]] = []

    def add(self, decision: Decision, line: int) -> None:
        if not (decision.forced or decision.unmatched):
            self.last_line = line
        self.names.update(decision.picks, acceptable(decision.target or ()))
        if decision.forced_ok is not None:
            self.probed[decision.query_id or len(self.probed)] = decision.target or decision.picks
        elif decision.target and decision.gold_wrong is not None:
            self.unprobed.append((decision.query_id, decision.target))


def plan_probes(
    decisions: Iterable[Decision],
    *,
    budget: int = DEFAULT_BUDGET,
    baseline: str | None = None,
    tag: str | None = None,
    runnable: Container[str] | None = None,
) -> ProbePlan:
    """Unprobed, labelled queries of one tag, on targets that `baseline` had, the least-probed target first.

    An agent is one version, so its results belong to one tag. A plan that will be run, which is one that has
    `runnable`, never guesses which.
    """
    if budget < 1:
        raise BadInputError(f"the budget must be at least 1, not {budget}")
    selector, windows = _windows(decisions, baseline, tag)
    tag = tag or _default_tag(windows, baseline, will_run=runnable is not None)
    window, earlier = windows[tag], windows[baseline or tag]
    waiting, left_out = _waiting(window, earlier.names, runnable)
    notes = [f"{n:,} labelled decisions are left out: {why}." for why, n in left_out.items()]

    # Queries that the baseline ran forced make pairs. Otherwise the order is a lot, blind to how they went.
    order = sorted(sorted(waiting, key=hash_rank), key=earlier.probed.__contains__, reverse=True)
    turns = Counter(map(target_name, window.probed.values()))

    def turn(query_id: str) -> int:
        turns[name := target_name(waiting[query_id])] += 1
        return turns[name]

    first = np.argsort(list(map(turn, order)), kind="stable")[:budget]
    probes = [Probe(order[at], waiting[order[at]]) for at in first.tolist()]
    return ProbePlan(selector, tag, probes, len(waiting), len(window.probed), notes)


def with_labels(records: Iterable[Decision | Label | None], selector: str | None) -> list[Decision]:
    """The decisions of a log, each with the gold that any label line gives it.

    `selector` may name only a hook, so it narrows the log only if the log names it too.
    """
    held = [without_scores(each) if isinstance(each, Decision) else each for each in records if each]
    decisions = [each for each in held if isinstance(each, Decision)]
    named = [each for each in decisions if (each.selector or DEFAULT_SELECTOR) == selector]
    wanted = named or decisions
    if len(decisions) < len(held):
        log = Log(held, selector if named else None)
        count_lines(log, lambda number, labelled: wanted.__setitem__(number - 1, labelled), by_tag=True)
    return wanted


def cases_from_log(
    decisions: Iterable[Decision],
    queries: str | Path | Mapping[str, Case],
    *,
    budget: int = DEFAULT_BUDGET,
    baseline: str | None = None,
    tag: str | None = None,
) -> list[Case]:
    """The probes of `plan_probes`, each with its input from `queries`, which may be a JSONL file."""
    cases = queries if isinstance(queries, Mapping) else read_cases(queries)
    return plan_probes(decisions, budget=budget, baseline=baseline, tag=tag, runnable=cases).cases(cases)


def _windows(decisions: Iterable[Decision], *wanted: str | None) -> tuple[str, dict[str, _TagProbes]]:
    windows, selectors = dict[str, _TagProbes](), set()
    for line, decision in enumerate(decisions):
        if (name := decision.tag or UNTAGGED) not in windows:
            windows[name] = _TagProbes(line)
        windows[name].add(decision, line)
        selectors.add(decision.selector or DEFAULT_SELECTOR)
    selector = only_selector(selectors, "the log")
    if selector is None:
        raise BadInputError("the log holds no decisions")
    for tag in wanted:
        if tag is not None and tag not in windows:
            raise BadInputError(f"the log has no tag {tag!r}, only {names(list(map(repr, windows)))}")
    return selector, windows


def _default_tag(windows: dict[str, _TagProbes], baseline: str | None, *, will_run: bool) -> str:
    """The only tag besides the baseline. For a mere list, also one that began after the others had ended."""
    *others, last = candidates = [each for each in windows if each != baseline] or list(windows)
    if others and (will_run or any(windows[each].last_line > windows[last].first_line for each in others)):
        listed = names(list(map(repr, candidates)))
        raise BadInputError(f"the log has the tags {listed}: say with --tag which version the agent is")
    return last


def _waiting(
    window: _TagProbes, known: set[str], runnable: Container[str] | None
) -> tuple[dict[str, Target], Counter[str]]:
    waiting: dict[str, Target] = {}
    left_out: Counter[str] = Counter()
    for query_id, target in window.unprobed:
        if query_id in window.probed:
            continue
        if query_id is None:
            left_out["they have no `query_id`"] += 1
        elif not known.issuperset(acceptable(target)):
            left_out["the baseline lacks their target"] += 1
        elif runnable is not None and query_id not in runnable:
            left_out["the queries lack their `query_id`"] += 1
        else:
            waiting.setdefault(query_id, target)
    return waiting, left_out
