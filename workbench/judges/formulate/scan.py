"""Puts each formulation to a live service, for each labelled item."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.workbench.judges.formulate.files import Header, Item, Prediction, Provenance, Recordings
from pickwatch.workbench.judges.formulate.formulations import Formulation, Plan
from pickwatch.workbench.judges.formulate.outcomes import ServiceError
from pickwatch.workbench.judges.formulate.protocols import Protocol
from pickwatch.workbench.output import with_progress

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
        try:
            health = self.call(self.protocol.health_path, None)
        except PickwatchError as error:
            raise ServiceError(str(error)) from None
        if not self.protocol.is_ready(health):
            raise ServiceError(f"the service at {self.url} has no model loaded")

    def scan(self, plan: Plan, items: Sequence[Item], recordings: Recordings) -> None:
        """Add the answers that the recordings lack. After a failure they hold those that came before it."""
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
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            predictions = pool.map(lambda pair: self._ask(*pair, extra=plan.request), wanted)
            for prediction in with_progress(predictions, "Asking the judge", len(wanted)):
                recordings.add(prediction)
        finally:
            pool.shutdown(cancel_futures=True)

    def _header(self, formulation: Formulation) -> Header:
        source: dict[str, Any] = {
            "endpoint": self.url,
            "model": self.model,
            "options": list(formulation.options),
        }
        source |= {"flag_on": list(formulation.flag_on), "threshold": formulation.threshold}
        asked = formulation.name, formulation.type, formulation.ask, len(formulation.options)
        return Header("header", Provenance("live", source), *asked)

    def _ask(self, formulation: Formulation, item: Item, *, extra: Body) -> Prediction:
        fields = {"model": self.model, **self.protocol.request(formulation, item.state), **extra}
        try:
            body = self.call(self.protocol.path, {k: v for k, v in fields.items() if v is not None})
            reply = self.protocol.reply(formulation, body)
        except PickwatchError as error:
            raise ServiceError(f"asking {formulation.name!r} about {item.id!r}: {error}") from None
        prediction = Prediction(item.id, formulation.name, Provenance("live"), "prediction")
        if reply.option is None:
            return prediction
        prediction.answer, prediction.confidence = formulation.options[reply.option], reply.confidence
        prediction.flagged = prediction.answer in formulation.flag_on
        if reply.chances:
            prediction.option_scores, prediction.p_flag = (
                reply.chances,
                formulation.chance_to_flag(reply.chances),
            )
            if formulation.threshold is not None:
                prediction.flagged = prediction.p_flag >= formulation.threshold
                prediction.threshold_sent = formulation.threshold
        return prediction
