"""What the decisions of a log say, worked out once for all the decisions that say the same."""

from collections import defaultdict
from itertools import count

from msgspec import Struct

from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, acceptable, target_name


class Outcome(Struct, frozen=True, gc=False):
    """How a decision went. `wrong` is None without gold, and `failed` without a forced run."""

    selector: str
    tag: str
    pool_size: int | None
    forced: bool
    is_feedback: bool
    wrong: bool | None
    routed_ok: bool | None
    failed: bool | None
    violates: bool
    unmatched: bool


class Story(Struct, frozen=True, gc=False):
    """An outcome, by its number, with the names in it. Retrieval has many stories, but few outcomes."""

    outcome: int
    picks: tuple[str, ...]
    target: str | None
    mistaken_for: str | None


class Catalogue:
    """Numbers each story and each outcome in the order of their first appearance."""

    def __init__(self) -> None:
        self.stories: list[Story] = []
        self.outcomes: dict[Outcome, int] = defaultdict(count().__next__)
        self._numbers: dict[tuple[object, ...], int] = defaultdict(count().__next__)

    def story_numbers(self, decisions: list[Decision]) -> list[int]:
        known, stories = self._numbers, self.stories
        # Every field that `_story` reads. Spelt out, they are fetched in a third of `attrgetter`'s time.
        numbers = [
            known[
                d.selector, d.tag, d.pool_size, d.chosen, d.also_chosen, d.forced, d.required, d.forbidden,
                d.target, d.wrong, d.label_source, d.routed_ok, d.forced_ok, d.unmatched,
            ]
            for d in decisions
        ]  # fmt: skip
        if len(known) > len(stories):
            for decision, number in zip(decisions, numbers, strict=True):
                if number == len(stories):
                    stories.append(self._story(decision))
        return numbers

    def _story(self, decision: Decision) -> Story:
        is_feedback, wrong = decision.label_source == "feedback", decision.gold_wrong
        outcome = Outcome(
            decision.selector or DEFAULT_SELECTOR,
            decision.tag or UNTAGGED,
            decision.pool_size,
            decision.forced,
            is_feedback,
            wrong,
            decision.routed_ok,
            None if is_feedback or decision.forced_ok is None else not decision.forced_ok,
            decision.violates,
            decision.unmatched,
        )
        mistake = _mistake(decision) if wrong else None
        return Story(self.outcomes[outcome], decision.picks, _target_of(decision), mistake)


def _target_of(decision: Decision) -> str | None:
    if decision.forced:
        return target_name(decision.picks)
    if decision.target is not None:
        return decision.target if isinstance(decision.target, str) else target_name(decision.target)
    return target_name(decision.picks) if decision.gold_wrong is False else None


def _mistake(decision: Decision) -> str | None:
    if decision.target is None:
        return None
    for name in decision.picks:
        if name not in acceptable(decision.target):
            return name
    return target_name(())
