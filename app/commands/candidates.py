"""What `shadow` can put a request to: an OpenAI-compatible endpoint, or a Python function."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import msgspec
from cyclopts import Parameter

from pickwatch.collector.client.model import ModelApi
from pickwatch.collector.dialects.common.messages import finish_reasons_in, responses_in
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.outcomes import ending_of, record_responses
from pickwatch.collector.dialects.values import fields_of
from pickwatch.events.calls import Json
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.model import Name, Score
from pickwatch.monitor.traces.duplicate_spans import Selection
from pickwatch.monitor.traces.facts import Origin, SpanFact
from pickwatch.monitor.traces.skills import with_skills
from pickwatch.workbench.repair.selector import Selector
from pickwatch.workbench.replay.calling import Caller, CallError
from pickwatch.workbench.replay.loading import digest, fingerprint, load_function
from pickwatch.workbench.shadow.replies import Reply

KEY_VARIABLE = "PICKWATCH_MODEL_KEY"
_RETURNS = "a name, a list of names, a dict of scores by name, or None"
_HINTS = {404: "check --model, and whether the address should end in /v1"}


class Endpoint:
    def __init__(self, url: str, timeout: float, skill_tools: dict[str, str]) -> None:
        self._options = Options(False, skill_tools)
        self._api = ModelApi("the candidate", url, KEY_VARIABLE, _HINTS, timeout)
        self.name, self.identity = self._api.url, digest([self._api.url, skill_tools])

    def __call__(self, request: Json, _: Caller) -> Reply:
        try:
            completion = self._api.call("/chat/completions", request)
        except PickwatchError as error:
            return Reply(failure=str(error).replace(f" at {self.name}", ""), final=False)
        tokens = fields_of(completion.get("usage")).get("total_tokens")
        tokens = tokens if type(tokens) is int and tokens > 0 else None
        model = digest(completion["model"]) if completion.get("model") else None
        ending = ending_of(finish_reasons_in(completion))
        if ending == "cut":
            return Reply((), tokens, "the reply was cut short by a token limit or a content filter")
        with suppress(BadInputError):
            if ending != "failed" and (choices := responses_in({"choices": completion.get("choices")})):
                # Read as a span is, so that a skill or a handoff has the same name on both sides.
                [fact] = record_responses(
                    SpanFact(b"", 0, Origin(), ending=ending), self._options, choices[:1]
                )
                if (picks := fact.picks and with_skills(fact.picks, Selection(fact))) is None:
                    return Reply((), tokens, "the reply has a call that names no tool or skill")
                return Reply(picks, tokens, has_skills=picks != fact.picks, model=model)
        return Reply((), tokens, "the reply is not a chat completion", final=False)


class Function:
    def __init__(self, name: str) -> None:
        self._function = load_function(name)
        self.name, self.identity = name, fingerprint(name)
        self._shown = set[str]()

    def __call__(self, request: Json, call: Caller) -> Reply:
        try:
            picked = call(self._function, deepcopy(request))
            if isinstance(picked, Mapping):
                scores = msgspec.convert(
                    {name: float(score) for name, score in picked.items()}, dict[Name, Score]
                )
                best, margin = Selector().select(scores)
                return Reply(() if best is None else (best,), margin=margin)
            names = () if picked is None else [picked] if isinstance(picked, str) else picked
            return Reply(msgspec.convert(names, tuple[Name, ...]))
        except (TypeError, ValueError):
            return Reply(failure=f"the function must return {_RETURNS}", final=False)
        except CallError as error:
            # Its text may quote a prompt, so it goes to the terminal and not into the folder.
            failure = (
                f"the function raised {type(error.__cause__).__name__}" if error.__cause__ else str(error)
            )
            if failure not in self._shown:
                self._shown.add(failure)
                print(f"pickwatch: {self.name} failed: {str(error)!r}", file=sys.stderr)
            return Reply(failure=failure, final=False)


Callee = Endpoint | Function


@Parameter(name="*", group="Candidate")
@dataclass(frozen=True, kw_only=True)
class Address:
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible API. Its key is read from PICKWATCH_MODEL_KEY."""
    function: str | None = None
    """MODULE:FUNCTION, sync or async, from a request to a name, a list of names, scores by name or None."""

    def connect(self, timeout: float, skill_tools: dict[str, str]) -> Callee:
        if self.endpoint is not None and self.function is None:
            return Endpoint(self.endpoint, timeout, skill_tools)
        if self.function is not None and self.endpoint is None:
            return Function(self.function)
        raise BadInputError("name the candidate with either --endpoint or --function")
