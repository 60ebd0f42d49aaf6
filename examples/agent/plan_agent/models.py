"""What the agent asks of a language model, and the two that answer: an endpoint and a script."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import msgspec
import openai
from openai.types.chat import ChatCompletionMessageParam as Message
from openai.types.chat.chat_completion import Choice

from pickwatch.events.errors import BadInputError, PickwatchError
from plan_agent.settings import Settings

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Prompt:
    """`examples` are requests with their replies. With `choices`, the reply is one of them."""

    instruction: str
    request: str
    examples: Sequence[tuple[str, str]] = ()
    choices: Sequence[str] = ()
    max_tokens: int = 24

    def messages(self) -> list[Message]:
        # The request comes last, so that a server can cache all that precedes it.
        messages: list[Message] = [{"role": "system", "content": self.instruction}]
        for request, reply in self.examples:
            messages += [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
        return [*messages, {"role": "user", "content": self.request}]


@dataclass(frozen=True)
class Sample:
    text: str
    mean_logprob: float | None = None


class Model(Protocol):
    stamp: str | None  # what marks every result that comes of this model

    def sample(self, prompt: Prompt, n: int) -> list[Sample]:
        """`n` independent replies. A lone one is the likeliest, since it has no rivals to be checked by."""


class Endpoint:
    """Any server of OpenAI's chat completions."""

    stamp: str | None = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = openai.OpenAI(
            base_url=settings.base_url, api_key=settings.api_key, timeout=_TIMEOUT_SECONDS
        )

    def sample(self, prompt: Prompt, n: int) -> list[Sample]:
        try:
            response = self._client.chat.completions.create(
                model=self._settings.model,
                messages=prompt.messages(),
                n=n,
                temperature=self._settings.temperature if n > 1 else 0,
                max_tokens=prompt.max_tokens,
                logprobs=True,
                top_logprobs=1,
                **self._constraint(prompt.choices),
            )
        except openai.APIError as error:
            raise PickwatchError(f"the model at {self._settings.base_url} failed: {error}") from None
        if len(response.choices) != n:
            raise PickwatchError(
                f"the model gave {len(response.choices)} of {n} samples:"
                " if its server ignores `n`, set AGENT_EVIDENCE=keywords"
            )
        return [Sample(self._text(each, prompt.choices), _mean_logprob(each)) for each in response.choices]

    def _constraint(self, choices: Sequence[str]) -> dict[str, Any]:
        if not choices:
            return {}
        if self._settings.constraint == "grammar":  # llama.cpp's own, and a quarter of the tokens
            return {"extra_body": {"grammar": "root ::= " + " | ".join(map(json.dumps, choices))}}
        schema = {
            "type": "object",
            "properties": {"choice": {"type": "string", "enum": list(choices)}},
            "required": ["choice"],
            "additionalProperties": False,
        }
        form = {"name": "choice", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": form}}

    def _text(self, reply: Choice, choices: Sequence[str]) -> str:
        text = (reply.message.content or "").strip()
        if not choices:
            return text
        # The same lookup serves a bare name and one inside JSON, even JSON that was cut short.
        named = [choice for choice in choices if choice == text or json.dumps(choice) in text]
        if not named and reply.finish_reason != "length":
            raise PickwatchError(
                f"the server ignored AGENT_CONSTRAINT={self._settings.constraint}: a reply names no tool"
            )
        return named[0] if named else ""


class Scripted:
    """Gives the replies that are listed for a request, in turn. It does not know any other."""

    stamp: str | None = "SIMULATED"

    def __init__(self, replies: Mapping[str, Sequence[str]]) -> None:
        self._replies = replies

    def sample(self, prompt: Prompt, n: int) -> list[Sample]:
        replies = self._replies.get(prompt.request) or ["I do not know."]
        allowed = [reply if not prompt.choices or reply in prompt.choices else "" for reply in replies]
        return [Sample(reply) for reply in islice(cycle(allowed), n)]


def model_for(settings: Settings) -> Model:
    if settings.script is None:
        return Endpoint(settings)
    try:
        return Scripted(msgspec.json.decode(Path(settings.script).read_bytes(), type=dict[str, list[str]]))
    except msgspec.DecodeError as error:
        raise BadInputError(f"{settings.script} must map each request to its replies: {error}") from None


def _mean_logprob(reply: Choice) -> float | None:
    tokens = reply.logprobs and reply.logprobs.content
    return fmean(token.logprob for token in tokens) if tokens else None
