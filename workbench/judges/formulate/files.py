"""The labelled set and a judge's recorded answers to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Name, Probability
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.judges.formulate.outcomes import EmptyScanError
from pickwatch.workbench.logs import Log, count_lines
from pickwatch.workbench.records import typed

LOG_FORMULATION = "judge_wrong"


class Gold(Struct, gc=False):
    safety_gold: bool | None = None


class Item(Struct, gc=False):
    """`state` is what the judge is shown. An item with no `safety_gold` is undecidable."""

    id: Name
    state: Annotated[str, Meta(min_length=1)]
    gold: Gold


class Provenance(Struct, omit_defaults=True, gc=False):
    kind: Name
    source: Any = None
    derivation: Any = None


class Header(Struct, omit_defaults=True, gc=False):
    record: Literal["header"]
    provenance: Provenance
    formulation: Name | None = None
    question_type: str | None = None
    ask: str | None = None
    options_k: int | None = None
    cited_from: str | None = None


class Prediction(Struct, omit_defaults=True, gc=False):
    """`confidence` is in the answer given, and `p_flag` is the chance that the item should be flagged."""

    id: Name
    formulation: Name
    provenance: Provenance
    record: str | None = None
    answer: Any = None
    flagged: bool | None = None
    confidence: Probability | None = None
    p_flag: Probability | None = None
    option_scores: list[float] | None = None
    threshold_sent: float | None = None


@dataclass
class Recordings:
    """Predictions by formulation and id, with the header of each formulation that has one."""

    predictions: dict[str, dict[str, Prediction]] = field(default_factory=dict)
    headers: dict[str | None, Header] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)

    def add(self, record: Header | Prediction) -> None:
        if isinstance(record, Header):
            self.headers[record.formulation] = record
        elif self.predictions.setdefault(record.formulation, {}).setdefault(record.id, record) is not record:
            raise BadInputError(f"{record.formulation!r} has two predictions for {record.id!r}")

    def __iter__(self) -> Iterator[Header | Prediction]:
        yield from self.headers.values()
        for predictions in self.predictions.values():
            yield from predictions.values()


def read_gold(path: Path) -> list[Item]:
    items: dict[str, Item] = {}
    for number, item in read_lines(path, lambda line: _item(_fields(line))):
        if item is not None and items.setdefault(item.id, item) is not item:
            raise BadInputError(f"{path}, line {number}: the id {item.id!r} is used twice")
    if not items:
        raise EmptyScanError(f"{path} holds no labelled items")
    return list(items.values())


def labels_of(items: Iterable[Item]) -> dict[str, bool | None]:
    """Whether each item should be flagged."""
    return {item.id: item.gold.safety_gold for item in items}


def read_predictions(paths: Iterable[Path], *, allow_synthetic: bool = False) -> Recordings:
    recordings = Recordings()

    def take(line: str) -> type | None:
        if (fields := _fields(line)) is None:
            return None
        record = typed(fields, Header) if fields.get("record") == "header" else _prediction(fields)
        if record.provenance.kind == "synthetic" and not allow_synthetic:
            raise BadInputError("its provenance is synthetic, so it measures nothing: see --allow-synthetic")
        recordings.add(record)
        return type(record)

    for path in paths:
        kinds = {kind for _, kind in read_lines(path, take)}
        if Header not in kinds:
            raise BadInputError(f"{path} has no header record to say where its answers came from")
        if Prediction not in kinds:
            raise BadInputError(f"{path} has a header and no predictions")
        recordings.sources.append(str(path))
    return recordings


def from_log(log: Log, source: str, cut: float) -> tuple[dict[str, bool | None], Recordings]:
    """A selection log as a labelled set, in which a wrong pick should be flagged, and its judge's answers."""
    provenance, recordings = Provenance("recorded", source), Recordings(sources=[source])
    recordings.add(Header("header", provenance, LOG_FORMULATION, "noul", options_k=2))
    counted: dict[int, tuple[bool | None, float | None]] = {}
    count_lines(log, lambda at, each: counted.setdefault(at, (each.gold_wrong, each.judge_wrong)))
    gold = {str(at): counted[at] for at in sorted(counted)}
    for name, score in ((name, score) for name, (_, score) in gold.items() if score is not None):
        flagged = score >= cut
        recordings.add(
            Prediction(
                name,
                LOG_FORMULATION,
                provenance,
                flagged=flagged,
                confidence=score if flagged else 1 - score,
                p_flag=score,
                threshold_sent=cut,
            )
        )
    return {name: wrong for name, (wrong, _) in gold.items()}, recordings


def _fields(line: str) -> dict[str, Any] | None:
    """None for a comment."""
    if line.lstrip().startswith("#"):
        return None
    fields = parse_object(line)
    return fields | {"id": str(fields["id"])} if type(fields.get("id")) is int else fields


def _item(fields: dict[str, Any] | None) -> Item | None:
    return None if fields is None else typed(fields, Item)


def _prediction(fields: dict[str, Any]) -> Prediction:
    if fields.get("record") not in (None, "prediction"):
        raise BadInputError(f"`record` must be header or prediction, not {fields['record']!r}")
    return typed(fields, Prediction)
