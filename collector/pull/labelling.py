"""Annotations as labels. People choose what to annotate, so only a drawn sample or a setting makes gold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct, field
from msgspec.structs import replace

from pickwatch.collector.conventions import Conventions, EvaluationUse
from pickwatch.collector.dialects.evaluations import Evaluation, label_of
from pickwatch.collector.pull.source import Annotation, span_id_of
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.events.sheets.answers import check_spelling, first_gap, gap_warning, target_in
from pickwatch.events.sheets.worksheet import CORRECT, TARGET, Row


@dataclass(frozen=True)
class Sheet:
    """A drawn sample that people answer in the backend, with annotations called `answer`."""

    rows: Sequence[Row] = ()
    answer: str = CORRECT
    allow_gaps: bool = False


class Labels(Struct):
    labels: list[Label] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)  # annotations that say nothing of a pick, by name
    problems: list[str] = field(default_factory=list)


class Labeller:
    def __init__(self, conventions: Conventions, sheet: Sheet) -> None:
        self._uses = conventions.evaluations
        self._target_names = {TARGET, f"pickwatch.{TARGET}", conventions.attributes.get(TARGET)}
        self._sheet = sheet
        self._rows = defaultdict[tuple[str | None, str | None], list[Row]](list)
        for row in sheet.rows:
            for span_id in {None, _span_of(row)}:
                self._rows[row.trace_id, span_id].append(row)

    def read(self, annotations: Iterable[Annotation]) -> Labels:
        found = Labels()
        answers: list[tuple[int, Label]] = []
        for annotation in annotations:
            evaluation = annotation.evaluation
            row = self._answered(annotation)
            try:
                if row is None:
                    found.labels.append(self._label(evaluation, self._uses.get(evaluation.name, "feedback")))
                else:
                    answers.append((row.number, self._answer(evaluation, row)))
            except BadInputError as error:
                if row is None and evaluation.name not in self._uses:
                    found.unread[evaluation.name] += 1
                else:
                    found.problems.append(f"annotation on trace {evaluation.subject.trace_id}: {error}")
        gap = first_gap({number for number, _ in answers})
        found.labels += [label for number, label in answers if number < gap or self._sheet.allow_gaps]
        if not self._sheet.allow_gaps and any(number > gap for number, _ in answers):
            found.problems.append(gap_warning(gap))
        return found

    def _answered(self, annotation: Annotation) -> Row | None:
        """The one row whose span or trace a person has answered the sheet's question on."""
        name, subject = annotation.evaluation.name, annotation.evaluation.subject
        is_answer = annotation.by_person and (name == self._sheet.answer or name in self._target_names)
        rows = self._rows.get((subject.trace_id, subject.span_id), [])
        return rows[0] if is_answer and len(rows) == 1 else None

    def _answer(self, evaluation: Evaluation, row: Row) -> Label:
        is_inverted = self._uses.get(evaluation.name, "").endswith("-inverted")
        label = self._label(evaluation, "gold-inverted" if is_inverted else "gold")
        if label.target is not None:
            check_spelling(label.target, row.picks)
        span_id = _span_of(row)
        return replace(label, span_id=span_id, event_id=None if span_id else row.event_id)

    def _label(self, evaluation: Evaluation, use: EvaluationUse) -> Label:
        if evaluation.name not in self._target_names or use not in ("gold", "feedback"):
            return label_of(evaluation, use)
        if (target := target_in(evaluation.word)) is None:
            raise BadInputError(f"`{evaluation.name}` needs the right name as its label")
        return replace(evaluation.subject, target=target, label_source=use)


def _span_of(row: Row) -> str | None:
    backend, _, name = row.event_id.partition(":")
    return row.span_id or (span_id_of(name).hex() if backend in ("phoenix", "langfuse") else None)
