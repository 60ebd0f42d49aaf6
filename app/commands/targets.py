"""`pickwatch targets`: which state deserves its tokens?"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from pickwatch.commands.options import VERDICT_EXIT_CODES
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output import write_lines
from pickwatch.workbench.records import write_document, write_records
from pickwatch.workbench.targets.build import Pricing, pairs_of, targets_of
from pickwatch.workbench.targets.fixtures import read_fixtures
from pickwatch.workbench.targets.train import Evaluation, Judging, train
from pickwatch.workbench.targets.validate import Failure, markdown, read_and_validate

targets = App(name="targets")


@targets.command(name="build", sort_key=0)
def _build(
    fixtures: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    out: Path,
    pricing: Annotated[Pricing | None, Parameter(name="*")] = None,
) -> None:
    """Turn ablations of state into training targets.

    Example: pickwatch targets build fixtures.jsonl --out targets

    Args:
        fixtures: JSONL of fixture/v1, plain or .gz, or - for standard input.
        out: The folder for targets_v2.jsonl and pairwise_targets.jsonl.
    """
    pricing = pricing or Pricing()
    built = [targets_of(fixture, pricing) for fixture in read_fixtures(fixtures)]
    rows = [row for each in built for row in each]
    pairs = [pair for each in built for pair in pairs_of(each, pricing)]
    write_records(out / "targets_v2.jsonl", rows)
    write_records(out / "pairwise_targets.jsonl", pairs)
    print(f"Wrote {len(rows):,} targets and {len(pairs):,} pairs from {len(built):,} fixtures to {out}.")


@targets.command(name="validate", sort_key=1)
def _validate(
    *,
    targets: Path,
    pairwise_targets: Path | None = None,
    out: Path | None = None,
    json: bool = False,
    as_markdown: Annotated[bool, Parameter(name="--markdown")] = False,
) -> None:
    """Check targets for broken invariants, leakage and missing evidence.

    Exits with 0 if they pass, 2 for a hard failure and 1 for an error.

    Example: pickwatch targets validate --targets targets/targets_v2.jsonl --out quality --json --markdown

    Args:
        targets: A targets_v2.jsonl.
        pairwise_targets: Its pairwise_targets.jsonl.
        out: The folder for the reports. With neither format named, it gets both.
        json: Write target_quality.json, or print it if there is no --out.
        as_markdown: Write target_quality.md, or print it if there is no --out.
    """
    if json and as_markdown and out is None:
        raise BadInputError("--json and --markdown together need --out")
    _, validation = read_and_validate(targets, pairwise_targets)
    if out and (json or not as_markdown):
        write_document(out / "target_quality.json", validation)
    if out and (as_markdown or not json):
        write_lines(out / "target_quality.md", [markdown(validation).encode()])
    if json and not out:
        print_json(validation)
    elif as_markdown and not out:
        print(markdown(validation), end="")
    else:
        rows = [("", "Count"), *((name, f"{count:,}") for name, count in validation.counts.items())]
        headline = ("passed", "bold green") if validation.passed else ("FAILED", "bold red")
        print_table(*headline, rows, [*map(_describe, validation.hard_failures), *validation.warnings])
    sys.exit(0 if validation.passed else 2)


@targets.command(name="train", sort_key=2)
def _train(
    *,
    targets: Path,
    out: Path,
    judging: Annotated[Judging | None, Parameter(name="*")] = None,
    json: bool = False,
) -> None:
    """Fit a selector, and promote it if the paired gate allows it over the heuristic on held-out fixtures.

    Exits with 0 for ALLOW, 2 for BLOCK, 3 for NEED MORE DATA and 1 for an error.

    Example: pickwatch targets train --targets targets/targets_v2.jsonl --out selector

    Args:
        targets: A targets_v2.jsonl that passes `validate`.
        out: The folder for the candidate and its evaluation. Only ALLOW writes selector.json there.
        json: Print the evaluation as JSON.
    """
    rows, validation = read_and_validate(targets)
    if not validation.passed:
        raise BadInputError(f"{targets} is not fit to train on. {_describe(validation.hard_failures[0])}")
    training = train(rows, judging or Judging())
    evaluation = training.evaluation
    write_document(out / "candidate.json", training.selector.model)
    write_document(out / "evaluation.json", evaluation)
    for policy, decisions in training.logs.items():
        write_records(out / f"{policy}_decisions.jsonl", decisions)
    if evaluation.decision is Verdict.ALLOW:
        write_document(out / "selector.json", training.selector.model)
    if json:
        print_json(evaluation)
    else:
        _show(evaluation, out / "selector.json")
    sys.exit(VERDICT_EXIT_CODES[evaluation.decision])


def _describe(failure: Failure) -> str:
    return f"{failure.check} ({failure.count:,}): {', '.join(map(repr, failure.examples))}"


def _show(evaluation: Evaluation, promoted: Path) -> None:
    rows = [(f"{evaluation.judged_on:,} held out", "Wrong", "Utility", "Tokens", "Broke a rule", "Overspent")]
    for name, record in (("Heuristic", evaluation.heuristic), ("Selector", evaluation.selector)):
        means = f"{record.mean_utility:.3f}", f"{record.mean_tokens:,.0f}"
        rows.append(
            (name, f"{record.wrong:,}", *means, f"{record.broke_invariants:,}", f"{record.overspent:,}")
        )
    ending = f"Promoted to {promoted}." if evaluation.decision is Verdict.ALLOW else "It was not promoted."
    print_table(evaluation.decision, "bold", rows, [evaluation.reason, *evaluation.notes, ending])
