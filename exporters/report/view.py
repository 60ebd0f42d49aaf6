"""Fills the page from the fields of `pickwatch report --json`."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pickwatch.exporters.report.plots import PoolAxis, RateAxis, trend_paths
from pickwatch.monitor.verdicts.wording import percent

_templates = Environment(
    loader=PackageLoader("pickwatch.exporters", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "percent": lambda share: "–" if share is None else percent(share),
    "count": "{:,}".format,
}


def render(report: Mapping[str, Any], *, source: str) -> bytes:
    pools = {size: each for size, each in report["by_pool_size"].items() if size > 1 and each["counted"]}
    curve = report["trend"]["curve"] if report["trend"] else []
    groups = [*report["by_tag"].values(), *report["by_pool_size"].values()]
    highs = [each["eps_hi"] or 0 for each in groups] + [rate["hi"] for _, rate in curve]
    rates, sizes = RateAxis.up_to(max(highs, default=0)), PoolAxis(list(pools))
    page = _templates.get_template("report/report.html").render(
        report=report,
        source=source,
        pools=pools,
        rates=rates,
        sizes=sizes,
        trend=trend_paths(curve, sizes, rates) if curve else None,
    )
    return page.encode(errors="replace")
