"""Chooses what the page says, and in what order: the blocked first."""

from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from pickwatch.estimators.counts import Verdict
from pickwatch.exporters.history import Present, Trail
from pickwatch.exporters.page.chart import Chart, chart
from pickwatch.monitor.verdicts import wording
from pickwatch.monitor.verdicts.status import Confusion, SeriesStatus, Snapshot

MAX_CARDS = 60
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}

Standing = Literal["block", "wait", "allow", "baseline"]
_STANDINGS: dict[Verdict, Standing] = {
    Verdict.BLOCK: "block",
    Verdict.NEED_MORE_DATA: "wait",
    Verdict.ALLOW: "allow",
}
_SPANS_OF_TIME = ((86_400, "d"), (3_600, "h"), (60, "min"))


@dataclass(frozen=True)
class Card:
    status: SeriesStatus
    standing: Standing
    trail: Trail | None
    rate: Chart | None
    change: Chart | None

    @property
    def blame(self) -> list[tuple[str, Confusion | None]]:
        """Each target that got worse, with the commonest wrong pick for it where that is known."""
        commonest = {each.target: each for each in reversed(self.status.confusions)}
        return [(target, commonest.get(target)) for target in self.status.regressed_targets]


def render(present: Present) -> bytes:
    snapshot = present.snapshot
    baselines = {(status.selector, status.baseline) for status in snapshot.series}
    standings = [(_standing(status, baselines), status) for status in snapshot.series]
    standings.sort(key=lambda pair: (get_args(Standing).index(pair[0]), -(pair[1].last_label or 0) // 3_600))
    cards = [
        _card(status, standing, present.trails.get((status.selector, status.tag)), snapshot)
        for standing, status in standings[:MAX_CARDS]
    ]
    selectors: dict[str, list[Card]] = {}
    for card in cards:
        selectors.setdefault(card.status.selector, []).append(card)
    page = _templates.get_template("index.html").render(
        snapshot=snapshot,
        unready=present.unready,
        count=Counter(standing for standing, _ in standings),
        blocked=[card for card in cards if card.standing == "block"],
        selectors=selectors,
        left_out=len(standings) - len(cards),
    )
    return page.encode()


def asset(name: str) -> bytes:
    return files(__package__).joinpath(name).read_bytes()


def _standing(status: SeriesStatus, baselines: set[tuple[str, str | None]]) -> Standing:
    has_no_rival = status.baseline in (None, status.tag) and (status.selector, status.tag) in baselines
    is_undecided = status.decision is Verdict.NEED_MORE_DATA and status.labels_needed is None
    return "baseline" if has_no_rival and is_undecided else _STANDINGS[status.decision]


def _card(status: SeriesStatus, standing: Standing, trail: Trail | None, snapshot: Snapshot) -> Card:
    if trail is None:
        return Card(status, standing, None, None, None)
    ceiling = {} if snapshot.max_eps is None else {f"max {snapshot.max_eps * 100:.3g}%": snapshot.max_eps}
    rate = chart(trail.rate, ceiling | {"0": 0.0}, floor=0.0)
    change = chart(trail.change, {f"δ +{snapshot.delta * 100:.3g}": snapshot.delta, "0": 0.0})
    return Card(status, standing, trail, rate, change)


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
}
