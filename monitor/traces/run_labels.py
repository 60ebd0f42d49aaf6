"""A label on a trace, an agent's span or a closing answer speaks for a run. One of its picks carries it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Final

from msgspec.structs import replace

from pickwatch.events.identity import END_OF_RUN, QUERY_UNIT
from pickwatch.events.model import Label
from pickwatch.monitor.pipeline.labels import Slot, by_slot, says_wrong
from pickwatch.monitor.pipeline.outcome import Pick, ReceivedLabel
from pickwatch.monitor.pipeline.runs import RunKey, run_key

# For each slot, its field and the worst of several values.
_WORST: Final[dict[Slot, tuple[str, Any]]] = {
    "run_wrong": ("run_wrong", max),
    "stop_wrong": ("stop_wrong", max),
    "feedback": ("wrong", max),
    "judge_wrong": ("judge_wrong", max),
    "routed_ok": ("routed_ok", min),
}


def of_run(label: Label, *, of_pick_too: bool = False) -> Label:
    """A gold verdict on a run says that some step was wrong, and not which."""
    if label.label_source == "feedback" or (label.wrong is None and label.target is None):
        return label
    wrong = says_wrong(label, ())
    return (
        replace(label, run_wrong=wrong)
        if of_pick_too
        else replace(label, run_wrong=wrong, wrong=None, target=None)
    )


def of_stop(label: Label) -> Label:
    return Label(span_id=label.span_id, ts=label.ts, stop_wrong=says_wrong(label, ()))


def from_sheet(entry: ReceivedLabel) -> ReceivedLabel:
    """`sample` names a run by its end, where the right target is nothing."""
    label = entry.label
    return (
        replace(entry, label=replace(of_run(label), event_id=None)) if label.span_id == END_OF_RUN else entry
    )


class RunLabelling:
    """Gathers the labels of the runs of one trace, by the pick that is to carry them."""

    def __init__(self, picks: Sequence[Pick], is_call: Sequence[bool]) -> None:
        self._picks, self._is_call = picks, is_call
        self._scopes: dict[tuple[int, ...], list[ReceivedLabel]] = {}
        self._with_outcome: set[int] = set()

    def note_target(self, label: Label, at: int) -> None:
        """An outcome that came with a target stays on that pick, so its corrections must go there too."""
        if label.routed_ok is not None:
            self._with_outcome.add(at)

    def add(self, entry: ReceivedLabel, places: list[int]) -> bool:
        """`places` are the picks beneath the label. Returns whether it is clear which run it is about."""
        picks, label = self._picks, entry.label
        runs: dict[RunKey, list[int]] = {}
        for at in [at for at in places if not picks[at].forced] or places:
            runs.setdefault(run_key(picks[at]), []).append(at)
        # Agents that take turns in a trace may each have made up a conversation. Queries are truly apart.
        subjects = {(tag, unit if (unit or "").startswith(QUERY_UNIT) else None) for _, tag, unit in runs}
        if len(subjects) > 1 or label.forced_ok is not None:
            return False
        # As with a target, the tool picks go first. Whether the task was done concerns every selector.
        main = next((run for run in runs.values() if self._is_call[run[0]]), next(iter(runs.values())))
        for run in runs.values():
            if run is main:
                self._put(replace(entry, label=of_run(label)), run)
            elif label.routed_ok is not None and picks[run[0]].unit == picks[main[0]].unit:
                outcome = Label(ts=label.ts, label_source=label.label_source, routed_ok=label.routed_ok)
                self._put(replace(entry, label=outcome), run)
        return True

    def by_pick(self) -> dict[int, list[ReceivedLabel]]:
        carried: dict[int, list[list[ReceivedLabel]]] = {}
        sizes = Counter([run_key(pick) for pick in self._picks if not pick.forced])
        keys = {run: run_key(self._picks[run[0]]) for run in self._scopes}
        whole = {key for run, key in keys.items() if len(run) >= sizes[key]}
        for run, entries in self._scopes.items():
            if keys[run] not in whole:
                entries = [replace(each, label=replace(each.label, of_part=True)) for each in entries]
            drawn = next((at for at in run if self._picks[at].is_drawn), run[0])
            carried.setdefault(run[0] if run[0] in self._with_outcome else drawn, []).append(entries)
        return {at: _worst_of(scopes) for at, scopes in carried.items()}

    def _put(self, entry: ReceivedLabel, run: list[int]) -> None:
        self._scopes.setdefault(tuple(run), []).append(entry)


def _worst_of(scopes: list[list[ReceivedLabel]]) -> list[ReceivedLabel]:
    """A later label corrects one on the same picks, but good news of a sub-agent does not undo the rest."""
    entries = [entry for scope in scopes for entry in scope]
    if len(scopes) == 1:
        return entries
    slots = [by_slot(scope, ()) for scope in scopes]
    for slot, (field, worst) in _WORST.items():
        if values := [getattr(each[slot][-1].label, field) for each in slots if slot in each]:
            entries = [
                replace(entry, label=replace(entry.label, **{field: worst(values)}))
                if slot in by_slot([entry], ())
                else entry
                for entry in entries
            ]
    return entries
