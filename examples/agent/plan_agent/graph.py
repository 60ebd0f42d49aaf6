"""The agent: planner → executor → replanner, which goes back to the executor or ends."""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph

from pickwatch.estimators.calibration.signals import is_refusal
from pickwatch.events.errors import BadInputError
from plan_agent import prompts
from plan_agent.evidence import Witness
from plan_agent.executor import Attempt, Executor
from plan_agent.library import LIBRARIES, as_operand, operands
from plan_agent.models import Model, Prompt
from plan_agent.settings import Settings
from plan_agent.telemetry import tracer

_LONGEST_QUESTION = 2000


class State(TypedDict, total=False):
    question: str
    plan: list[str]  # the steps that remain
    attempts: Annotated[list[Attempt], operator.add]
    answer: str | None


@dataclass(frozen=True)
class Outcome:
    """With no `answer`, the agent abstained. `stamp` is SIMULATED if a script stood in for the model."""

    answer: str | None
    attempts: list[Attempt]
    stamp: str | None


def checked_question(question: object) -> str:
    if not isinstance(question, str) or not question.strip() or len(question) > _LONGEST_QUESTION:
        raise BadInputError(f"a question is text of 1 to {_LONGEST_QUESTION:,} characters")
    return question.strip()


class Agent:
    def __init__(
        self, model: Model, settings: Settings, checkpoints: BaseCheckpointSaver[Any] | None = None
    ) -> None:
        self._model, self._settings = model, settings
        self._library = LIBRARIES[settings.library]
        self._executor = Executor(Witness(model, settings), self._library, model.stamp)
        graph = StateGraph(State)
        graph.add_sequence(
            [("planner", self._plan), ("executor", self._execute), ("replanner", self._replan)]
        )
        graph.add_edge(START, "planner")
        graph.add_conditional_edges("replanner", lambda state: "executor" if state["plan"] else END)
        self._graph = graph.compile(checkpoints)

    def run(self, question: str, thread_id: str | None = None) -> Outcome:
        """A thread that has a checkpoint goes on from it, and one that has ended gives its outcome again."""
        question = checked_question(question)
        most_attempts = self._settings.max_steps + self._settings.max_replans
        config = RunnableConfig(
            configurable={"thread_id": thread_id or uuid4().hex}, recursion_limit=2 * most_attempts + 2
        )
        durable = self._graph.checkpointer is not None
        begun = self._graph.get_state(config).values.get("question") if durable else None
        if begun not in (None, question):
            raise BadInputError(f"the thread {thread_id!r} belongs to another question")
        pool = {"pickwatch.pool_size": len(self._library.tools)} if self._library.tools else {}
        with tracer.start_as_current_span("agent.run", attributes=pool):
            start = None if begun else State(question=question)
            state = self._graph.invoke(start, config, durability="sync" if durable else None)
        return Outcome(state["answer"], state["attempts"], self._model.stamp)

    def _plan(self, state: State) -> State:
        question, most = state["question"], self._settings.max_steps
        steps = self._lines(prompts.planning(question)) if most > 1 else []
        usable = 1 < len(steps) <= most and _same_operands(" ".join(steps), question)
        return {"plan": steps if usable else [question]}

    def _execute(self, state: State) -> State:
        return {"attempts": [self._executor.attempt(state["plan"][0])]}

    def _replan(self, state: State) -> State:
        last, remaining = state["attempts"][-1], state["plan"][1:]
        if (result := last["output"]) is not None:
            if not remaining:
                return {"plan": [], "answer": result}
            return {
                "plan": [remaining[0].replace(prompts.EARLIER_RESULT, as_operand(result)), *remaining[1:]]
            }
        setbacks = sum(each["status"] != "done" for each in state["attempts"])
        if setbacks > self._settings.max_replans:
            return {"plan": [], "answer": None}
        reworded = next(iter(self._lines(prompts.rewording(last["step"]))), "")
        faithful = reworded and _same_operands(reworded, last["step"])
        return {"plan": [reworded if faithful else last["step"], *remaining]}

    def _lines(self, prompt: Prompt) -> list[str]:
        [reply] = self._model.sample(prompt, 1)
        return (
            []
            if is_refusal(reply.text)
            else [line.strip() for line in reply.text.splitlines() if line.strip()]
        )


def _same_operands(rewritten: str, original: str) -> bool:
    """A small model may drop or invent a number as it rewrites, and would then answer some other question."""
    return sorted(operands(rewritten)) == sorted(operands(original))
