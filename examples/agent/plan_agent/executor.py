"""Carries out one step, unless the model's samples disagree too much about how."""

from typing import Literal, TypedDict

from opentelemetry import trace

from pickwatch import pinned_tools
from plan_agent import prompts
from plan_agent.evidence import Evidence, Witness
from plan_agent.library import Library, Tool
from plan_agent.telemetry import report_conflict, tracer


class Attempt(TypedDict):
    """Plain values, since it is checkpointed. A tool that had no rival has no `confidence`."""

    step: str
    status: Literal["done", "conflict", "tool_failed"]
    tool: str | None
    output: str | None
    confidence: float | None


class Executor:
    def __init__(self, witness: Witness, library: Library, stamp: str | None) -> None:
        self._witness, self._library, self._stamp = witness, library, stamp

    def attempt(self, step: str) -> Attempt:
        with tracer.start_as_current_span("agent.step"):
            return self._with_a_tool(step) if self._library.tools else self._from_knowledge(step)

    def _from_knowledge(self, step: str) -> Attempt:
        evidence = self._witness.ask(prompts.answering(step))
        if not evidence.trusted:
            return self._conflict(step, evidence)
        confidence = evidence.resolution.good_confidence
        return Attempt(step=step, status="done", tool=None, output=evidence.answer, confidence=confidence)

    def _with_a_tool(self, step: str) -> Attempt:
        # The probe hook comes before the shortlist, so that a probe can force a tool that would be left out.
        offered = pinned_tools(self._library.tools)
        candidates = self._library.shortlist(offered, step)
        if len(candidates) == 1:
            return _run(offered[candidates[0]], step, None)
        evidence = self._witness.ask(prompts.selecting(step, self._library, candidates))
        if evidence.trusted and evidence.answer:
            return _run(offered[evidence.answer], step, evidence.resolution.good_confidence)
        # No tool runs, so no instrumentor can see this decision. Unstated, declining would lower ε.
        trace.get_current_span().set_attributes(
            {"pickwatch.chosen": "", "pickwatch.kind": "tool", "pickwatch.pool_size": len(offered)}
        )
        return self._conflict(step, evidence)

    def _conflict(self, step: str, evidence: Evidence) -> Attempt:
        report_conflict(evidence, self._stamp)
        confidence = evidence.resolution.good_confidence
        return Attempt(step=step, status="conflict", tool=None, output=None, confidence=confidence)


def _run(tool: Tool, step: str, confidence: float | None) -> Attempt:
    try:
        return Attempt(step=step, status="done", tool=tool.name, output=tool.run(step), confidence=confidence)
    except ValueError:  # the step lacks the tool's operands, or they are outside its domain
        return Attempt(step=step, status="tool_failed", tool=tool.name, output=None, confidence=confidence)
