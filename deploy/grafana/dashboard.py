"""Prints the Grafana dashboard as JSON. `make deploy-files` saves it to dashboards/pickwatch.json."""

import json
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    table,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from panels import (
    INSTALLATION,
    SERIES,
    SOURCE,
    band,
    by_tag,
    graph,
    listing,
    names,
    number,
    panel,
    query,
    rate_of,
    setting,
    shares,
    styled,
    timeline,
)

_OPEN_TRACE = {"title": "Open the trace", "url": "${__value.raw}", "targetBlank": True}


def anywhere(metric: str, *more: str, where: str = "") -> str:
    """In every selector and tag, whatever is chosen."""
    return f"max by ({', '.join(('selector', 'tag', *more))}) (pickwatch_{metric}{{{INSTALLATION}{where}}})"


def blocked_in_service() -> str:
    blocked = anywhere("verdict", where=', pickwatch_verdict="block"')
    return f"({blocked} == 1 unless {anywhere('retired')})"


def blocked_now() -> table.Panel:
    series, blocked = "selector, tag", blocked_in_service()
    # A restarted sidecar no longer knows when the verdict began, but Prometheus does.
    starts = f'pickwatch_verdict_start_timestamp_seconds{{{INSTALLATION}, pickwatch_verdict="block"}}'
    since = f"(1000 * max by ({series}) (max_over_time({starts}[7d])) and {blocked} or ({blocked}) * NaN)"
    about_skills = anywhere("blocked_by", where=', check=~"change|worse_targets"')
    thieves = anywhere("target_lost_to", "target", "chosen")
    ranked = f"{anywhere('confusions', 'target', 'chosen')} and {thieves} or {thieves}"
    blame = f"topk by ({series}) (1, ({ranked}) and on ({series}) {about_skills})"
    checks = f"({anywhere('blocked_by', 'check')} * on ({series}) group_left () {since})"
    rows = f"{checks} + on ({series}) group_left (target, chosen) 0 * {blame} or on ({series}) {checks}"
    columns = {
        "tag": "Version",
        "selector": "Selector",
        "Value": "Blocked since",
        "check": "Check",
        "target": "Skill that got worse",
        "chosen": "Picked instead",
    }
    unknown = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult("before the sidecar started")
    )
    as_time = [
        model.DynamicConfigValue("unit", "dateTimeAsIso"),
        model.DynamicConfigValue("mappings", [model.SpecialValueMap(unknown)]),
    ]
    return (
        listing("Blocked now", "Each check that blocks, whatever is chosen above.", 18, rows, columns)
        .height(5)
        .override_by_name("Version", styled("red", cellOptions={"type": "color-background", "mode": "basic"}))
        .override_by_name("Blocked since", as_time)
    )


def verdict_codes() -> str:
    def state(name: str, across: str) -> str:
        return f'{across} by (tag) (pickwatch_verdict{{{SERIES}, pickwatch_verdict="{name}"}})'

    baselines = f'pickwatch_baseline_info{{{INSTALLATION}, selector="$selector"}}'
    is_baseline = f'label_replace(max by (baseline) ({baselines}), "tag", "$1", "baseline", "(.*)")'
    waiting = state("need_more_data", "max")
    return (
        f"3 * ({state('block', 'max')} == 1) or 2 * ({state('allow', 'min')} == 1)"
        f" or ({waiting} unless on (tag) {is_baseline}) or 0 * {waiting}"
    )


def overview() -> list[Any]:
    return [
        number(
            "Blocked",
            "How many versions have the verdict BLOCK, but for retired ones.",
            f"count({blocked_in_service()}) or 0 * {setting('ready')}",
            at_zero="green",
            above="red",
        ),
        blocked_now(),
        number(
            "Replicas ready",
            "With none, this dashboard shows no verdict that can be trusted.",
            f"sum(pickwatch_ready{{{INSTALLATION}}}) or vector(0)",
            at_zero="red",
            above="text",
        ),
        timeline(
            "Verdict",
            "ALLOW when the rise in ε is shown to be under δ, and BLOCK when ε is shown to have risen.",
            verdict_codes(),
            ("baseline", "gray"),
            ("NEED MORE DATA", "yellow"),
            ("ALLOW", "green"),
            ("BLOCK", "red"),
        ),
        listing(
            "Commonest wrong picks",
            "What was needed and what was picked, by gold labels.",
            12,
            f"sort_desc({by_tag('confusions', 'target', 'chosen')})",
            {"tag": "Version", "target": "Needed", "chosen": "Picked", "Value": "Times"},
        ),
    ]


def findings() -> list[Any]:
    return [
        names(
            "Skills that got worse",
            "Against the baseline, with the pick that took the most of the rise.",
            "target_lost_to",
            target="Skill",
            chosen="Loses most to",
        ),
        names("Slices that got worse", "By the attributes of --slice.", "slice_regressed", slice="Slice"),
        names("Agents that got worse", "Where a run has several.", "agent_regressed", agent="Agent"),
        listing(
            "Tools that changed",
            "Since the baseline, or within the tag, with the wrong picks that each has a part in.",
            8,
            f"sort_desc({by_tag('tool_changed', 'tool', 'change', 'within')})",
            {
                "tag": "Version",
                "tool": "Tool",
                "change": "Change",
                "within": "Within",
                "Value": "Wrong picks",
            },
        ).no_value("None"),
        names("Withheld verdicts", "What is wrong with the evidence.", "withheld", kind="Kind"),
        names("Early warnings", "Signs that need no gold label, and prove nothing.", "warning", sign="Sign"),
        names(
            "Traces to look at",
            "One for each common wrong pick. A sidecar needs --link for the links.",
            "example_info",
            target="Needed",
            chosen="Picked",
            id="Trace",
            link="Link",
        )
        .span(24)
        .override_by_name("Link", [model.DynamicConfigValue("links", [_OPEN_TRACE])]),
    ]


def outcomes() -> list[Any]:
    return [
        shares(
            "Task success",
            "The share of runs that succeeded.",
            routed_accuracy="",
            forced_accuracy="with the right pick forced",
        ),
        shares(
            "Deferrals and shortlists",
            "The picks that were accepted, and the shortlists that held the target.",
            pick_coverage="accepted",
            shortlist_recall="recall",
        ),
        graph(
            "How runs go",
            "The share of runs with a wrong step, an error, a loop and so on.",
            8,
            "percentunit",
            query(f"{by_tag('runs_ratio', 'sign')} > 0", "{{tag}} {{sign}}"),
        ).no_value("Nothing to see"),
        graph("Picks in a run", "On average.", 12, "short", query(by_tag("run_steps"), "{{tag}}")),
        graph(
            "ε by pool size",
            "Where a version has picked from pools of several sizes.",
            12,
            "percentunit",
            query(by_tag("pool_size_epsilon_ratio", "pool_size"), "{{tag}}, pool of {{pool_size}}"),
        ).no_value("One size"),
    ]


def evidence() -> list[Any]:
    return [
        band(
            "Change in ε: $tag",
            "The rise over the baseline. A band under δ allows, and otherwise a band above 0 blocks.",
            "epsilon_change",
            "delta_ratio",
            "δ",
        ),
        band(
            "ε: $tag",
            "The share of picks that were wrong. The band holds however often you look.",
            "epsilon",
            "max_epsilon_ratio",
            "ceiling",
        ),
        timeline(
            "Drift",
            "Whether ε is above its earlier level within the same version.",
            by_tag("drift"),
            ("steady", "gray"),
            ("drifting", "orange"),
        ),
        graph(
            "ε since the drift began",
            "Shown only while a version drifts.",
            12,
            "percentunit",
            query(by_tag("drift_epsilon_ratio"), "{{tag}}"),
        ).no_value("No drift"),
    ]


def labels() -> list[Any]:
    standing = f'max by (outcome) (pickwatch_labels{{{INSTALLATION}, outcome!~"joined|replaced"}})'
    needed = (
        query(by_tag("labels_needed"), "{{tag}}").instant(),
        query(by_tag("baseline_labels_needed"), "baseline of {{tag}}").instant(),
    )
    return [
        graph(
            "Label coverage",
            "The share of decisions that have a gold label.",
            8,
            "percentunit",
            query(by_tag("label_coverage_ratio"), "{{tag}}"),
        ),
        panel(bargauge.Panel(), "Labels still needed", "An estimate, for versions that wait.", 8, *needed)
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("yellow"))
        .min(0)
        .no_value("None"),
        graph(
            "Labels with no decision",
            "Pending ones are still within the label wait.",
            8,
            "short",
            query(standing, "{{outcome}}"),
        ),
        graph(
            "Disagreements",
            "The queries on which a paired version differs from its baseline.",
            8,
            "short",
            query(by_tag("disagreements"), "{{tag}}"),
            query(by_tag("disagreements_unanswered"), "{{tag}} with no answer"),
        ).no_value("Not paired"),
    ]


def pipeline() -> list[Any]:
    rates = [
        ("Spans", "Refused and expired spans are lost.", "spans", "outcome"),
        ("Decisions", "Repeats are counted once.", "decisions", "outcome"),
        ("Requests", "To the write ports.", "requests", "outcome"),
        ("Gaps in spans", "Why spans gave no decision or no pool size.", "span_gaps", "reason"),
    ]
    lag = query(f"pickwatch_kafka_lag_records{{{INSTALLATION}}}", "{{instance}}")
    memory = f"process_resident_memory_bytes{{{INSTALLATION}}} and pickwatch_ready{{{INSTALLATION}}}"
    return [
        *(
            graph(title, about, 8, "cps", query(f"{rate_of(metric, label)} > 0", "{{" + label + "}}"))
            for title, about, metric, label in rates
        ),
        graph("Kafka lag", "Records that each replica has yet to read.", 8, "short", lag).no_value(
            "No Kafka"
        ),
        graph("Memory", "Resident, for each replica.", 8, "bytes", query(memory, "{{instance}}")),
    ]


def variable(label: str, among: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({among}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def build() -> model.Dashboard:
    everything = model.VariableOption(True, "All", "$__all")
    selections = f"pickwatch_selections{{{INSTALLATION}"
    board = (
        dashboard.Dashboard("pickwatch")
        .uid("pickwatch")
        .tags(["pickwatch"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        # Outside Kubernetes there is no namespace label, which only ".*" matches.
        .with_variable(
            variable("namespace", "pickwatch_ready").include_all(True).all_value(".*").current(everything)
        )
        .with_variable(variable("job", 'pickwatch_ready{namespace=~"$namespace"}').multi(True))
        .with_variable(variable("selector", selections + "}"))
        .with_variable(
            variable("tag", selections + ', selector="$selector"}')
            .multi(True)
            .include_all(True)
            .current(everything)
        )
    )
    for each in overview():
        board.with_panel(each)
    for row in (findings, evidence, outcomes, labels, pipeline):
        board.with_row(dashboard.Row(row.__name__.capitalize()))
        for each in row():
            board.with_panel(each)
    built = board.build()
    for panel_id, each in enumerate(built.panels or [], 1):
        each.id_val = panel_id
    return built


if __name__ == "__main__":
    print(json.dumps(build(), cls=JSONEncoder, indent=2, sort_keys=True, ensure_ascii=False))
