"""Which series the table shows, and in what order: the blocked first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlencode

from msgspec import Meta, Struct
from msgspec.structs import asdict

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts.status import SeriesStatus

ROWS = 50
Standing = Literal["block", "wait", "allow", "baseline", "retired", "idle"]
_ORDER = {standing: at for at, standing in enumerate(get_args(Standing))}
_STANDINGS: dict[Verdict, Standing] = {
    Verdict.BLOCK: "block",
    Verdict.NEED_MORE_DATA: "wait",
    Verdict.ALLOW: "allow",
}


class Filter(Struct, frozen=True):
    q: str = ""
    show: Standing | None = None
    page: Annotated[int, Meta(ge=1)] = 1

    def link(self, **changed: object) -> str:
        fields = asdict(self) | {"page": None} | changed
        return "./?" + urlencode({name: value for name, value in fields.items() if value})


class Row(NamedTuple):
    status: SeriesStatus
    standing: Standing
    is_baseline: bool

    @property
    def verdict(self) -> str:
        return "BASELINE" if self.is_baseline else self.status.decision

    def matches(self, words: Sequence[str]) -> bool:
        status = self.status
        names = (status.tag, status.selector, self.verdict, self.standing, *status.regressed_targets)
        names += (*status.regressed_slices, *status.regressed_agents, *(c.tool for c in status.tool_changes))
        text = " ".join((*names, *status.withheld, *status.warnings, *status.blocked_by)).casefold()
        return all(word in text for word in words)


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    count: Counter[Standing]  # of those that match the words
    matching: int
    page: int
    pages: int


def rows_of(series: Sequence[SeriesStatus]) -> list[Row]:
    baselines = {(status.selector, status.baseline) for status in series}
    rows = [_row(status, baselines) for status in series]
    # By the hour, so that rows do not trade places with every label.
    return sorted(rows, key=lambda row: (_ORDER[row.standing], -((row.status.last_label or 0) // 3_600)))


def listing_of(rows: list[Row], wanted: Filter) -> Listing:
    words = wanted.q.casefold().split()
    found = [row for row in rows if row.matches(words)] if words else rows
    matching = [row for row in found if wanted.show in (None, row.standing)]
    pages = max(-(-len(matching) // ROWS), 1)
    page = min(wanted.page, pages)
    shown, later = matching[(page - 1) * ROWS : page * ROWS], matching[page * ROWS :]
    # However many rows there are, each stands on one page with its baseline.
    baselines = {(row.status.selector, row.status.baseline) for row in shown}
    shown += [row for row in later if (row.status.selector, row.status.tag) in baselines]
    return Listing(shown, Counter(row.standing for row in found), len(matching), page, pages)


def _row(status: SeriesStatus, baselines: set[tuple[str, str | None]]) -> Row:
    has_no_rival = status.baseline in (None, status.tag) and (status.selector, status.tag) in baselines
    is_undecided = status.decision is Verdict.NEED_MORE_DATA and status.labels_needed is None
    is_baseline = has_no_rival and is_undecided and not status.withheld
    if status.idle or status.retired:
        return Row(status, "retired" if status.retired else "idle", is_baseline)
    return Row(status, "baseline" if is_baseline else _STANDINGS[status.decision], is_baseline)
