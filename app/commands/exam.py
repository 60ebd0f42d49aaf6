"""`pickwatch exam`: stamp a learned rule from the gate's verdict."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.estimators.counts import Verdict
from pickwatch.workbench.display import print_json
from pickwatch.workbench.logs import read_logs
from pickwatch.workbench.safety.exam import MAX_FLAGS, examine


def exam(
    before: Path,
    after: Path | None = None,
    /,
    *,
    archive: Annotated[Path, Parameter(env_var="PICKWATCH_ARCHIVE")],
    rule: str,
    max_flags: int = MAX_FLAGS,
    delta: float = 0.02,
    alpha: float = 0.05,
    paired: bool = False,
    selector: str | None = None,
    baseline: str | None = None,
    current: str | None = None,
    json: bool = False,
) -> None:
    """Stamp a rule from the gate: ALLOW passes it, BLOCK flags it, and flags on fresh evidence demote it.

    Exits with 0 for a pass, 2 if the rule is flagged or demoted, 3 for no verdict and 1 for an error.

    Example: pickwatch exam without.jsonl with.jsonl --archive rules.jsonl --rule prefer-search

    Args:
        before: Decisions made without the rule.
        after: Decisions made with it. Leave it out to compare two tags of one log.
        archive: A JSONL file of rules, or a folder that agentdescent wrote.
        rule: The id of the rule to stamp.
        max_flags: How many flags in a row demote a rule.
        delta: The largest rise in ε that passes.
        alpha: One minus the confidence.
        paired: The logs replay the same queries.
        selector: Read only this selector's decisions.
        baseline: The tag of the decisions made without the rule.
        current: The tag of those made with it. With one log, it is the rule's id unless given.
        json: Print the whole result as JSON.
    """
    current = current or (rule if after is None else None)
    windows = read_logs(before, after, selector=selector, baseline=baseline, current=current)
    result = examine(archive, rule, *windows, max_flags=max_flags, delta=delta, alpha=alpha, paired=paired)
    if json:
        print_json(result)
    else:
        print(f"{rule!r} is {result.exam or 'unexamined'}. {result.reason}")
        print(f"{result.gate.decision}: {result.gate.reason}", *result.gate.notes, sep="\n")
    if result.exam in ("flagged", "demoted"):
        sys.exit(2)
    sys.exit(0 if result.gate.decision is Verdict.ALLOW else 3)
