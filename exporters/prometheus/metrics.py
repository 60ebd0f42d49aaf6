"""The metrics of a snapshot."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pickwatch.estimators.counts import Verdict
from pickwatch.exporters.history import Present
from pickwatch.monitor.traces.facts import Gap
from pickwatch.monitor.verdicts.status import RunFigures, SeriesStatus

# The status field behind each gauge. A field that is None gives no sample.
_GAUGES = {
    "epsilon_ratio": ("eps", "The share of decisions that were wrong."),
    "epsilon_lower_ratio": ("eps_lo", "The lower end of the confidence sequence on epsilon."),
    "epsilon_upper_ratio": ("eps_hi", "The upper end of the confidence sequence on epsilon."),
    "epsilon_change_ratio": ("d_eps", "The rise in epsilon over the baseline."),
    "epsilon_change_lower_ratio": ("d_eps_lo", "The lower end of the confidence sequence on the rise."),
    "epsilon_change_upper_ratio": ("d_eps_hi", "The upper end of the confidence sequence on the rise."),
    "drift": ("drift", "1 while epsilon is above its earlier level within this tag."),
    "drift_epsilon_ratio": ("drift_eps", "Epsilon since the drift began."),
    "drift_start_timestamp_seconds": ("drift_since", "About when the drift began."),
    "selections": ("selections", "Decisions seen. A late span can retract one, so this is a gauge."),
    "selections_labelled": ("labelled", "Decisions that have a gold label."),
    "selections_wrong": ("wrong", "Decisions whose gold label says that they were wrong."),
    "selections_counted": ("counted", "Labelled decisions that enter the verdict."),
    "selections_held": ("held", "Labelled decisions that will enter the verdict after the label wait."),
    "selections_judged": ("judged", "Decisions that have a judge's score."),
    "unmatched_traces": ("unmatched", "Traces that have a gold target and show no decision."),
    "invariant_violations": ("violations", "Decisions that broke their required or forbidden lists."),
    "label_coverage_ratio": ("coverage", "The share of unforced decisions that have a gold label."),
    "pick_coverage_ratio": ("pick_coverage", "The share of picks that were accepted, and not deferred."),
    "shortlist_recall_ratio": ("shortlist_recall", "The share of labelled shortlists that hold the target."),
    "last_label_timestamp_seconds": ("last_label", "When the newest gold label was received."),
    "labels_needed": ("labels_needed", "About how many more gold labels of this tag a verdict needs."),
    "baseline_labels_needed": ("baseline_labels_needed", "And about how many more of its baseline."),
    "pairs": ("pairs", "Queries that were put to this tag and to its baseline."),
    "disagreements": ("disagreements", "Those on which the two picked differently."),
    "disagreements_unanswered": ("unanswered", "Disagreements that have no answer yet."),
    "judge_epsilon_ratio": ("judge_eps", "The judge's mean score, which may be biased."),
    "selections_judged_wrong": ("judged_wrong", "Counted wrong picks that also have a judge's score."),
    "judge_recall_ratio": ("judge_recall", "The share of wrong picks that the judge calls wrong."),
    "judge_false_block_ratio": ("judge_false_block", "The share of right picks that the judge calls wrong."),
    "judge_calibration_error_ratio": ("judge_ece", "The judge's expected calibration error against gold."),
    "routed_accuracy_ratio": (
        "routed_accuracy",
        "The share of runs that succeeded with the selector's pick.",
    ),
    "forced_accuracy_ratio": (
        "forced_accuracy",
        "The share of runs that succeeded with the right pick forced.",
    ),
    "wrong_pick_accuracy_ratio": (
        "wrong_pick_accuracy",
        "The share of runs that succeeded after a wrong pick.",
    ),
}

_STATES = {state: state.name.lower() for state in Verdict}
# A row holds the gauge's further labels and the value.
Rows = Callable[[SeriesStatus], Sequence[tuple[str | float, ...]]]
_RUN_SIGNS = [name for name in RunFigures.__struct_fields__ if name not in ("counted", "steps")]


def _one_example_each(status: SeriesStatus) -> dict[tuple[str, str], tuple[str, str]]:
    return {
        (each.target, each.chosen): (each.reference, each.link or "") for each in reversed(status.examples)
    }


_LABELLED_GAUGES: dict[str, tuple[tuple[str, ...], Rows, str]] = {
    "verdict": (
        ("pickwatch_verdict",),
        lambda s: [(name, state is s.decision) for state, name in _STATES.items()],
        "1 for the current verdict and 0 for the other two.",
    ),
    "withheld": (
        ("kind",),
        lambda s: [(kind, 1) for kind in s.withheld],
        "What is wrong with the evidence, where that keeps a verdict back.",
    ),
    "blocked_by": (
        ("check",),
        lambda s: [(check, 1) for check in s.blocked_by],
        "The checks that give the verdict BLOCK.",
    ),
    "retired": ((), lambda s: [(1,)] * s.retired, "1 once the baseline has taken this version's place."),
    "target_lost_to": (
        ("target", "chosen"),
        lambda s: [(each.target, each.lost_to, 1) for each in s.worse_targets[:10] if each.lost_to],
        "For a target that got worse, the wrong pick that took the most of the rise.",
    ),
    "baseline_info": (
        ("baseline",),
        lambda s: [(s.baseline, 1)] if s.baseline else (),
        "The tag that this one is compared with.",
    ),
    "diagnosis_info": (
        ("diagnosis",),
        lambda s: [(s.diagnosis, 1)] if s.diagnosis else (),
        "Whether the skills or the selector are shown to have got worse.",
    ),
    "target_regressed": (
        ("target",),
        lambda s: [(target, 1) for target in s.regressed_targets[:10]],
        "The targets whose epsilon rose over the baseline, the ten surest at most.",
    ),
    "confusions": (
        ("target", "chosen"),
        lambda s: [(each.target_at_step, each.chosen, each.count) for each in s.confusions],
        "The commonest wrong picks.",
    ),
    "example_info": (
        ("target", "chosen", "id", "link"),
        lambda s: [(*pair, *ids, 1) for pair, ids in _one_example_each(s).items()],
        "A trace, or else a query or a decision, in which a confusion can be seen.",
    ),
    "slice_regressed": (
        ("slice",),
        lambda s: [(name, 1) for name in s.regressed_slices[:10]],
        "The slices whose epsilon rose over the baseline, the ten surest at most.",
    ),
    "agent_regressed": (
        ("agent",),
        lambda s: [(name, 1) for name in s.regressed_agents[:10]],
        "The agents whose epsilon rose over the baseline, the ten surest at most.",
    ),
    "tool_changed": (
        ("tool", "change", "within"),
        lambda s: [
            (c.tool, c.change, "tag" if c.since else "release", c.took + c.lost) for c in s.tool_changes
        ],
        "A tool that was added, removed or reworded, and the wrong picks that it has a part in.",
    ),
    "pool_size_epsilon_ratio": (
        ("pool_size",),
        lambda s: [(str(each.pool_size), each.eps) for each in s.by_pool_size],
        "Epsilon at each of the ten commonest pool sizes, where there are several.",
    ),
    "run_steps": (
        (),
        lambda s: [(s.runs.steps,)] if s.runs and s.runs.steps else (),
        "Picks in a run, on average.",
    ),
    "runs_ratio": (
        ("sign",),
        lambda s: [
            (sign, share) for sign in _RUN_SIGNS if (share := getattr(s.runs, sign, None)) is not None
        ],
        "The share of runs that show each sign, such as a wrong step, an error or a loop.",
    ),
    "warning": (
        ("sign",),
        lambda s: [(sign, 1) for sign in s.warnings],
        "Early signs that need no gold label: judge, feedback, margin or mix.",
    ),
}

_TAKEN = ("accepted", "repeated", "refused")
# For each item: the metric, its label, and the values that exist from the start.
_COUNTERS = {
    "spans": ("spans", "outcome", (*_TAKEN, "expired"), "Spans received."),
    "log_records": ("log_records", "outcome", (*_TAKEN, "expired"), "Log records received."),
    "decisions": (
        "decisions",
        "outcome",
        (*_TAKEN, "expired", "revised", "retracted"),
        "Decisions received.",
    ),
    "labels": ("labels_received", "outcome", _TAKEN, "Labels received apart from their decisions."),
    "gaps": ("span_gaps", "reason", get_args(Gap), "Why spans gave no decision or no pool size."),
    "requests": (
        "requests",
        "outcome",
        ("accepted", "invalid", "unauthorized", "too_large", "unavailable", "failed"),
        "Requests to the write ports.",
    ),
    "forwarded": (
        "forwarded_requests",
        "outcome",
        ("sent", "partial", "rejected", "dropped"),
        "OTLP requests passed on to the next backend.",
    ),
    "kafka_records": (
        "kafka_records",
        "outcome",
        ("accepted", "poison", "expired"),
        "Records read from Kafka.",
    ),
    "events_out": ("events_written", "outcome", ("written", "dropped"), "Events for the JSONL log."),
}


class SeriesGauge(NamedTuple):
    name: str
    text: str
    further: tuple[str, ...] = ()  # its labels after the selector and the tag


SERIES_GAUGES = [
    *(SeriesGauge(f"pickwatch_{name}", text) for name, (_, text) in _GAUGES.items()),
    *(SeriesGauge(f"pickwatch_{name}", text, more) for name, (more, _, text) in _LABELLED_GAUGES.items()),
    SeriesGauge(
        "pickwatch_verdict_start_timestamp_seconds",
        "When the current verdict began, if this replica saw it begin.",
        ("pickwatch_verdict",),
    ),
]
_plain_values = attrgetter(*(field for field, _ in _GAUGES.values()))


class SnapshotCollector(Collector):
    def __init__(self, look: Callable[[], Present], *, with_series: bool = True) -> None:
        self._look, self._with_series = look, with_series

    def collect(self) -> Iterator[Metric]:
        present = self._look()
        if self._with_series:
            yield from _series_metrics(present)
        yield from _metrics_of(present)


def rows_of(status: SeriesStatus, began: float | None) -> list[Sequence[tuple[Any, ...]]]:
    """One series' rows for each of `SERIES_GAUGES`."""
    return [
        *[() if value is None else ((value,),) for value in _plain_values(status)],
        *[rows(status) for _, rows, _ in _LABELLED_GAUGES.values()],
        () if began is None else ((_STATES[status.decision], began),),
    ]


def _series_metrics(present: Present) -> list[GaugeMetricFamily]:
    gauges = [
        GaugeMetricFamily(g.name, g.text, labels=["selector", "tag", *g.further]) for g in SERIES_GAUGES
    ]
    for status in present.snapshot.series:
        without_ids = replace(status, examples=())  # the application's own port may be open to anyone
        for gauge, rows in zip(gauges, rows_of(without_ids, present.began(status)), strict=True):
            for *labels, value in rows:
                gauge.add_metric([status.selector, status.tag, *labels], value)
    return gauges


def _metrics_of(present: Present) -> Iterator[Metric]:
    snapshot = present.snapshot
    yield GaugeMetricFamily(
        "pickwatch_ready", "1 while this replica's verdicts can be trusted.", present.unready is None
    )
    for item, (name, label, known, text) in _COUNTERS.items():
        counter = CounterMetricFamily(f"pickwatch_{name}", text, labels=[label])
        for value, count in (dict.fromkeys(known, 0) | snapshot.received.get(item, {})).items():
            counter.add_metric([value], count)
        yield counter
    labels = GaugeMetricFamily("pickwatch_labels", "Labels by where each stands now.", labels=["outcome"])
    for outcome, count in snapshot.labels.items():
        labels.add_metric([outcome], count)
    yield labels
    yield GaugeMetricFamily("pickwatch_delta_ratio", "The largest rise that may ship.", snapshot.delta)
    yield GaugeMetricFamily("pickwatch_max_epsilon_ratio", "The ceiling on epsilon.", snapshot.max_eps)
    yield GaugeMetricFamily(
        "pickwatch_kafka_lag_records", "Records that this replica has yet to read.", snapshot.kafka_lag
    )
