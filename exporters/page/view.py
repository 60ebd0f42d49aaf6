"""Fills the two pages: the table of all versions, and one version."""

import re
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from pickwatch.estimators.counts import Verdict
from pickwatch.exporters.history import Present, Trail
from pickwatch.exporters.page.chart import Chart, chart
from pickwatch.exporters.page.commands import Commands, Step
from pickwatch.exporters.page.facts import blame, examples_by_mistake, facts_of, hurt, in_short
from pickwatch.exporters.page.listing import ROWS, Filter, Row, listing_of, rows_of
from pickwatch.monitor.verdicts import wording
from pickwatch.monitor.verdicts.checks.causes import sentence_on
from pickwatch.monitor.verdicts.status import SeriesStatus

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_FEW = 4  # rows, which are then shown in full under the table
_SPANS_OF_TIME = ((86_400, "d"), (3_600, "h"), (60, "min"))


@dataclass(frozen=True)
class Card:
    row: Row
    steps: list[Step]
    trail: Trail | None = None
    rate: Chart | None = None
    change: Chart | None = None


def overview(present: Present, commands: Commands, wanted: Filter) -> bytes:
    rows = rows_of(present.with_idle.series)
    listing = listing_of(rows, wanted)
    blocked = [row for row in rows if row.standing == "block"]
    return _render(
        "index.html",
        present,
        commands,
        wanted=wanted,
        listing=listing,
        count=Counter(row.standing for row in rows),
        has_picks=any(row.status.selections for row in rows),
        alarms=[_card(row, present, commands) for row in blocked[:3]],
        shelved=[row for row in rows[len(blocked) :] if row.status.decision is Verdict.BLOCK],
        cards=[_card(row, present, commands) for row in listing.rows] if listing.matching <= _FEW else [],
    )


def version(present: Present, commands: Commands, tag: str, selector: str | None) -> bytes:
    own = [row for row in rows_of(present.with_idle.series) if row.status.tag == tag]
    shown = [row for row in own if selector in (None, row.status.selector)][:ROWS]
    cards = [_card(row, present, commands) for row in shown]
    return _render("version.html", present, commands, tag=tag, cards=cards, others=len(own) - len(shown))


def asset(name: str) -> bytes:
    return files(__package__).joinpath(name).read_bytes()


def _render(name: str, present: Present, commands: Commands, **more: Any) -> bytes:
    page = _templates.get_template(name)
    return page.render(snapshot=present.snapshot, unready=present.unready, commands=commands, **more).encode()


def _card(row: Row, present: Present, commands: Commands) -> Card:
    snapshot, status = present.snapshot, row.status
    others = {s.tag: s for s in snapshot.series if s.selector == status.selector and s.tag != status.tag}
    # A candidate's sheet has its baseline's rows too.
    is_covered = row.is_baseline and any(each.baseline == status.tag for each in others.values())
    needs_none = status.retired or status.idle or is_covered
    steps = [] if needs_none else commands.next_steps(status, others.get(status.baseline or ""))
    if (trail := present.trails.get((status.selector, status.tag))) is None:
        return Card(row, steps)
    ceiling = {} if snapshot.max_eps is None else {f"max {snapshot.max_eps * 100:.3g}%": snapshot.max_eps}
    rate = chart(trail.rate, ceiling | {"0": 0.0}, floor=0.0)
    change = chart(trail.change, {f"δ +{snapshot.delta * 100:.3g}": snapshot.delta, "0": 0.0})
    return Card(row, steps, trail, rate, change)


def _link(status: SeriesStatus, tag: str | None = None) -> str:
    return "version?" + urlencode({"tag": tag or status.tag, "selector": status.selector})


def _span_of_time(seconds: float) -> str:
    size, unit = next((each for each in _SPANS_OF_TIME if seconds >= 2 * each[0]), (1, "s"))
    return f"{max(seconds, 0) // size:.0f}\N{NO-BREAK SPACE}{unit}"


_templates = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "percent": wording.percent,
    "moment": wording.moment,
    "span_of_time": _span_of_time,
    "number": "{:,}".format,
    "of": lambda n, noun: f"{n:,} {noun if n == 1 else noun + 's'}",
    "points": lambda change: f"{change * 100:+.1f}".replace("-", "\N{MINUS SIGN}"),
    "link": _link,
    "facts": lambda status: list(facts_of(status)),
    "blame": blame,
    "hurt": hurt,
    "examples": examples_by_mistake,
    "on_tool": sentence_on,
    "in_short": in_short,
    # Text and code in turn.
    "at_code": re.compile(r"`([^`]+)`").split,
}
