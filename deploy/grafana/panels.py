"""The kinds of query and panel that the dashboard is made of."""

from typing import Any, TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = TypeVar("Panel", bargauge.Panel, stat.Panel, statetimeline.Panel, table.Panel, timeseries.Panel)

SOURCE = model.DataSourceRef("prometheus", "${datasource}")
INSTALLATION = 'namespace=~"$namespace", job=~"$job"'
SERIES = INSTALLATION + ', selector="$selector", tag=~"$tag"'
# The first bands span nearly everything, and would flatten the rest of the graph.
WIDEST_BAND = 0.25


def by_tag(metric: str, *more: str) -> str:
    """Replicas agree, so the greatest stands for them all."""
    return f"max by ({', '.join(('tag', *more))}) (pickwatch_{metric}{{{SERIES}}})"


def setting(metric: str) -> str:
    return f"max(pickwatch_{metric}{{{INSTALLATION}}})"


def rate_of(metric: str, label: str = "outcome") -> str:
    return f"sum by ({label}) (rate(pickwatch_{metric}_total{{{INSTALLATION}}}[$__rate_interval]))"


def query(expression: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend).range()


def panel(blank: Panel, title: str, about: str, width: int, *queries: prometheus.Dataquery) -> Panel:
    for at, each in enumerate(queries):
        blank.with_target(each.ref_id(chr(ord("A") + at)))
    return blank.title(title).description(about).datasource(SOURCE).span(width).height(7)


def graph(title: str, about: str, width: int, unit: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    return (
        panel(timeseries.Panel(), title, about, width, *queries)
        .unit(unit)
        .axis_soft_min(0)
        .show_points(options.VisibilityMode.NEVER)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    )


def listing(title: str, about: str, width: int, expression: str, columns: dict[str, str]) -> table.Panel:
    rows = query(expression).instant().format(PromQueryFormat.TABLE)
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: at for at, name in enumerate(columns)},
        "renameByName": columns,
    }
    organize = model.DataTransformerConfig("organize", options=layout)
    return panel(table.Panel(), title, about, width, rows).show_header(True).with_transformation(organize)


def timeline(title: str, about: str, expression: str, *states: tuple[str, str]) -> statetimeline.Panel:
    """The expression gives the index of a state, which has a name and a colour."""
    names = {
        str(at): model.ValueMappingResult(text, colour, index=at) for at, (text, colour) in enumerate(states)
    }
    return (
        panel(statetimeline.Panel(), title, about, 12, query(expression, "{{tag}}"))
        .mappings([model.ValueMap(names)])
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("gray"))
        .merge_values(True)
        .show_value(options.VisibilityMode.AUTO)
        .legend(common.VizLegendOptions().show_legend(False))
    )


def styled(colour: str, **custom: Any) -> list[model.DynamicConfigValue]:
    fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
    return [fixed, *(model.DynamicConfigValue(f"custom.{name}", value) for name, value in custom.items())]


def band(title: str, about: str, metric: str, limit: str, limit_name: str) -> timeseries.Panel:
    """One panel for each tag, since Grafana fills only between series whose names it knows."""
    bounds = {end: by_tag(f"{metric}_{end}_ratio") for end in ("upper", "lower")}
    is_narrow = f"{bounds['upper']} - {bounds['lower']} < {WIDEST_BAND}"
    ends = [query(f"{bound} and {is_narrow}", end) for end, bound in bounds.items()]
    estimate = query(by_tag(f"{metric}_ratio"), "estimate")
    return (
        graph(title, about, 24, "percentunit", estimate, *ends, query(setting(limit), limit_name))
        .repeat("tag")
        .repeat_direction("h")
        .max_per_row(3)
        .override_by_name("estimate", styled("blue", lineWidth=2))
        .override_by_name("upper", styled("blue", lineWidth=0, fillOpacity=18, fillBelowTo="lower"))
        .override_by_name("lower", styled("blue", lineWidth=0))
        .override_by_name(limit_name, styled("red", lineStyle={"fill": "dash", "dash": [8, 8]}))
    )


def number(title: str, about: str, expression: str, *, at_zero: str, above: str) -> stat.Panel:
    steps = [model.Threshold(None, at_zero), model.Threshold(1, above)]
    return (
        panel(stat.Panel(), title, about, 3, query(expression).instant())
        .height(5)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def names(title: str, about: str, metric: str, **columns: str) -> table.Panel:
    """For a metric whose labels are the news, and whose value is always 1."""
    return (
        listing(title, about, 8, by_tag(metric, *columns), {"tag": "Version", **columns})
        .override_by_name("Value", [model.DynamicConfigValue("custom.hidden", True)])
        .no_value("None")
    )


def shares(title: str, about: str, **metrics: str) -> timeseries.Panel:
    lines = [query(by_tag(f"{metric}_ratio"), "{{tag}} " + legend) for metric, legend in metrics.items()]
    return graph(title, about, 8, "percentunit", *lines).no_value("Not reported")
