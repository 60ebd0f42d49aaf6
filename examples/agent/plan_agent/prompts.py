"""All that the agent says to the model. It is short and led by examples, so that a small one can follow."""

from collections.abc import Sequence

from plan_agent.library import Library
from plan_agent.models import Prompt

EARLIER_RESULT = "the result"
_PLAN_TOKENS = 64


def planning(question: str) -> Prompt:
    examples = [
        ("What is 2 plus 3?", "What is 2 plus 3?"),
        ("Add 4 and 5, then multiply by 6.", f"Add 4 and 5.\nMultiply {EARLIER_RESULT} by 6."),
        ("Who wrote Emma?", "Who wrote Emma?"),
        (
            "Multiply 2 by 8 and take the square root.",
            f"Multiply 2 by 8.\nTake the square root of {EARLIER_RESULT}.",
        ),
    ]
    instruction = "Split the request into steps, one on each line. Do not answer it."
    return Prompt(instruction, question, examples, max_tokens=_PLAN_TOKENS)


def rewording(step: str) -> Prompt:
    examples = [
        ("Reword: Put 8 and 1 together.", "What is 8 plus 1?"),
        ("Reword: Name the author behind Emma.", "Who wrote Emma?"),
    ]
    instruction = "Reword the request as one plain question. Do not answer it."
    return Prompt(instruction, f"Reword: {step}", examples, max_tokens=_PLAN_TOKENS)


def selecting(step: str, library: Library, candidates: Sequence[str]) -> Prompt:
    """It lists the whole library whatever the candidates, so that the server's cache of it stays good."""
    tools = library.tools.values()
    listing = "\n".join(f"{tool.name}: {tool.description}" for tool in tools)
    instruction = f"Reply with the name of the tool for the request. Tools:\n{listing}"
    return Prompt(instruction, step, [(tool.example, tool.name) for tool in tools], candidates)


def answering(step: str) -> Prompt:
    examples = [
        ("Who wrote Emma?", "Jane Austen"),
        ("What is 2 plus 3?", "5"),
        ("What colour is snow?", "White"),
    ]
    return Prompt("Give only the answer, in a few words.", step, examples)


def recalling(question: str, memory: Sequence[str]) -> Prompt:
    examples = [
        (
            "Notes:\nWho wrote Emma? Jane Austen\nWhat is 2 plus 3? 5\nQuestion: Who wrote Emma?",
            "Jane Austen",
        ),
        ("Notes:\nAdd 40 and 2. 42\nHalve 18. 9\nQuestion: Halve 18.", "9"),
    ]
    request = "\n".join(["Notes:", *memory, f"Question: {question}"])
    return Prompt("Give only the answer, from the notes.", request, examples, max_tokens=12)
