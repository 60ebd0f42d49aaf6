"""A run is the picks of one series in one trace. One is drawn, and carries what is known of all."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from pickwatch.events.identity import QUERY_UNIT, hash_rank
from pickwatch.events.model import target_name
from pickwatch.monitor.pipeline.outcome import MergedLabels, Outcome, Pick, Run, RunLabels, Series

RunKey = tuple[str, str, str | None]
_PLAIN: Final = Run()
_UNLABELLED: Final = RunLabels()


def run_key(pick: Pick) -> RunKey:
    return pick.selector, pick.tag, pick.unit


def drawn_in_run(picks: list[Pick]) -> list[Pick]:
    """The picks of one trace, in order of time, each marked with how it stands for its run."""
    marked, begun = picks.copy(), set[Series]()
    for places in _runs(picks):
        first = places[0]
        follows = picks[first].series in begun
        begun.add(picks[first].series)
        if len(places) == 1:
            if follows:
                marked[first] = replace(
                    picks[first], summary=replace(picks[first].summary or _PLAIN, follows=True)
                )
            continue
        drawn = min([(hash_rank(picks[at].event_id), at) for at in places])[1]
        is_query = (picks[first].unit or "").startswith(QUERY_UNIT)
        steps = tuple([picks[at].names for at in places if is_query])
        for at in places:
            if at != drawn and at != first:  # these say no more, so that a growing run does not revise them
                marked[at] = replace(picks[at], is_drawn=False, is_first=False)
                continue
            marked[at] = replace(
                picks[at],
                is_drawn=at == drawn,
                is_first=at == first,
                run_length=len(places),
                run_start=picks[first].ts,
                steps=steps,
                summary=_summary([picks[each] for each in places], follows) if at == drawn else None,
            )
    return marked


def with_run_labels(picks: list[Pick], labels: Sequence[MergedLabels | None]) -> list[Pick]:
    """The marked picks of one trace, with what their labels say of each run."""
    marked = picks.copy()
    for places in _runs(picks):
        if len(places) == 1 or (said := _together([labels[at] for at in places])) == _UNLABELLED:
            continue
        for at in places:
            if picks[at].is_drawn:
                marked[at] = replace(picks[at], summary=replace(picks[at].summary or _PLAIN, labels=said))
            if said.is_stated:
                marked[at] = replace(marked[at], run_is_labelled=True)
    return marked


def speaks_of_run(labels: MergedLabels) -> bool:
    """Whether the labels of a run's only pick say more of the run than of that pick."""
    has_outcome = labels.routed_ok is not None or labels.stop_wrong is not None
    return has_outcome or labels.run_gold is not None or labels.asked or labels.run_asked or labels.of_part


def run_labels(outcome: Outcome) -> RunLabels:
    """For a drawn pick. It may have labels that its trace has not seen, from a report that names no trace."""
    pick, own = outcome.pick, outcome.labels
    if pick.run_length == 1:
        return _UNLABELLED if own is None else _together([own])
    known = (pick.summary or _PLAIN).labels
    if own is None:
        return known or _UNLABELLED
    if known is None or (own.run_gold is not None and not known.is_stated):
        return _together([own, None])
    return known if known.routed_ok is not None else replace(known, routed_ok=own.routed_ok)


def _runs(picks: list[Pick]) -> list[list[int]]:
    runs: dict[RunKey, list[int]] = {}
    for at, pick in enumerate(picks):
        if not (pick.forced or pick.unmatched):
            runs.setdefault(run_key(pick), []).append(at)
    return list(runs.values())


def _summary(picks: list[Pick], follows: bool) -> Run:
    failed = tool_error = False
    for pick in picks:
        if pick.summary is not None:
            failed, tool_error = failed or pick.summary.failed, tool_error or pick.summary.tool_error
    last, repeats = picks[-1].names, len(picks) - len({pick.names for pick in picks})
    return Run(last[0] if len(last) == 1 else target_name(last), repeats, failed, tool_error, follows=follows)


def _together(steps: list[MergedLabels | None]) -> RunLabels:
    """The worst news holds. Picks speak for their run only if all have gold, since one wrong would decide."""
    known = [each for each in steps if each is not None]
    stated = [each.run_gold for each in known if each.run_gold is not None]
    golds = [each.gold for each in known if each.gold is not None]
    stops = [each.stop_wrong for each in known if each.stop_wrong is not None]
    outcomes = [each.routed_ok for each in known if each.routed_ok is not None]
    asked = any(each.run_asked for each in known)
    if not stated and (asked or len(golds) < len(steps)):
        golds = []
    golds += stated
    judged = [each for each in known if each.judge is not None]
    judge = max(judged, key=lambda each: each.judge or 0.0) if judged else None
    return RunLabels(
        any([each.wrong for each in golds] + stops) if golds else None,
        any(each.delayed for each in stated or golds),
        bool(stated),
        asked or (len(steps) == 1 and not stated and known[0].asked),
        any(stops) if stops else None,
        all(outcomes) if outcomes else None,
        judge.judge if judge else None,
        judge.judge_delayed if judge else False,
        judge.judge_name if judge else None,
        any(each.of_part for each in known),
    )
