"""Which decision of a trace a label is about."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Label, acceptable
from pickwatch.monitor.facts import Found, SpanFact
from pickwatch.monitor.outcome import Filed, by_slot

# One model response can mix the two, so a label for either kind fits both.
_CALLS = ("tool", "handoff")


class Attached(Struct, gc=False):
    labels: list[list[Filed]]  # for each decision, in the order given
    ambiguous: list[Filed] = field(default_factory=list)
    homeless: list[Filed] = field(default_factory=list)


def labels_on(spans: Iterable[SpanFact]) -> list[Filed]:
    """The labels that spans state. Each is dated by its span, so the innermost one holds."""
    return [
        Filed(replace(span.label, span_id=span.span_id.hex(), ts=span.start), span.received, apart=False)
        for span in spans
        if span.label is not None
    ]


def attach(labels: Iterable[Filed], decisions: Sequence[Found], parents: dict[bytes, bytes]) -> Attached:
    """Give each label to its decision. `decisions` are in order of start time, then span id."""
    attached = Attached([[] for _ in decisions])
    reach = _Reach(decisions, parents)
    for filed in labels:
        label = filed.label
        places = reach.of(label)
        if not places:
            attached.homeless.append(filed)
        elif len(places) > 1 and label.target is None:
            attached.ambiguous.append(filed)
        else:
            first_call = next((at for at in places if decisions[at].decision.kind in _CALLS), places[0])
            attached.labels[first_call].append(filed)
    for at, found in enumerate(decisions):
        if found.decision.also_chosen and len(attached.labels[at]) > 1:
            attached.labels[at] = _merged_calls(attached.labels[at], found)
    return attached


def _merged_calls(labels: list[Filed], found: Found) -> list[Filed]:
    """Gold labels on the spans of parallel calls each speak of one call, so they add up."""
    runs = {span_id.hex() for span_id in found.span_ids} - {found.decision.span_id}
    on_runs = [filed for filed in labels if filed.label.span_id in runs]
    ranked = by_slot(on_runs, found.decision.picks).get("gold", [])
    latest = list({filed.label.span_id: filed.label for filed in ranked}.values())
    if len(latest) < 2:
        return labels
    targets = [label.target for label in latest if label.target is not None]
    target = tuple(sorted({name for each in targets for name in acceptable(each)}))
    wrong = any(label.wrong for label in latest if label.target is None)
    # Where some call has a bare verdict, the union of the others' targets would leave its pick out.
    if len(targets) < len(latest):
        wrong = wrong or any(set(acceptable(each)).isdisjoint(found.decision.picks) for each in targets)
    verdict = (
        {"target": target, "wrong": None} if len(targets) == len(latest) else {"target": None, "wrong": wrong}
    )
    return [
        replace(each, label=replace(each.label, **verdict)) if each in ranked else each for each in labels
    ]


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

    def of(self, label: Label) -> list[int]:
        named = self._fitting(label, self._named.get(label.event_id, ()))
        if named:
            return named[:1]
        span_id = bytes.fromhex(label.span_id or "")
        described = self._fitting(label, self._described.get(span_id, ()))
        if described or label.event_id is not None:
            return described
        # Everything is beneath the root, even where the spans between are missing.
        is_whole_trace = not span_id or self._parents.get(span_id) == b""
        beneath = range(len(self._decisions)) if is_whole_trace else self._beneath.get(span_id, ())
        return self._fitting(label, beneath)

    def _fitting(self, label: Label, places: Iterable[int]) -> list[int]:
        kinds = _CALLS if label.kind in _CALLS else (label.kind,)
        return [
            at
            for at in places
            if fits(label, (decision := self._decisions[at].decision).selector, decision.tag)
            and (label.kind is None or decision.kind is None or decision.kind in kinds)
        ]
