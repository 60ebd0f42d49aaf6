"""The confidence model as an agent or the sidecar uses it, and its JSON file.

CERTAIN and HIGH are the states of a right pick, and MEDIUM, LOW and AMBIGUOUS those of a wrong one. To act on
a resolution, use `good_confidence` and `good_credible_interval`, which give the chance of a right pick. Its
`confidence` and `credible_interval` describe only its `state`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from pickwatch.estimators.calibration.confidence import Resolution, Table
from pickwatch.estimators.calibration.confidence_fit import Axis, levels_of
from pickwatch.estimators.calibration.signals import SAMPLE_SIGNALS, TOP_SCORES, score_signals
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import unit_of
from pickwatch.events.model import DEFAULT_SELECTOR, Decision, Name, Probability
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.output import write_lines

FORMAT = "pickwatch-confidence/v1"
# Other names for the three sample signals.
_ALIASES = dict(zip(("DataQuality", "TaskStatus", "ToolReliability"), SAMPLE_SIGNALS, strict=True))
_FALLING, _RISING = (-1.0, -0.75, -0.5, -0.25, 0.0), (0.0, 0.25, 0.5, 0.75, 1.0)
# Samples that split evenly agree in just under half of their pairs, so trust falls steeply there.
_AGREEMENT = (-1.0, -0.75, -0.5, -0.4999, 0.0)


@dataclass(frozen=True, kw_only=True)
class ConfidenceModel:
    """With no arguments, the untrained model for the signals of repeated samples."""

    signals: tuple[str, ...] = SAMPLE_SIGNALS
    axes: tuple[Axis, ...] = (
        Axis((-1, 0, 0), _AGREEMENT),
        Axis((0, -1, 0), _FALLING),
        Axis((0, 0, 1), _RISING),
    )
    table: Table = field(default_factory=Table.prior)
    top_scores: int = TOP_SCORES
    selector: Name = DEFAULT_SELECTOR
    error_rate: Probability = 0.5
    fitted_on: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if len(self.axes) != self.table.axes or any(len(a.weights) != len(self.signals) for a in self.axes):
            raise BadInputError("the axes must match the table, and each needs a weight for every signal")
        if self.top_scores < 2:
            raise BadInputError("`top_scores` must be at least 2")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            fields = parse_object(Path(path).read_text(encoding="utf-8-sig"))
            if (found := fields.pop("format", None)) != FORMAT:
                raise BadInputError(f"its format is {found!r}, and this version reads {FORMAT!r}")
            if missing := cls.__dataclass_fields__.keys() - fields.keys():
                raise BadInputError(f"it lacks `{min(missing)}`")
            return msgspec.convert(fields, cls, dec_hook=lambda _, concentration: Table(concentration))
        except ValueError as error:
            raise BadInputError(f"{path} is not a model from `pickwatch calibrate`: {error}") from None

    def save(self, path: str | Path) -> None:
        write_lines(path, [self.as_json()])

    def as_json(self) -> bytes:
        fields = msgspec.to_builtins(self, enc_hook=lambda t: t.concentration.tolist(), order="deterministic")
        return msgspec.json.encode({"format": FORMAT, **fields}) + b"\n"

    def signals_of(self, scores: Mapping[str, float] | None, chosen: str | None) -> dict[str, float] | None:
        """The signals in a pick's scores, read as they were when the model was fitted."""
        return score_signals(scores, chosen, self.top_scores)

    def assess(self, signals: Mapping[str, float], *, alpha: float = 0.05) -> Resolution:
        """The model's view of one pick, from its measured signals."""
        with as_bad_input():
            return self.table.resolve_conflict(self._levels(signals), alpha=alpha)

    def should_defer(self, signals: Mapping[str, float] | None, *, below: float) -> bool:
        """Whether the chance that the pick is right is under `below`. A pick with no signals is deferred."""
        if not 0 <= below <= 1:
            raise BadInputError(f"below must be between 0 and 1, not {below}")
        return signals is None or self.assess(signals).good_confidence < below

    def observe(self, signals: Mapping[str, float], outcome: str | bool) -> None:
        """Learn from one more pick: whether it was right, or its state."""
        with as_bad_input():
            self.table.observe(self._levels(signals), outcome)

    def resolve_conflict(self, levels: Mapping[str, float], *, alpha: float = 0.05) -> Resolution:
        """`assess` for signals that are already graded, from 0 (reassuring) to 4."""
        if len(self.signals) != len(self.axes) or any(np.count_nonzero(a.weights) > 1 for a in self.axes):
            raise BadInputError("a latent model has no level for each signal: use `assess`")
        named = {_ALIASES.get(name, name): level for name, level in levels.items()}
        with as_bad_input():
            return self.table.resolve_conflict(self._in_order(named), alpha=alpha)

    def confidence(self, signals: Floats) -> Floats:
        """The chance of a right pick for each row, whose columns are in the order of `self.signals`."""
        return self.table.good_confidence(levels_of(self.axes, signals))

    def was_fitted_on(self, decision: Decision) -> bool:
        return not self.fitted_on.isdisjoint(fingerprints(decision))

    def _levels(self, signals: Mapping[str, float]) -> list[float]:
        return list(levels_of(self.axes, np.array([self._in_order(signals)], float))[0].tolist())

    def _in_order(self, values: Mapping[str, float]) -> list[float]:
        for name in self.signals:
            if name not in values or not np.isfinite(values[name]):
                raise BadInputError(f"the model needs a finite number for the signal {name!r}")
        return [values[name] for name in self.signals]


def fingerprints(decision: Decision) -> Iterator[str]:
    """Digests by which a decision is known again, the surest first. Its content serves if it has no id."""
    if unit := unit_of(decision):
        yield _digest(unit)
    if decision.event_id:
        yield _digest((decision.tag, decision.event_id))
    yield _digest((decision.chosen, decision.ts, sorted((decision.scores or {}).values(), reverse=True)[:2]))


def _digest(key: object) -> str:
    return blake2b(msgspec.msgpack.encode(key), digest_size=8).hexdigest()
