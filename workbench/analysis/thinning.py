"""Keeps one label from each unit, by the live monitor's hash_rank, a bucket of whole units at a time."""

from array import array
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.sequential.betting import Floats, Indices
from pickwatch.events.identity import hash_rank
from pickwatch.workbench.analysis.outcomes import Catalogue
from pickwatch.workbench.analysis.tickets import NO_SCORE, Tickets


class Counted(NamedTuple):
    """Columns with a row for each ticket that counts."""

    positions: Indices
    stories: Indices
    scores: Floats


class Drawn(NamedTuple):
    gold: Counted
    judge_only: Counted
    probes: Counted


class Thinning:
    """With `by_tag`, each tag has its own units.

    `repeats` counts the labels set aside so far, and `crowded` the units whose scores were.
    """

    def __init__(self, catalogue: Catalogue, *, by_tag: bool) -> None:
        self.repeats = self.crowded = 0
        self._by_tag = by_tag
        self._identities = array("q")
        outcomes = catalogue.outcomes
        self.outcome_of = np.array([story.outcome for story in catalogue.stories], np.intp)
        self._tags = _numbered([each.tag for each in outcomes])
        self._is_gold = np.array([each.wrong is not None for each in outcomes], bool)
        self._is_probe = np.array([each.failed is not None for each in outcomes], bool)
        self._is_forced = np.array([each.forced for each in outcomes], bool)
        self._is_wrong = np.array([each.wrong for each in outcomes], bool)
        self._has_failed = np.array([each.failed for each in outcomes], bool)

    @property
    def reuses_event_ids(self) -> bool:
        """Whether one decision was drawn as gold in two units."""
        identities = np.frombuffer(self._identities, np.int64)
        identities.sort()
        return bool((identities[1:] == identities[:-1]).any())

    def draw(self, tickets: Tickets) -> Drawn:
        positions, stories, scores = (tickets.figures[name] for name in ("position", "story", "judge_wrong"))
        ts = np.nan_to_num(tickets.figures["ts"])  # as a data frame leaves it for an undated decision
        outcomes = self.outcome_of[stories]
        is_gold, is_probe = self._is_gold[outcomes], self._is_probe[outcomes]
        is_scored = (scores != NO_SCORE) & ~self._is_forced[outcomes]
        units, tags = _numbered(tickets.units), self._tags[outcomes]
        units_in_tag = np.unique(tags * len(units) + units, return_inverse=True)[1]
        units = units_in_tag if self._by_tag else units
        lots = _lots(tickets, units, is_gold | is_probe | is_scored)

        def one_each(groups: Indices, is_in: NDArray[np.bool], is_bad: NDArray[np.bool]) -> Indices:
            # Of one decision written twice, the later word holds, and in a tie the worse news.
            return _least(np.flatnonzero(is_in), groups, lots, -ts, ~is_bad[outcomes], -positions)

        gold = one_each(units, is_gold, self._is_wrong)
        judged = one_each(units, is_scored & ~is_gold, self._is_wrong)
        probes = one_each(units, is_probe, self._has_failed)
        entered = int((is_gold | is_scored).sum() + is_probe.sum())
        self.repeats += entered - len(gold) - len(judged) - len(probes)
        self._note_identities(tickets, gold, tags)

        # A unit with more scores is likelier to have gold, so that gold is no fair sample of the scores.
        is_crowded = _has_several(np.flatnonzero(is_scored), units, lots)
        self.crowded += int(is_crowded.sum())
        # A decision's score may be on another of its lines than its gold.
        latest, scored_row = one_each(units_in_tag, is_scored, self._is_wrong), np.full(len(units), -1)
        scored_row[units_in_tag[latest]] = latest
        found = scored_row[units_in_tag[gold]]
        is_its_own = (found >= 0) & (lots[found] == lots[gold]) & ~is_crowded[units[gold]]
        gold_scores = np.where(is_its_own, scores[found], NO_SCORE)
        is_spoken_for = is_crowded | (np.bincount(units[gold], minlength=len(units)) > 0)
        judged = judged[~is_spoken_for[units[judged]]]
        return Drawn(
            Counted(positions[gold], stories[gold], gold_scores),
            *(Counted(positions[rows], stories[rows], scores[rows]) for rows in (judged, probes)),
        )

    def _note_identities(self, tickets: Tickets, rows: Indices, tags: Indices) -> None:
        if any(tickets.event_ids):
            event_ids = np.fromiter(tickets.event_ids, object)[rows]
            identities = np.fromiter(map(hash, event_ids.tolist()), np.int64) + tags[rows]
            self._identities.frombytes(identities[event_ids.astype(bool)].tobytes())


def _numbered(keys: list[Any]) -> Indices:
    """For each key, the place where it first appears."""
    return np.fromiter(map(dict[Any, int]().setdefault, keys, count()), np.intp, len(keys))


def _lots(tickets: Tickets, units: Indices, is_entered: NDArray[np.bool]) -> NDArray[np.uint64]:
    """A ticket with no rival needs none, and gets 0."""
    rivals = np.flatnonzero(is_entered & (np.bincount(units, is_entered)[units] > 1))
    places = zip(rivals.tolist(), tickets.figures["position"][rivals].tolist(), strict=True)
    event_ids, lots = tickets.event_ids, np.zeros(len(units), np.uint64)
    lots[rivals] = np.frombuffer(
        b"".join([hash_rank(event_ids[row] or str(at)) for row, at in places]), ">u8"
    )
    return lots


def _least(rows: Indices, groups: Indices, *keys: NDArray[Any]) -> Indices:
    """The least of these rows in each group, by the first key and in a tie by the next."""
    for key in keys:
        own, values, least = groups[rows], key[rows], np.empty_like(key)
        least[own] = values
        if (is_lower := values < least[own]).any():
            np.minimum.at(least, own[is_lower], values[is_lower])
        rows = rows[values == least[own]]
    return rows


def _has_several(rows: Indices, groups: Indices, values: NDArray[Any]) -> NDArray[np.bool]:
    """For each group, whether these rows of it differ in value."""
    own, one_value = groups[rows], np.empty_like(values)
    one_value[own] = values[rows]
    return np.bincount(own, values[rows] != one_value[own], minlength=len(groups)) > 0
