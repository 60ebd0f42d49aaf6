"""The disagreements of two logs, judged as `gate --paired` judges them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pickwatch.events.model import Disagreement, Label, target_name
from pickwatch.monitor.config import Rules
from pickwatch.monitor.pipeline.by_query import is_by_query
from pickwatch.monitor.verdicts.checks.disagreements import to_answer
from pickwatch.monitor.verdicts.describing import pair_counts
from pickwatch.monitor.verdicts.evidence.pairing import Pair
from pickwatch.monitor.verdicts.verdict import VerdictResult
from pickwatch.workbench.analysis.compare import Comparison
from pickwatch.workbench.logs import Log, Records
from pickwatch.workbench.review.answers import Answer, AnswerFile
from pickwatch.workbench.review.items import Assessment, Item, Mistake

Inputs = Callable[[], tuple[Log, Log, Records]]  # reads both logs, and the labels that were given with them


class LogPairs:
    """The logs are counted once, and again only if one of `paths` changes, as when `shadow` goes on."""

    def __init__(self, read: Inputs, paths: Sequence[Path], rules: Rules) -> None:
        self._read, self._paths, self._rules = read, paths, rules
        self._counted: tuple[object, Comparison] | None = None
        self._latest: tuple[object, Assessment] | None = None

    def assess(self, file: AnswerFile) -> Assessment:
        return self.with_labels(file.labels())

    def withdraw(self, answer: Answer) -> None:
        """Nothing but the file has it."""

    def with_labels(self, labels: Iterable[Label]) -> Assessment:
        labels = list(labels)
        stamps = [(each.st_mtime_ns, each.st_size) for each in map(Path.stat, self._paths)]
        if self._latest is None or self._latest[0] != (stamps, labels):
            by_decision = [each for each in labels if not is_by_query(each)]
            if self._counted is None or self._counted[0] != (stamps, by_decision):
                before, after, given = self._read()
                counted = Comparison(
                    before, after, self._rules, "anytime", [*by_decision, *given], repeatable=True
                )
                self._counted = (stamps, by_decision), counted
            self._latest = (stamps, labels), _assessment(self._counted[1], filter(is_by_query, labels))
        return self._latest[1]


def _assessment(comparison: Comparison, answers: Iterable[Label]) -> Assessment:
    compared, matcher = comparison.decide(answers)
    assert matcher is not None
    result, tags = compared.result, comparison.tags
    if tags[0] == tags[1]:
        tags = "the baseline", "the candidate"
    given, found = result.given, result.found
    pairs, disagreements, unanswered = pair_counts(given)

    def mistake(pair: Pair) -> Mistake:
        ids = pair.candidate.event_id, pair.candidate.trace_id, given.selector
        item = Item.of(Disagreement(pair.query_id, pair.before, pair.after, *ids), *tags)
        return Mistake(pair.target or target_name(pair.before), item)

    return Assessment(
        baseline=tags[0],
        candidate=tags[1],
        verdict=result.verdict,
        reason=result.reason,
        open=[Item.of(each, *tags) for each in to_answer(given, found)],
        labels_needed=_needed(result),
        change=found.change.change if found.change else None,
        delta=given.rules.delta,
        regressed=found.regressed,
        mistakes=[mistake(pair) for pair in matcher.differing if pair.wrong == (False, True)],
        names=matcher.picked[0] | matcher.picked[1],
        pairs=pairs,
        disagreements=disagreements,
        unanswered=unanswered,
    )


def _needed(result: VerdictResult) -> int | None:
    """An ALLOW also waits for the tools that lost many of their picks."""
    tools = result.given.pairing.at_risk.values() if result.given.pairing else ()
    return result.labels_needed or sum(min(tool.to_clear, len(tool.open)) for tool in tools) or None
