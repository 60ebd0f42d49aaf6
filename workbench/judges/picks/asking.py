"""Puts picks to a judge, several at a time and within a budget."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.workbench.judges.formulate.formulations import Formulation
from pickwatch.workbench.judges.formulate.scan import Service
from pickwatch.workbench.judges.picks.prompt import state_of
from pickwatch.workbench.judges.picks.scores import Score, Scores, name_of
from pickwatch.workbench.replay.calling import TIMEOUT, call_each
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.review.conversations import Conversations
from pickwatch.workbench.review.items import Item, Pick
from pickwatch.workbench.shadow.running import Budget

Job = tuple[Item, Pick]
_FAILURES_IN_A_ROW = 10
_NO_OPTION = "the reply was none of the options (a model that reasons needs a larger max_tokens in --request)"
_CHARACTERS_PER_TOKEN = 4
_TOKENS_AROUND = 80  # the question, the chat template and the answer


@dataclass
class Judge:
    """`problems` counts the picks that got no score, by reason. `fields` are laid over each request."""

    service: Service
    formulation: Formulation
    fields: dict[str, Any]
    scores: Scores
    budget: Budget
    name: str = ""
    problems: Counter[str] = field(default_factory=Counter)
    _failures_in_a_row: int = 0
    _is_away: bool = False  # the latest failure may pass

    def __post_init__(self) -> None:
        self.identity = digest([self.service.model, self.formulation, self.fields])
        model = (self.service.model or "judge").rsplit("/", 1)[-1][:100]
        self.name = self.name or f"{model}/{self.formulation.name[:100]}/{self.identity[:6]}"
        if self.scores.names.get(self.name, self.identity) != self.identity:
            raise BadInputError(
                f"{self.name!r} was the name of another model or question, and a sidecar would pool their"
                " scores: give this judge another --name"
            )

    def score(self, item: Item, pick: Pick) -> Score | None:
        return self.scores.get(self.identity, item, pick)

    def unpaid(self, items: Iterable[Item]) -> list[Job]:
        jobs = ((item, pick) for item in items for pick in item.picks if pick.is_plain)
        return [job for job in jobs if self.score(*job) is None]

    def ask_each(
        self, jobs: Sequence[Job], conversations: Conversations, workers: int
    ) -> Generator[Score | None]:
        """Yields after each job."""
        yield from call_each(
            lambda job, _: self._ask(*job, conversations), jobs, workers=workers, timeout=TIMEOUT
        )
        failures = self._failures_in_a_row
        if failures >= _FAILURES_IN_A_ROW or 0 < failures == self.budget.calls:
            self._failures_in_a_row = 0
            kind = UnavailableError if self._is_away else PickwatchError
            raise kind(f"{failures} calls in a row gave no score")

    def _ask(self, item: Item, pick: Pick, conversations: Conversations) -> Score | None:
        if self.budget.is_spent or self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            return None
        conversation = conversations.of(item)
        if conversation.problem:
            self.problems[conversation.problem] += 1
            return None
        state = state_of(conversation, pick.names)
        if not self.budget.take(estimate := tokens_in(state)):
            return None
        try:
            answer, tokens = self.service.ask(self.formulation, name_of(item), state, self.fields)
        except PickwatchError as error:
            self._fail(str(error), is_away=isinstance(error, UnavailableError))
            return None
        self.budget.correct(tokens - estimate if tokens else 0)
        if answer.flagged is None:
            self._fail(_NO_OPTION)
        else:
            self._failures_in_a_row = 0
        # With no log-probabilities, all that is known is the answer.
        wrong = (
            answer.p_flag if answer.p_flag is not None or answer.flagged is None else float(answer.flagged)
        )
        score = Score(
            self.name,
            wrong,
            name_of(item),
            item.selector,
            pick.tag,
            pick.names,
            self.identity,
            answer.flagged,
        )
        self.scores.keep(score)
        return score

    def _fail(self, reason: str, *, is_away: bool = False) -> None:
        self._is_away = is_away
        self.problems[reason] += 1
        self._failures_in_a_row += 1


def tokens_in(state: str) -> int:
    return len(state) // _CHARACTERS_PER_TOKEN + _TOKENS_AROUND
