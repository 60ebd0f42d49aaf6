"""From a decision to its pick, and from the labels of a pick to its merged labels."""

import math
from collections.abc import Iterable, Sequence
from typing import Final, Literal, get_args

from pickwatch.events.identity import span_of, unit_of
from pickwatch.events.model import (
    DEFAULT_SELECTOR,
    UNTAGGED,
    Decision,
    Label,
    LabelSource,
    acceptable,
    misses,
    target_name,
)
from pickwatch.monitor.pipeline.outcome import Gold, MergedLabels, Outcome, Pick, ReceivedLabel

NOTHING: Final = target_name(())
_MARGIN_LEVELS: Final = 24  # powers of two, each side of 1
Slot = Literal["gold", "feedback", "judge_wrong", "routed_ok", "forced_ok"]
_NO_HOLDERS: Final[dict[Slot, Label]] = dict.fromkeys(get_args(Slot), Label())


def pick_of(decision: Decision, received: float, sampling: int | None = None) -> Pick:
    assert decision.event_id is not None
    return Pick(
        decision.selector or DEFAULT_SELECTOR,
        decision.tag or UNTAGGED,
        decision.event_id,
        decision.picks,
        decision.ts,
        received,
        unit_of(decision),
        sampling,
        _margin(decision.scores, decision.chosen) if decision.scores else None,
        decision.forced,
        decision.violates,
        decision.unmatched,
    )


def decision_of(pick: Pick, trace_id: bytes) -> Decision:
    """As much of the decision as was kept."""
    trace, span = span_of(pick.event_id) or (trace_id.hex() or None, None)
    return Decision(
        chosen=pick.names[0] if pick.names else None,
        also_chosen=pick.names[1:],
        selector=pick.selector,
        tag=pick.tag,
        event_id=pick.event_id,
        ts=pick.when,
        trace_id=trace,
        span_id=span,
    )


def inline_labels(decision: Decision, received: float) -> tuple[ReceivedLabel, ...]:
    """The label that an event carries on itself, if any."""
    label = Label(
        ts=decision.ts,
        label_source=decision.label_source,
        target=decision.target,
        wrong=decision.wrong,
        judge_wrong=decision.judge_wrong,
        routed_ok=decision.routed_ok,
        forced_ok=decision.forced_ok,
    )
    return (ReceivedLabel(label, received, delayed=False),) if slots_of(label) else ()


def slots_of(label: Label) -> list[Slot]:
    """What a label speaks to. Labels replace each other only within a slot, so nothing else erases gold."""
    source: LabelSource = label.label_source or "gold"
    slots: list[Slot] = []
    if label.target is not None or label.wrong is not None:
        slots.append(source)
    if label.judge_wrong is not None:
        slots.append("judge_wrong")
    if source == "gold" and label.routed_ok is not None:
        slots.append("routed_ok")
    if source == "gold" and label.forced_ok is not None:
        slots.append("forced_ok")
    return slots


def by_slot(labels: Iterable[ReceivedLabel], names: tuple[str, ...]) -> dict[Slot, list[ReceivedLabel]]:
    """The labels of each slot, with the one that holds last."""
    slots: dict[Slot, list[ReceivedLabel]] = {}
    for entry in labels:
        for slot in slots_of(entry.label):
            slots.setdefault(slot, []).append(entry)
    for rivals in slots.values():
        if len(rivals) > 1:
            # In a tie the worse news holds, and the text settles the rest, so that order never matters.
            rivals.sort(key=lambda f: (f.when, f.received, says_wrong(f.label, names), repr(f)))
    return slots


def with_labels(pick: Pick, labels: Sequence[ReceivedLabel]) -> Outcome:
    if not labels or pick.unmatched:
        return Outcome(pick)
    slots = by_slot(labels, pick.names)
    holding = holders(slots)
    delayed = {slot for slot, rivals in slots.items() if all(entry.delayed for entry in rivals)}
    gold = _gold(pick, slots["gold"], "gold" in delayed) if "gold" in slots else None
    pinned = target_name(pick.names) if pick.forced else gold.target if gold else None
    merged = MergedLabels(
        joined=len(labels),
        gold=gold,
        replaced=len(labels) - len({id(rivals[-1]) for rivals in slots.values()}),
        judge=holding["judge_wrong"].judge_wrong,
        judge_delayed="judge_wrong" in delayed,
        feedback_wrong=says_wrong(holding["feedback"], pick.names) if "feedback" in slots else None,
        routed_ok=holding["routed_ok"].routed_ok,
        forced_ok=holding["forced_ok"].forced_ok,
        forced_delayed="forced_ok" in delayed,
        forced_target=pinned if "forced_ok" in slots else None,
    )
    return Outcome(pick, merged)


def holders(slots: dict[Slot, list[ReceivedLabel]]) -> dict[Slot, Label]:
    """The label that holds in each slot, which says nothing where there is none."""
    return _NO_HOLDERS | {slot: rivals[-1].label for slot, rivals in slots.items()}


def _gold(pick: Pick, rivals: list[ReceivedLabel], delayed: bool) -> Gold:
    holder = rivals[-1]
    target = holder.label.target
    wrong = says_wrong(holder.label, pick.names)
    agreeing = [entry for entry in rivals if says_wrong(entry.label, pick.names) == wrong]
    mistaken_for = None
    if target is not None and wrong:
        mistaken_for = next((name for name in pick.names if name not in acceptable(target)), NOTHING)
    if target is None and not wrong:
        target = pick.names
    return Gold(
        wrong=wrong,
        target=None if target is None else target_name(target),
        mistaken_for=mistaken_for,
        received=min(entry.received for entry in agreeing),
        delayed=delayed,
        delay=min(_delay(entry, pick) for entry in agreeing),
        corrected=len(agreeing) < len(rivals),
    )


def says_wrong(label: Label, names: tuple[str, ...]) -> bool:
    return bool(label.wrong) or (label.target is not None and misses(names, label.target))


def _delay(entry: ReceivedLabel, pick: Pick) -> float:
    # A label is late if it was made late or if it reached us late.
    return max(entry.when - pick.when, entry.received - pick.received, 0.0) if entry.delayed else 0.0


def _margin(scores: dict[str, float], chosen: str | None) -> int | None:
    # The nearest score serves for similarities and distances alike.
    if chosen not in scores or len(scores) < 2:
        return None
    own = scores[chosen]
    gap = min([abs(score - own) for name, score in scores.items() if name != chosen])
    return max(-_MARGIN_LEVELS, min(math.frexp(gap)[1], _MARGIN_LEVELS)) if gap else -_MARGIN_LEVELS
