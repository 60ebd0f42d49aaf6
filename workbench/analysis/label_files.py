"""Labels that reach a comparison of two logs by query, or from a file of their own."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import span_of
from pickwatch.events.model import UNTAGGED, Decision, Label
from pickwatch.monitor.pipeline.by_query import is_by_query
from pickwatch.monitor.traces.attach import fits
from pickwatch.workbench.logs import Records


class ExtraLabels:
    """Labels that were given apart from the logs, and those by query that are found in them."""

    def __init__(self, records: Records) -> None:
        self.by_query: list[Label] = []
        self.in_logs: list[Label] = []
        self._by_decision: list[Label] = []
        self._joined = set[Label]()
        firsts: dict[tuple[str | None, str | None, str], Label] = {}
        for each in records:
            if isinstance(each, Label):
                (self.by_query if is_by_query(each) else self._by_decision).append(each)
            elif each.query_id is not None:
                target = each.target if each.label_source != "feedback" else None
                label = Label(query_id=each.query_id, selector=each.selector, tag=UNTAGGED, target=target)
                firsts.setdefault((each.selector, each.tag, each.query_id), label)
        self.by_query += firsts.values()

    def joined_to(self, records: Records) -> Iterator[Decision | Label]:
        by_id, own = defaultdict[str | None, list[Label]](list), dict[Label, None]()
        for label in self._by_decision:
            by_id[label.event_id or label.trace_id].append(label)
        for record in records:
            if isinstance(record, Label) and is_by_query(record):
                self.in_logs.append(msgspec.structs.replace(record, tag=None))
                continue
            if by_id and isinstance(record, Decision):
                trace_id = record.trace_id or (span_of(record.event_id or "") or [""])[0]
                named = [*by_id.get(record.event_id, ()), *by_id.get(trace_id, ())]
                own.update((label, None) for label in named if fits(label, record.selector, record.tag))
            yield record
        # A target is as true of one version as of the other, but "wrong" is not.
        if unclear := next((each for each in own if each in self._joined and each.target is None), None):
            name = unclear.event_id or unclear.trace_id
            raise BadInputError(f"the label of {name!r} fits both logs: give it a `target`, or a `tag`")
        self._joined.update(own)
        yield from (label for label in self._by_decision if label in own)
