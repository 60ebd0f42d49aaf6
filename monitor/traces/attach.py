"""Which decision of a trace a label is about."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Final

from msgspec.structs import replace

from pickwatch.events.identity import END_OF_RUN
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Label, acceptable
from pickwatch.monitor.pipeline.labels import Slot, by_slot, says_wrong, slots_of
from pickwatch.monitor.pipeline.outcome import Pick, ReceivedLabel
from pickwatch.monitor.traces.facts import Found, SpanFact
from pickwatch.monitor.traces.run_labels import RunLabelling, of_run, of_stop
from pickwatch.monitor.traces.span_tree import SpanTree

# One model response can mix the two, so a label for either kind fits both.
_CALLS: Final = ("tool", "handoff")


class Attached:
    """`labels` has a list for each decision, in the order given."""

    def __init__(self, decisions: int) -> None:
        self.labels: list[list[ReceivedLabel]] = [[] for _ in range(decisions)]
        self.ambiguous: list[ReceivedLabel] = []
        self.waiting: list[ReceivedLabel] = []
        self.unmatched: list[ReceivedLabel] = []  # gold targets with no decision, one for each kind


def labels_on(spans: list[SpanFact]) -> list[ReceivedLabel]:
    """The labels that spans state. Each is dated by its span, so the innermost one holds."""
    return [
        ReceivedLabel(
            replace(span.label, span_id=span.span_id.hex(), ts=span.start), span.received, delayed=False
        )
        for span in spans
        if span.label is not None
    ]


def attach(
    labels: Iterable[ReceivedLabel],
    decisions: Sequence[Found],
    picks: Sequence[Pick],
    parents: dict[bytes, bytes],
    spans: Collection[SpanFact],
) -> Attached:
    """Give each label to its decision. `decisions` and their `picks` are in order of time, then span id."""
    attached = Attached(len(decisions))
    homeless: list[ReceivedLabel] = []
    reach, is_call = _Reach(decisions, parents), [each.decision.kind in _CALLS for each in decisions]
    runs, unseen = RunLabelling(picks, is_call), _unseen_picks(decisions, spans)
    shows_all = bool(spans) and not any(span.is_twin for span in spans)
    for entry in labels:
        label = entry.label
        places, is_around = reach.of(label)
        if unseen and places and reach.begins_unseen(label, places[0], unseen):
            places = []
        if not places:
            is_in_sight = shows_all and (label.span_id is None or bytes.fromhex(label.span_id) in parents)
            (homeless if is_in_sight and _is_gold_target(label) else attached.waiting).append(entry)
        elif label.target is not None:
            first = next((at for at in places if is_call[at]), places[0])
            attached.labels[first].append(entry)
            runs.note_target(label, first)
        elif len(places) == 1:
            # A span around one step of several says nothing of the others.
            label = of_run(label, of_pick_too=True) if is_around and picks[places[0]].is_alone else label
            attached.labels[places[0]].append(replace(entry, label=label))
        elif not (is_around and runs.add(entry, places)):
            attached.ambiguous.append(entry)
    if homeless:
        attached.unmatched = _misses(homeless, attached.labels)
    if decisions and (homeless or attached.waiting):
        _attach_stops(attached, homeless, decisions, spans)
    for at, found in enumerate(decisions):
        if found.decision.also_chosen and len(attached.labels[at]) > 1:
            attached.labels[at] = _merged_calls(attached.labels[at], found, spans)
    for at, entries in runs.by_pick().items():
        attached.labels[at] += entries
    return attached


def _attach_stops(
    attached: Attached, homeless: list[ReceivedLabel], decisions: Sequence[Found], spans: Collection[SpanFact]
) -> None:
    """Gold on a closing answer goes to the call before it, as a verdict on the stop and not on that call."""
    answers = {span.span_id.hex(): span.start for span in spans if span.role == "model" and not span.picks}
    met = {entry.label.target for labels in attached.labels for entry in labels} - {None}
    calls = [
        (each.decision.ts or 0.0, at) for at, each in enumerate(decisions) if each.decision.kind in _CALLS
    ]
    waiting, attached.waiting = attached.waiting, []
    for entry in waiting + homeless:
        label = entry.label
        before = bisect_left(calls, (answers.get(label.span_id or "", 0.0), 0))
        if before and "gold" in slots_of(label) and label.target not in met:
            attached.labels[calls[before - 1][1]].append(replace(entry, label=of_stop(label)))
        elif entry not in homeless:
            attached.waiting.append(entry)


def _unseen_picks(decisions: Sequence[Found], spans: Collection[SpanFact]) -> list[SpanFact]:
    """Calls that were made, and give no decision because their spans hide what they picked."""
    hidden = [span for span in spans if span.gap == "skill_hidden" or span.gap == "tool_name_hidden"]
    described = {span_id for found in decisions for span_id in found.span_ids} if hidden else set()
    return [span for span in hidden if span.span_id not in described]


def _is_gold_target(label: Label) -> bool:
    return label.target is not None and label.label_source != "feedback"


def _misses(homeless: list[ReceivedLabel], joined: list[list[ReceivedLabel]]) -> list[ReceivedLabel]:
    # A target stamped on every span of a run is found once, and its other copies are not misses.
    met = {entry.label.target for labels in joined for entry in labels}
    ranked = by_slot((entry for entry in homeless if entry.label.target not in met), ()).get("gold", [])
    latest = {entry.label.kind: entry for entry in ranked}
    return [entry for entry in latest.values() if entry.label.target]  # with [], picking nothing was right


def _merged_calls(
    labels: list[ReceivedLabel], found: Found, spans: Collection[SpanFact]
) -> list[ReceivedLabel]:
    """Labels on the spans of parallel calls each speak of one call, so the worst of them holds for all."""
    tools = {
        span.span_id.hex(): tuple([skill for _, skill in span.skills if skill]) or span.picks or ()
        for span in spans
        if span.role == "tool" and span.span_id in found.span_ids
    }
    slots = by_slot((entry for entry in labels if entry.label.span_id in tools), found.decision.picks)
    gold, judged = (
        {f.label.span_id or "": f.label for f in slots.get(slot, ())} for slot in ("gold", "judge_wrong")
    )
    changes: dict[Slot, dict[str, Any]] = {}
    if len(gold) > 1:
        wrong = any(says_wrong(label, tools[span_id]) for span_id, label in gold.items())
        union = tuple(sorted({name for label in gold.values() for name in acceptable(label.target or ())}))
        is_whole = all(label.target is not None for label in gold.values())
        changes["gold"] = {"target": union if is_whole else None, "wrong": wrong}
    if len(judged) > 1:
        changes["judge_wrong"] = {"judge_wrong": max(label.judge_wrong or 0.0 for label in judged.values())}
    merged = []
    for entry in labels:
        fields = {
            name: value for slot in changes if entry in slots[slot] for name, value in changes[slot].items()
        }
        merged.append(replace(entry, label=replace(entry.label, **fields)))
    return merged


def fits(label: Label, selector: str | None, tag: str | None) -> bool:
    return label.selector in (None, selector or DEFAULT_SELECTOR) and label.tag in (None, tag or UNTAGGED)


class _Reach:
    """The positions of the decisions that an id names, a span describes, or a span encloses."""

    def __init__(self, decisions: Sequence[Found], parents: dict[bytes, bytes]) -> None:
        self._decisions = decisions
        self._parents = parents
        self._named: dict[str | None, list[int]] = {}
        self._described: dict[bytes, list[int]] = {}
        self._beneath: dict[bytes, list[int]] = {}
        for at, found in enumerate(decisions):
            self._named.setdefault(found.decision.event_id, []).append(at)
            ancestors: set[bytes] = set()
            for span_id in found.span_ids:
                self._described.setdefault(span_id, []).append(at)
                while (span_id := parents.get(span_id, b"")) and span_id not in ancestors:
                    ancestors.add(span_id)
            for ancestor in ancestors:
                self._beneath.setdefault(ancestor, []).append(at)

    def of(self, label: Label) -> tuple[list[int], bool]:
        """The decisions, and whether the label names only something around them."""
        named = self._fitting(label, self._named.get(label.event_id, ()))
        if named:
            return named[:1], False
        span_id = b"" if label.span_id == END_OF_RUN else bytes.fromhex(label.span_id or "")
        described = self._fitting(label, self._described.get(span_id, ()))
        if described or label.event_id is not None:
            return described, False
        # Everything is beneath the root, even where the spans between are missing.
        is_whole_trace = not span_id or self._parents.get(span_id) == b""
        beneath = range(len(self._decisions)) if is_whole_trace else self._beneath.get(span_id, ())
        return self._fitting(label, beneath), True

    def begins_unseen(self, label: Label, first: int, unseen: list[SpanFact]) -> bool:
        """Whether a label is for the first pick of a run, and that pick came before the first decision."""
        found, span_id = self._decisions[first], bytes.fromhex(label.span_id or "")
        if label.event_id is not None or span_id in found.span_ids or (label.kind or "tool") not in _CALLS:
            return False
        tree = SpanTree(self._parents, ())
        return any(
            span.start < (found.decision.ts or 0.0) and span_id in tree.ancestors(span.span_id)
            for span in unseen
        )

    def _fitting(self, label: Label, places: Iterable[int]) -> list[int]:
        kinds = _CALLS if label.kind in _CALLS else (label.kind,)
        return [
            at
            for at in places
            if fits(label, (decision := self._decisions[at].decision).selector, decision.tag)
            and (label.kind is None or decision.kind is None or decision.kind in kinds)
        ]
