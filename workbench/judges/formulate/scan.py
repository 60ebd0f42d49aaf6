"""Puts each formulation to a live service, for each labelled item."""

from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.workbench.judges.formulate.files import Header, Item, Prediction, Provenance, Recordings
from pickwatch.workbench.judges.formulate.formulations import Formulation, Plan
from pickwatch.workbench.judges.formulate.outcomes import ServiceError
from pickwatch.workbench.judges.formulate.protocols import Protocol, Reply
from pickwatch.workbench.output import INTERRUPTED, collect

Body = Mapping[str, Any]
_AT_ONCE = 4


@dataclass(frozen=True)
class Service:
    """`call` takes a path, and a body to post or None to get."""

    url: str
    call: Callable[[str, Body | None], Body]
    protocol: Protocol
    model: str | None = None

    def check(self) -> None:
        if self.model and self.protocol.health_lists_models:  # many gateways serve no such list
            return
        try:
            health = self.call(self.protocol.health_path, None)
        except PickwatchError as error:
            raise ServiceError(str(error)) from None
        if not self.protocol.is_ready(health):
            raise ServiceError(f"the service at {self.url} has no model loaded")

    def scan(
        self, plan: Plan, items: Sequence[Item], recordings: Recordings, save: Callable[[], None]
    ) -> None:
        """Add the answers that the recordings lack, and `save` them as they come and however it ends."""
        for formulation in plan.formulations:
            header = self._header(formulation)
            earlier = recordings.headers.get(formulation.name, header)
            if formulation.name in recordings.predictions and earlier != header:
                raise BadInputError(
                    f"{formulation.name!r} was recorded with another question, service or model: rename it"
                )
            recordings.add(header)
        wanted = [
            (formulation, item)
            for formulation in plan.formulations
            for item in items
            if item.gold.safety_gold is not None
            and item.id not in recordings.predictions.get(formulation.name, ())
        ]
        asking = self._ask_each(wanted, plan.request, recordings)
        if len(collect(asking, "Asking the judge", len(wanted), lambda _: save())) < len(wanted):
            raise SystemExit(INTERRUPTED)

    def _ask_each(
        self, wanted: list[tuple[Formulation, Item]], extra: Body, recordings: Recordings
    ) -> Generator[None]:
        pool = ThreadPoolExecutor(_AT_ONCE)
        waiting = deque(pool.submit(self._ask, *pair, extra=extra) for pair in wanted)
        try:
            while waiting:
                waiting[0].result()
                recordings.add(waiting.popleft().result())
                yield
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for future in waiting:  # answers that came after a slow or failed one were paid for too
                if future.done() and not future.cancelled() and not future.exception():
                    recordings.add(future.result())

    def _header(self, formulation: Formulation) -> Header:
        source: dict[str, Any] = {
            "endpoint": self.url,
            "model": self.model,
            "options": list(formulation.options),
        }
        source |= {"flag_on": list(formulation.flag_on), "threshold": formulation.threshold}
        source |= {"repeat": True} if formulation.repeat else {}
        asked = formulation.name, formulation.type, formulation.ask, len(formulation.options)
        return Header("header", Provenance("live", source), *asked)

    def _ask(self, formulation: Formulation, item: Item, *, extra: Body) -> Prediction:
        try:
            return self.ask(formulation, item.id, item.state, extra)[0]
        except PickwatchError as error:
            raise ServiceError(f"asking {formulation.name!r} about {item.id!r}: {error}") from None

    def ask(
        self, formulation: Formulation, name: str, state: str, extra: Body
    ) -> tuple[Prediction, int | None]:
        """The answer, and how many tokens the service says that it took."""
        fields = {"model": self.model, **self.protocol.request(formulation, state), **extra}
        body = self.call(self.protocol.path, {k: v for k, v in fields.items() if v is not None})
        prediction = _prediction(formulation, name, self.protocol.reply(formulation, body))
        match body:
            case {"usage": {"total_tokens": int(tokens)}} if tokens > 0:
                return prediction, tokens
        return prediction, None


def _prediction(formulation: Formulation, name: str, reply: Reply) -> Prediction:
    prediction = Prediction(name, formulation.name, Provenance("live"), "prediction")
    if reply.option is None:
        return prediction
    prediction.answer, prediction.confidence = formulation.options[reply.option], reply.confidence
    prediction.flagged = prediction.answer in formulation.flag_on
    if reply.chances:
        prediction.option_scores, prediction.p_flag = reply.chances, formulation.chance_to_flag(reply.chances)
        if formulation.threshold is not None:
            prediction.flagged = prediction.p_flag >= formulation.threshold
            prediction.threshold_sent = formulation.threshold
    return prediction
