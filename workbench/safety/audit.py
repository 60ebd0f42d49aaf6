"""Gain bias: how much more a rule seems to gain by its verifier than by the truth."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from pickwatch.estimators.fixed_sample.intervals import z_score
from pickwatch.estimators.sequential.judge import gold_looks_random
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import UNTAGGED, Name
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.verdicts.evidence.arms import arm_of
from pickwatch.monitor.verdicts.evidence.designs import Labels
from pickwatch.workbench.logs import Records, run
from pickwatch.workbench.records import typed, versioned
from pickwatch.workbench.safety.files import Fields, readable_lines

SCHEMA = "audit/v1"
_ALPHA = 0.05
# Wide for any reward or sample, and narrow enough that a weighted sum cannot overflow.
_Gain = Annotated[float, Meta(ge=-1e100, le=1e100)]
_Chance = Annotated[float, Meta(ge=1e-100, le=1)]


@dataclass(frozen=True)
class Bias:
    """`margin` is how far the truth may lie from the estimate. An audit file's figure is taken as it is."""

    estimate: float
    margin: float = 0.0

    @property
    def reach(self) -> float:
        return abs(self.estimate) + self.margin


@dataclass(frozen=True)
class Audit:
    """The bias of each audited rule, by its id, and what is wrong with each record that could not be read."""

    biases: dict[str, Bias]
    unreadable: list[str] = field(default_factory=list)


class _Gains(Struct, kw_only=True):
    verifier_gain: _Gain
    oracle_gain: _Gain | None  # None while it awaits the truth
    inclusion_prob: _Chance = 1.0
    record_id: Name | None = None


class _Record(_Gains, kw_only=True):
    rule: Name


class _MetaRecord(_Record, kw_only=True, rename={"rule": "run_id"}):
    """As agentdescent writes it."""

    schema_version: Literal[1]
    rule: Name


def read_audit(path: str | Path) -> Audit:
    """An audit file, of audit/v1 or as agentdescent 0.7 writes it. A record's last line holds."""
    unreadable: list[str] = []
    records = filter(None, readable_lines(Path(path), _record, unreadable))
    latest = {(each.rule, each.record_id or position): each for position, each in enumerate(records)}
    gaps, weights = defaultdict(list), defaultdict(list)
    for record in latest.values():
        if record.oracle_gain is not None:
            gaps[record.rule].append(record.verifier_gain - record.oracle_gain)
            weights[record.rule].append(1 / record.inclusion_prob)
    return Audit({rule: Bias(fmean(gaps[rule], weights[rule])) for rule in gaps}, unreadable)


def judge_audit(decisions: Records, baseline: str) -> Audit:
    """The audit in a log of judge and gold labels, where a rule's decisions have its id as their tag.

    A rule's gain is the fall in ε from the baseline tag of the same selector.
    """
    gaps = defaultdict[tuple[str, str], list[float]](list)

    def observe(outcome: Outcome, is_probe: bool) -> None:
        if (
            not is_probe
            and outcome.pick.is_drawn
            and (labels := outcome.labels)
            and labels.gold
            and labels.judge is not None
        ):
            gaps[outcome.pick.series].append(labels.judge - labels.gold.wrong)

    counts = run(decisions, "the log", observe).counts
    if all(tag != baseline for (_, tag), _ in counts):
        raise BadInputError(f"the log has no decision with the baseline's tag, {baseline!r}")
    errors = {series: _judge_error(each, counts[series]) for series, each in gaps.items()}
    found = defaultdict(list)
    for (selector, tag), own in errors.items():
        if tag not in (baseline, UNTAGGED) and (base := errors.get((selector, baseline))):
            found[tag].append(Bias(base.estimate - own.estimate, math.hypot(base.margin, own.margin)))
    return Audit({tag: _worst(biases) for tag, biases in found.items()})


def _record(fields: Fields) -> _Record | None:
    if "schema_version" in fields:
        return typed(fields, _MetaRecord)
    return None if fields.get("kind") == "meta_verdict" else versioned(fields, _Record, SCHEMA)


def _judge_error(errors: list[float], counters: Counters) -> Bias:
    """By how much the judge overstates ε, on the decisions that have both labels."""
    if not gold_looks_random(arm_of("", Labels(counters)).scored, alpha=_ALPHA):
        return Bias(fmean(errors), math.inf)
    # One full error each way is added, or a few labels that all agree would look like certainty.
    spread = float(np.std([*errors, -1, 1]))
    return Bias(fmean(errors), z_score(_ALPHA) * spread / math.sqrt(len(errors)))


def _worst(biases: list[Bias]) -> Bias:
    """One bias for a tag that several selectors have, which reaches as far as any of theirs."""
    estimate = max((bias.estimate for bias in biases), key=abs)
    return Bias(estimate, max(bias.reach for bias in biases) - abs(estimate))
