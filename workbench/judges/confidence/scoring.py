"""Puts a confidence model in front of a monitor, as the judge of one selector.

Each score is a separate label, so it enters a verdict after the label wait. A decision that the model was
fitted on gets none, and neither does one that is spread over several requests. For an event with no
`event_id`, a real judge's score replaces the model's only if it arrives after the event.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pickwatch.events.identity import span_of
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, Label
from pickwatch.monitor.batch import Batch, Destination, Receipt
from pickwatch.monitor.traces.assembly import assemble
from pickwatch.workbench.judges.confidence.model import ConfidenceModel

# The latest label holds. Dated at the dawn of the epoch, ours yield to any real judge's, in any order.
_WITHOUT_SIGNALS_TS, _WITH_SIGNALS_TS = 1.0, 2.0
# The judge-assisted bets set about this share of a score's square against each gold label.
_STAKE_ON_SQUARE = 0.6
_LARGEST_SIGNAL = 1e100  # weighted sums of them stay finite


def judge_score(chance_wrong: float) -> float:
    """The score from which those bets get back the chance itself. Sent as it is, it would save no labels."""
    return round(math.sqrt(min(max(chance_wrong, 0) / _STAKE_ON_SQUARE, 1)), 4)


class Scoring(Destination):
    """The model never learns here: a judge that moved with the gold labels would void the guarantee."""

    def __init__(self, destination: Destination, model_file: Path) -> None:
        self._destination = destination
        self._model = ConfidenceModel.load(model_file)

    def ingest(self, batches: Sequence[Batch]) -> list[Receipt]:
        receipts = self._destination.ingest([self._scored(batch) for batch in batches])
        return [replace(receipt, size=batch.size) for batch, receipt in zip(batches, receipts, strict=True)]

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        self._destination.count(item, outcome, amount)

    def _scored(self, batch: Batch) -> Batch:
        decisions = [*batch.decisions]
        for trace in batch.reading.traces if batch.reading else ():
            decisions += [found.decision for found in assemble(trace.trace_id, trace.parents, trace.spans)]
        places = [at for at, decision in enumerate(decisions) if self._is_ours(decision)]
        labels = []
        for at, label in zip(places, self._labels([decisions[at] for at in places]), strict=True):
            if label.event_id is None:  # no label can name it, so it carries the score itself
                decisions[at] = replace(decisions[at], judge_wrong=label.judge_wrong)
            else:
                labels.append(label)
        return replace(batch, decisions=decisions[: len(batch.decisions)], labels=[*batch.labels, *labels])

    def _is_ours(self, decision: Decision) -> bool:
        return (
            (decision.selector or DEFAULT_SELECTOR) == self._model.selector
            and decision.judge_wrong is None
            and not (decision.forced or decision.deferred)
            and not self._model.was_fitted_on(decision)
        )

    def _signals(self, decision: Decision) -> dict[str, float] | None:
        """Those of its scores and those that it states, or None unless they are all that the model needs."""
        signals = (self._model.signals_of(decision.scores, decision.chosen) or {}) | (decision.signals or {})
        return (
            signals
            if all(abs(signals.get(name, math.inf)) <= _LARGEST_SIGNAL for name in self._model.signals)
            else None
        )

    def _labels(self, decisions: list[Decision]) -> list[Label]:
        model = self._model
        found = [self._signals(decision) for decision in decisions]
        rows = [[signals[name] for name in model.signals] for signals in found if signals]
        chances = iter((1 - model.confidence(np.array(rows))).tolist() if rows else ())
        # Picks without signals, such as abstentions, are wrong at a rate of their own. Left unscored, they
        # would weigh less in the judge-assisted bets than the rest, and ε would be misjudged.
        return [
            _label(decision, next(chances), _WITH_SIGNALS_TS)
            if signals
            else _label(decision, model.error_rate, _WITHOUT_SIGNALS_TS)
            for decision, signals in zip(decisions, found, strict=True)
        ]


def _label(decision: Decision, chance_wrong: float, ts: float) -> Label:
    label = Label(event_id=decision.event_id, ts=ts, judge_wrong=judge_score(chance_wrong))
    if span_of(decision.event_id or ""):
        return label  # the id is unique, and a late span may yet change the tag
    return replace(label, selector=decision.selector or DEFAULT_SELECTOR, tag=decision.tag or UNTAGGED)
