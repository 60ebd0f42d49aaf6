"""Turns answers from the review page into a labelled set, on which `formulate` can measure a judge."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import misses
from pickwatch.workbench.judges.formulate import files
from pickwatch.workbench.judges.picks.prompt import PLAN, state_of
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.records import as_document, as_lines
from pickwatch.workbench.review.answers import Answer
from pickwatch.workbench.review.conversations import Conversations


def write_gold(folder: Path, answers: Sequence[Answer], conversations: Conversations, *, force: bool) -> str:
    """Returns what to do next. The set holds conversations, so only its owner may read it."""
    gold, plan = folder / "gold.jsonl", folder / "formulations.json"
    gold_file = OutputFile(gold, job_of("judge"), force=force)
    conversations.prepare([each.item for each in answers])
    items = {
        (name := f"{each.item.key}-{at}"): files.Item(
            name, state_of(conversation, pick.names), files.Gold(misses(pick.names, each.target))
        )
        for each in answers
        if each.target is not None and not (conversation := conversations.of(each.item)).problem
        for at, pick in enumerate(each.item.picks)
        if pick.is_plain
    }
    if not items:
        raise BadInputError("there is no answer from `pickwatch review` whose conversation can be found")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    gold.touch(0o600)
    gold_file.write(as_lines(items.values()))
    if not plan.exists():  # it is there to be edited
        OutputFile(plan, None, force=False).write(as_document(_as_read(msgspec.to_builtins(PLAN))))
    return (
        f"wrote {len(items):,} labelled picks. Next: pickwatch formulate analyze --gold {gold} --formulations"
        f" {plan} --scan --protocol openai --endpoint URL --out-dir {folder}"
    )


def _as_read(plan: dict[str, list[dict[str, object]]]) -> object:
    """Only a choice may state its options."""
    for each in plan["formulations"]:
        if each["type"] != "choice":
            del each["options"]
    return plan
