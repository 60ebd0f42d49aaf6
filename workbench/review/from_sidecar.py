"""What a running sidecar still needs: answers to its disagreements, or else labels on a random sample.

The sample is drawn from the recording, which is itself drawn by hash. A draw from all that the sidecar has
would ask about conversations that nobody can show, and each of those would count against ALLOW.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from random import Random
from typing import Protocol

import msgspec
from msgspec.structs import replace

from pickwatch.estimators.counts import Interval
from pickwatch.events.errors import PickwatchError
from pickwatch.events.model import Decision, Disagreement, Label, misses, target_name
from pickwatch.monitor.sampling import MAX_SAMPLE
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot
from pickwatch.workbench.review.answers import Answer, AnswerFile
from pickwatch.workbench.review.counted import counted_picks
from pickwatch.workbench.review.items import Assessment, Item, Mistake

_REDRAW_SECONDS = 60  # once a version has no recorded decision left, since the recording grows
_AHEAD = 100  # decisions that are lined up, which is enough for any number of reviewers


class Reader(Protocol):
    def status(self) -> Snapshot: ...

    def verdict(self, tag: str, selector: str | None, baseline: str | None) -> SeriesStatus: ...

    def disagreements(
        self, tag: str, n: int, selector: str | None, baseline: str | None
    ) -> list[Disagreement]: ...


class Receipt(Protocol):
    refused: int
    errors: list[str]


class Writer(Protocol):
    def send_labels(self, lines: Iterable[bytes]) -> Receipt: ...


def send(writer: Writer, labels: Sequence[Label]) -> None:
    for start in range(0, len(labels), MAX_SAMPLE):
        receipt = writer.send_labels(map(msgspec.json.encode, labels[start : start + MAX_SAMPLE]))
        if receipt.refused:
            raise PickwatchError(f"the sidecar refused {receipt.refused:,} labels: {receipt.errors[0]}")


class Live:
    """Answers are saved first and sent afterwards, so none is lost while the sidecar is away."""

    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        recorded: Callable[[], list[Decision]],
        asked: tuple[str, str | None, str | None],
    ) -> None:
        """`asked` is the tag, the selector and the baseline."""
        self._reader, self._writer, self._recorded, self._asked = reader, writer, recorded, asked
        self._delta = reader.status().delta
        self._sent = set[str]()
        self._names = set[str]()
        self._drawn: dict[str, list[Item]] = {}  # by tag
        self._series: tuple[str, str, str | None] | None = None
        self._redraw_at = 0.0

    def assess(self, file: AnswerFile) -> Assessment:
        with file.locked():  # or an answer could be sent just after another process took it back
            answers = file.answers()
            unsent = [each for each in answers.values() if each.origin not in self._sent]
            send(self._writer, [each.label for each in unsent if each.target is not None or each.label.asked])
            self._sent.update(each.origin for each in unsent)
        status = self._reader.verdict(*self._asked)
        baseline = None if status.baseline == status.tag else status.baseline
        if status.pairs is not None and baseline is not None:
            listed = self._reader.disagreements(status.tag, MAX_SAMPLE, status.selector, baseline)
            items = [Item.of(each, baseline, status.tag) for each in listed]
            self._names.update(name for each in listed for name in each.before + each.after)
        else:
            items = self._sample(status, baseline, answers)
        return Assessment(
            baseline=baseline,
            candidate=status.tag,
            verdict=status.decision,
            reason=status.reason,
            open=items,
            labels_needed=(status.labels_needed or 0) + (status.baseline_labels_needed or 0) or None,
            change=_change(status),
            delta=self._delta,
            regressed=status.regressed_targets,
            mistakes=list(_mistakes(answers.values(), status)),
            names=frozenset(self._names),
            pairs=status.pairs,
            disagreements=status.disagreements,
            unanswered=status.unanswered,
        )

    def withdraw(self, answer: Answer) -> None:
        send(self._writer, [replace(answer.item.subject, origin=answer.origin, ts=answer.ts, withdrawn=True)])

    def _sample(
        self, status: SeriesStatus, baseline: str | None, answers: Mapping[str, Answer]
    ) -> list[Item]:
        """Each version's decisions keep their order, and chance says whose turn it is."""
        needs = {status.tag: status.labels_needed or 0}
        needs |= {baseline: status.baseline_labels_needed or 0} if baseline else {}
        needs = {tag: n for tag, n in needs.items() if n} or dict.fromkeys(needs, 1)

        def unasked(tag: str) -> list[Item]:
            return list(islice((each for each in self._drawn[tag] if each.key not in answers), _AHEAD))

        series, is_old = (status.selector, status.tag, baseline), time.monotonic() > self._redraw_at
        if series != self._series or (is_old and not all(map(unasked, needs))):
            self._drawn, self._series = self._draw(*series), series
            self._redraw_at = time.monotonic() + _REDRAW_SECONDS
        queues = {tag: unasked(tag) for tag in needs}
        merged: list[Item] = []
        while tags := [tag for tag, queue in queues.items() if queue]:
            [tag] = Random(len(answers) + len(merged)).choices(tags, [needs[tag] for tag in tags])
            merged.append(queues[tag].pop(0))
        tags_asked = status.tag, baseline
        skipped = [each.item for each in answers.values() if each.target is None and not each.item.query_id]
        return [item for item in skipped if item.picks[0].tag in tags_asked] + merged

    def _draw(self, selector: str, tag: str, baseline: str | None) -> dict[str, list[Item]]:
        decisions = [
            each for each in self._recorded() if each.selector == selector and each.tag in (tag, baseline)
        ]
        self._names.update(name for each in decisions for name in each.picks)
        items: dict[str, list[Item]] = {}
        for each in counted_picks(decisions, side_by_side=True):
            items.setdefault(each.picks[0].tag, []).append(each)
        if missing := [each for each in (tag, baseline) if each is not None and each not in items]:
            raise PickwatchError(f"the recording has no model call of {missing[0]!r} under {selector!r}")
        return items


def _change(status: SeriesStatus) -> Interval | None:
    if status.d_eps is None or status.d_eps_lo is None or status.d_eps_hi is None:
        return None
    return Interval(estimate=status.d_eps, lo=status.d_eps_lo, hi=status.d_eps_hi)


def _mistakes(answers: Iterable[Answer], status: SeriesStatus) -> Iterator[Mistake]:
    for each in answers:
        *others, own = each.item.picks
        if each.target is None or (each.item.selector, own.tag) != (status.selector, status.tag):
            continue
        if misses(own.names, each.target) and not any(misses(pick.names, each.target) for pick in others):
            yield Mistake(target_name(each.target), each.item)
