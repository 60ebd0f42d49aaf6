"""From a decision to its pick, and from the labels of a pick to its merged labels."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Final, Literal, get_args

import msgspec
from msgspec.structs import astuple, replace

from pickwatch.events.identity import END_OF_RUN, TRACE_UNIT, span_of, unit_of
from pickwatch.events.model import (
    DEFAULT_SELECTOR,
    DEFERRED,
    MAX_SLICES,
    SHORTLIST,
    UNTAGGED,
    Decision,
    Label,
    LabelSource,
    Target,
    acceptable,
    misses,
    target_name,
)
from pickwatch.events.names import respelt
from pickwatch.monitor.pipeline.outcome import (
    NO_THRESHOLD,
    Gold,
    Line,
    MergedLabels,
    Outcome,
    Pick,
    ReceivedLabel,
    Run,
)
from pickwatch.monitor.traces.facts import AGENT

NOTHING: Final = target_name(())
_MARGIN_LEVELS: Final = 24  # powers of two, each side of 1
Slot = Literal[
    "gold",
    "feedback",
    "judge_wrong",
    "routed_ok",
    "forced_ok",
    "asked",
    "run_wrong",
    "run_asked",
    "stop_wrong",
]
_THRESHOLDS: Final = 2**56  # a sampler keeps the traces whose random number is at least its threshold
_NO_SUBJECT: Final = astuple(Label())[: Label.__struct_fields__.index("ts")]
_inline_values: Final = attrgetter(*Label.__struct_fields__[len(_NO_SUBJECT) :])
_NO_DETAILS: Final = Decision(None)
_IN_AN_OUTCOME: Final = {
    name: getattr(_NO_DETAILS, name)
    for name in (
        *("also_chosen", "deferred", "shortlist", "trajectory", "pool_size", "forced", "unmatched"),
        *("selector", "tag", "event_id", "query_id", "asked", "tool_digests"),
        *Label.__struct_fields__[len(_NO_SUBJECT) :],
    )
}
_SILENT: Final = ReceivedLabel(Label(), 0.0)
_NO_HOLDERS: Final[dict[Slot, ReceivedLabel]] = dict.fromkeys(get_args(Slot), _SILENT)
_encode: Final = msgspec.msgpack.Encoder(enc_hook=str).encode


def pick_of(decision: Decision, received: float, threshold: int | None = None) -> Pick:
    chosen, scores, unit = decision.chosen, decision.scores, unit_of(decision)
    if decision.sample_rate is not None:
        threshold = _THRESHOLDS - round(decision.sample_rate * _THRESHOLDS)
    elif threshold is None and decision.span_id is not None:
        threshold = NO_THRESHOLD
    return Pick(
        decision.selector or DEFAULT_SELECTOR,
        decision.tag or UNTAGGED,
        decision.event_id or "",
        (chosen,) if chosen and not (decision.also_chosen or decision.deferred) else decision.judged_picks,
        decision.ts,
        received,
        unit,
        threshold,
        _margin(scores, chosen) if scores else None,
        decision.forced,
        decision.violates if decision.required or decision.forbidden else False,
        decision.unmatched or decision.pickless,
        decision.pool_size,
        decision if type(decision) is Line and decision.number else None,
        1,
        True,
        True,
        None if unit is None or unit.startswith(TRACE_UNIT) else decision.trace_id,
        None,
        (),
        None,
        _summary(decision)
        if decision.run_failed or decision.tool_error or decision.pickless or decision.trajectory
        else None,
        False,
        _slices(decision) if decision.slices or decision.agent else (),
        tuple(sorted(decision.tool_digests.items())) if decision.tool_digests else (),
        decision.shortlist,
        decision.trajectory,
        decision.pickless_runs,
    )


def _summary(decision: Decision) -> Run:
    repeats = decision.trajectory.repeats if decision.trajectory else 0
    return Run(
        repeats=repeats,
        failed=decision.run_failed,
        tool_error=decision.tool_error,
        is_pickless=decision.pickless,
    )


def _slices(decision: Decision) -> tuple[str, ...]:
    named = [f"{name}={value}" for name, value in sorted((decision.slices or {}).items())[:MAX_SLICES]]
    return tuple([f"{AGENT}={decision.agent}", *named] if decision.agent else named)


def as_line(decision: Decision, outcome: Outcome) -> Decision:
    """The decision with all that its outcome needs in order to be counted again from a file."""
    threshold, labels = outcome.pick.sampling, outcome.labels
    if threshold is not None and threshold != NO_THRESHOLD:
        decision = replace(decision, sample_rate=(_THRESHOLDS - threshold) / _THRESHOLDS)
    if labels is None:
        return decision
    source: LabelSource | None = None
    wrong = None
    if labels.gold is not None:
        source, wrong = "gold", labels.gold.wrong
    elif labels.feedback_wrong is not None and not _has_gold_values(labels):
        source, wrong = "feedback", labels.feedback_wrong  # a line has one source, and feedback gives way
    # The joined targets of parallel calls can hold every pick, though one call was wrong.
    has_target = labels.stated is not None and wrong == _misses(decision.judged_picks, labels.stated)
    return replace(
        decision,
        target=labels.stated if has_target else None,
        wrong=None if has_target else wrong,
        label_source=source,
        judge_wrong=labels.judge,
        judge_name=labels.judge_name,
        routed_ok=labels.routed_ok,
        forced_ok=labels.forced_ok,
        run_wrong=labels.run_gold.wrong if labels.run_gold else None,
        stop_wrong=labels.stop_wrong,
        of_part=labels.of_part,
        asked=labels.asked,
    )


def _has_gold_values(labels: MergedLabels) -> bool:
    values = labels.routed_ok, labels.forced_ok, labels.run_gold, labels.stop_wrong
    return any(value is not None for value in values)


def decision_of(pick: Pick) -> Decision:
    """As much of the decision as was kept."""
    kind, _, name = (pick.unit or "").partition(":")
    trace, span = span_of(pick.event_id) or (pick.trace_id, None)
    names = () if pick.names[:1] in ((DEFERRED,), (SHORTLIST,)) else pick.names
    return Decision(
        chosen=names[0] if names else None,
        also_chosen=names[1:],
        deferred=pick.is_deferred,
        shortlist=pick.shortlist,
        selector=pick.selector,
        tag=pick.tag,
        event_id=pick.event_id,
        query_id=name if kind == "query" else None,
        ts=pick.when,
        trace_id=trace,
        span_id=span,
    )


def details_of(decision: Decision) -> Decision | None:
    """What `with_details` needs beside its pick, if anything."""
    rest = replace(decision, chosen=decision.chosen if decision.deferred else None, **_IN_AN_OUTCOME)
    return None if rest == _NO_DETAILS else rest


def with_details(pick: Pick, details: Decision | None) -> Decision:
    """The whole decision, without its labels. `details` may be more than `details_of` keeps."""
    known = decision_of(pick)
    own = {name: getattr(known, name) for name in _IN_AN_OUTCOME}
    own |= {
        "pool_size": pick.pool_size,
        "forced": pick.forced,
        "unmatched": pick.unmatched,
        "trajectory": pick.trajectory,
        "tool_digests": dict(pick.tool_digests) or None,
    }
    whole = replace(details or known, **own)
    return whole if pick.is_deferred else replace(whole, chosen=known.chosen)


def inline_labels(decision: Decision, received: float) -> tuple[ReceivedLabel, ...]:
    """The label that an event carries on itself, if any."""
    label = Label(*_NO_SUBJECT, *_inline_values(decision))
    own = (ReceivedLabel(label, received, delayed=False),) if slots_of(label) else ()
    return (*own, ReceivedLabel(Label(asked=True), received, delayed=False)) if decision.asked else own


def standing(labels: list[ReceivedLabel]) -> list[ReceivedLabel]:
    """Those that were not withdrawn."""
    if not (withdrawals := [each for each in labels if each.label.withdrawn]):
        return labels
    ends = {each.label.origin: each.when for each in sorted(withdrawals, key=attrgetter("when"))}
    return [each for each in labels if each.when > ends.get(each.label.origin, -math.inf)]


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
    if label.asked:
        slots.append("run_asked" if label.span_id == END_OF_RUN else "asked")
    if source == "gold" and label.run_wrong is not None:
        slots.append("run_wrong")
    if source == "gold" and label.stop_wrong is not None:
        slots.append("stop_wrong")
    return slots


def by_slot(labels: Iterable[ReceivedLabel], names: tuple[str, ...]) -> dict[Slot, list[ReceivedLabel]]:
    """The labels of each slot, with the one that holds last."""
    slots: dict[Slot, list[ReceivedLabel]] = {}
    for entry in _in_order(labels, names):
        for slot in slots_of(entry.label):
            slots.setdefault(slot, []).append(entry)
    return slots


def _in_order(labels: Iterable[ReceivedLabel], names: tuple[str, ...]) -> list[ReceivedLabel]:
    # In a tie the worse news holds, and the content settles the rest, so that order never matters.
    return sorted(
        labels, key=lambda each: (each.when, each.received, says_wrong(each.label, names), _encode(each))
    )


def merged(pick: Pick, labels: Sequence[ReceivedLabel]) -> MergedLabels | None:
    if not labels or (pick.unmatched and not pick.is_pickless):
        return None
    names, holding = pick.names, _NO_HOLDERS.copy()
    golds, prompt = [], []  # the gold labels, and the slots of those that came with the decision
    for entry in labels if len(labels) == 1 else _in_order(labels, names):
        for slot in slots_of(entry.label):
            holding[slot] = entry
            if slot == "gold":
                golds.append(entry)
            if not entry.delayed:
                prompt.append(slot)
    gold = _gold(pick, golds, "gold" not in prompt) if golds else None
    asked, run_asked = holding["asked"] is not _SILENT, holding["run_asked"] is not _SILENT
    feedback, judge = holding["feedback"], holding["judge_wrong"].label.judge_wrong
    forced_ok, pinned = holding["forced_ok"].label.forced_ok, None
    if forced_ok is not None:
        pinned = target_name(names) if pick.forced else gold.target if gold else None
    return MergedLabels(
        len(labels) - asked - run_asked,
        gold,
        0 if len(labels) == 1 else len(labels) - len({id(each) for each in holding.values()} - {id(_SILENT)}),
        judge,
        judge is not None and "judge_wrong" not in prompt,
        None if feedback is _SILENT else says_wrong(feedback.label, names),
        holding["routed_ok"].label.routed_ok,
        forced_ok,
        forced_ok is not None and "forced_ok" not in prompt,
        pinned,
        (golds[-1] if golds else feedback).label.target,
        holding["judge_wrong"].label.judge_name,
        asked,
        None if holding["run_wrong"] is _SILENT else _run_gold(pick, labels, "run_wrong" not in prompt),
        run_asked,
        holding["stop_wrong"].label.stop_wrong,
        holding["run_wrong"].label.of_part or holding["routed_ok"].label.of_part,
    )


def _run_gold(pick: Pick, labels: Sequence[ReceivedLabel], delayed: bool) -> Gold:
    rivals = [
        replace(entry, label=Label(ts=entry.label.ts, wrong=entry.label.run_wrong))
        for entry in labels
        if "run_wrong" in slots_of(entry.label)
    ]
    return _gold(pick, _in_order(rivals, ()), delayed)


def _gold(pick: Pick, rivals: list[ReceivedLabel], delayed: bool) -> Gold:
    holder, names = rivals[-1], pick.names
    target, wrong = holder.label.target, says_wrong(holder.label, names)
    received, delay, corrected = holder.received, _delay(holder, pick), False
    for entry in rivals[:-1]:
        if says_wrong(entry.label, names) == wrong:
            received, delay = min(received, entry.received), min(delay, _delay(entry, pick))
        else:
            corrected = True
    mistaken_for = None
    is_respelt = (
        not wrong and target is not None and names != (target,) and bool(names) and misses(names, target)
    )
    if target is not None and wrong:
        mistaken_for = next((name for name in names if name not in acceptable(target)), NOTHING)
    if target is None and pick.trajectory is not None and pick.trajectory.expected is not None:
        target = pick.trajectory.expected
    elif target is None and not wrong and not (pick.shortlist or pick.is_deferred):
        target = names
    name = target if target is None or isinstance(target, str) else target_name(target)
    return Gold(wrong, name, mistaken_for, received, delayed, delay, corrected, is_respelt)


def says_wrong(label: Label, names: tuple[str, ...]) -> bool:
    target = label.target
    if label.wrong:
        return names != (DEFERRED,)
    return target is not None and names != (target,) and _misses(names, target)


def is_left_off(shortlist: tuple[str, ...], target: Target | None) -> bool | None:
    """Whether a shortlist lacks its target. None if there is no target, or nothing should be picked."""
    return _misses((SHORTLIST, *shortlist), target) if target is not None and misses((), target) else None


def _misses(picks: tuple[str, ...], target: Target) -> bool:
    return misses(picks, target) and misses(picks, respelt(acceptable(target), picks))


def _delay(entry: ReceivedLabel, pick: Pick) -> float:
    # A label is late if it was made late or if it reached us late.
    return max(entry.when - pick.when, entry.received - pick.received, 0.0) if entry.delayed else 0.0


def _margin(scores: dict[str, float], chosen: str | None) -> int | None:
    # The nearest score serves for similarities and distances alike.
    if chosen not in scores or len(scores) < 2:
        return None
    own, ranked = scores[chosen], sorted(scores.values())
    at = bisect_left(ranked, own)
    gap = min(
        own - ranked[at - 1] if at else math.inf, ranked[at + 1] - own if at + 1 < len(ranked) else math.inf
    )
    return max(-_MARGIN_LEVELS, min(math.frexp(gap)[1], _MARGIN_LEVELS)) if gap else -_MARGIN_LEVELS
