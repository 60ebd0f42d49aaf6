"""One window of a log, reduced to its evidence by the same units and draw as the live monitor's."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, judge_level
from pickwatch.estimators.sequential.betting import Floats, Indices
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.analysis.outcomes import Catalogue, Outcome, Story
from pickwatch.workbench.analysis.thinning import Counted, Drawn, Thinning
from pickwatch.workbench.analysis.tickets import NO_SCORE, Buckets, Tickets
from pickwatch.workbench.inputs import in_batches, only_selector

# The rows of the histogram of scores, in the order of `Judged`, by what the gold label says.
_SIDES = (False, True, None)


@dataclass(frozen=True)
class Entries:
    """Columns with a row for each decision that counts, in log order.

    For a forced run, `wrong` means that it failed. `scores` are the judge's, or else `NO_SCORE`.
    """

    positions: Indices
    event_ids: NDArray[np.object_]
    query_ids: NDArray[np.object_]
    targets: NDArray[np.object_]
    wrong: NDArray[np.bool]
    scores: Floats

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_scored(self) -> NDArray[np.bool]:
        return np.not_equal(self.scores, NO_SCORE)


class Cell(Struct, frozen=True, gc=False):
    """An outcome, how often it is in the log, and how often it counts as gold and as a forced run."""

    outcome: Outcome
    total: int
    gold: int
    probes: int


class Sample:
    """`name` says which window this is, in messages. With `by_tag`, each tag has units of its own.

    `cells` are counts. What was counted is listed too, in log order, unless `counts_only` is set.
    """

    def __init__(
        self, decisions: Iterable[Decision], name: str, *, by_tag: bool = False, counts_only: bool = False
    ) -> None:
        self.name, self._by_tag, self._counts_only = name, by_tag, counts_only
        event_ids: list[str | None] = []
        query_ids: list[str | None] = []
        self._drawn: list[Drawn] = []
        catalogue = Catalogue()
        with closing(Buckets()) as buckets:
            for batch in in_batches(decisions):
                buckets.add(batch, catalogue.story_numbers(batch))
                if not counts_only:
                    event_ids += [each.event_id for each in batch]
                    query_ids += [each.query_id for each in batch]
            self._event_ids, self._query_ids = np.fromiter(event_ids, object), np.fromiter(query_ids, object)
            self.size, self._stories, self._outcomes = buckets.size, catalogue.stories, [*catalogue.outcomes]
            self.selector = only_selector({outcome.selector for outcome in self._outcomes}, name)
            self._thinning = Thinning(catalogue, by_tag=by_tag)
            self._count(buckets)
        if self._thinning.reuses_event_ids:
            raise BadInputError(
                f"{name} uses one event_id in different queries, conversations or traces. It names one"
                " decision: give repeats of a query its query_id, and each an event_id of its own"
            )

    def _count(self, buckets: Iterable[Tickets]) -> None:
        outcome_of = self._thinning.outcome_of
        side_of = np.array([_SIDES.index(outcome.wrong) for outcome in self._outcomes], np.intp)[outcome_of]
        totals, self._gold_by_story, self._probes_by_story = by_story = np.zeros(
            (3, len(outcome_of)), np.intp
        )
        histogram = np.zeros((len(_SIDES), JUDGE_LEVELS), np.intp)
        for tickets in buckets:
            drawn = self._thinning.draw(tickets)
            np.add.at(totals, tickets.figures["story"], 1)
            np.add.at(self._gold_by_story, drawn.gold.stories, 1)
            np.add.at(self._probes_by_story, drawn.probes.stories, 1)
            for _, stories, scores in (drawn.gold, drawn.judge_only):
                is_scored = scores != NO_SCORE
                distinct, places = np.unique(scores[is_scored], return_inverse=True)
                levels = np.fromiter(map(judge_level, distinct.tolist()), np.intp)
                np.add.at(histogram, (side_of[stories[is_scored]], levels[places]), 1)
            if not self._counts_only:
                self._drawn.append(drawn)
        self.judged = Judged(*map(tuple, histogram.tolist()))
        by_outcome = (np.bincount(outcome_of, each).astype(np.intp).tolist() for each in by_story)
        self.cells = list(map(Cell, self._outcomes, *by_outcome))

    @cached_property
    def gold(self) -> Entries:
        return self._entries([each.gold for each in self._drawn], [each.wrong for each in self._outcomes])

    @property
    def judge_only_scores(self) -> Floats:
        return _in_order([each.judge_only for each in self._drawn]).scores

    @cached_property
    def probes(self) -> Entries:
        return self._entries([each.probes for each in self._drawn], [each.failed for each in self._outcomes])

    def _entries(self, parts: list[Counted], wrong_by_outcome: list[bool | None]) -> Entries:
        positions, stories, scores = _in_order(parts)
        return Entries(
            positions,
            event_ids=self._event_ids[positions - 1],
            query_ids=self._query_ids[positions - 1],
            targets=np.array([story.target for story in self._stories], object)[stories],
            wrong=np.array(wrong_by_outcome, bool)[self._thinning.outcome_of[stories]],
            scores=scores,
        )

    @property
    def counts(self) -> Counts:
        return gold_counts(self.cells)

    @property
    def violations(self) -> int:
        return sum(cell.total for cell in self.cells if cell.outcome.violates)

    @property
    def unmatched(self) -> int:
        return sum(cell.total for cell in self.cells if cell.outcome.unmatched)

    @property
    def thinning(self) -> float:
        """The share of labelled decisions that speak for their unit."""
        return self.counts.n / max(
            sum(cell.total for cell in self.cells if cell.outcome.wrong is not None), 1
        )

    @property
    def is_crowded(self) -> bool:
        """Whether the judge's scores were left out of some units."""
        return self._thinning.crowded > 0

    @property
    def has_probes(self) -> bool:
        return any(cell.probes for cell in self.cells)

    @property
    def candidates(self) -> set[str | None]:
        """What was picked or wanted. None is among them if a forced run names no target."""
        found: set[str | None] = {name for story in self._stories for name in story.picks}
        found.update(story.target for story in self._stories if story.target)
        return found | {story.target for story, _ in self._told(self._probes_by_story)}

    def probes_on(self, targets: Container[str | None]) -> Counts:
        """Forced runs on these targets, with their failures as `wrong`."""
        runs = [(story, n) for story, n in self._told(self._probes_by_story) if story.target in targets]
        failures = sum(n for story, n in runs if self._outcomes[story.outcome].failed)
        return Counts(sum(n for _, n in runs), failures)

    @property
    def targets(self) -> dict[str, Counts]:
        labels, wrong = defaultdict[str, int](int), defaultdict[str, int](int)
        for story, n in self._told(self._gold_by_story):
            if story.target is not None:
                labels[story.target] += n
                if self._outcomes[story.outcome].wrong:
                    wrong[story.target] += n
        counts = cache(Counts)  # most of a great many targets have the same few
        return {target: counts(n, wrong.get(target, 0)) for target, n in labels.items()}

    def confusions(self, shown: int = 5) -> tuple[Confusion, ...]:
        tally = defaultdict[tuple[str, str], int](int)
        for story, n in self._told(self._gold_by_story):
            if story.mistaken_for and story.target:
                tally[story.target, story.mistaken_for] += n
        commonest = heapq.nsmallest(shown, ((-n, pair) for pair, n in tally.items()))
        return tuple(Confusion(*pair, tally[pair]) for _, pair in commonest)

    def notes(self) -> list[str]:
        """What was pooled or set aside, so that nothing is in silence."""
        notes = []
        tags = sorted({repr(outcome.tag) for outcome in self._outcomes})
        if len(tags) > 1 and not self._by_tag:
            notes.append(f"In {self.name}, the tags {names(tags)} are pooled.")
        if repeats := self._thinning.repeats:
            notes.append(
                f"In {self.name}, {repeats:,} labels repeat an event, query, conversation or trace."
                " One of each counts."
            )
        if crowded := self._thinning.crowded:
            notes.append(
                f"In {self.name}, the judge is left out of {crowded:,} queries, conversations or traces,"
                " since it scored several decisions of each."
            )
        if self.unmatched:
            notes.append(f"In {self.name}, {self.unmatched:,} runs with a target show no decision.")
        if feedback := sum(cell.total for cell in self.cells if cell.outcome.is_feedback):
            notes.append(f"In {self.name}, {feedback:,} labels are feedback, which does not count.")
        return notes

    def _told(self, by_story: Indices) -> Iterator[tuple[Story, int]]:
        """Each story that has a count, with it."""
        return zip(compress(self._stories, by_story.tolist()), by_story[by_story > 0].tolist(), strict=True)


def _in_order(parts: list[Counted]) -> Counted:
    positions, stories, scores = map(np.concatenate, zip(*parts, strict=True))
    order = positions.argsort()
    return Counted(positions[order], stories[order], scores[order])


def gold_counts(cells: list[Cell]) -> Counts:
    return Counts(sum(cell.gold for cell in cells), sum(cell.gold for cell in cells if cell.outcome.wrong))


def probe_counts(cells: list[Cell]) -> Counts:
    """Forced runs, with their failures as `wrong`."""
    return Counts(
        sum(cell.probes for cell in cells), sum(cell.probes for cell in cells if cell.outcome.failed)
    )


def routed_counts(cells: list[Cell]) -> Counts:
    """Unforced runs, with their failures as `wrong`. One with no gold label counts as it stands."""
    runs = [
        (cell.outcome.routed_ok, cell.total if cell.outcome.wrong is None else cell.gold)
        for cell in cells
        if cell.outcome.routed_ok is not None and not (cell.outcome.forced or cell.outcome.is_feedback)
    ]
    return Counts(sum(n for _, n in runs), sum(n for is_ok, n in runs if not is_ok))
