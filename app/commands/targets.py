"""`pickwatch targets`: which state deserves its tokens?"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from pickwatch.commands.options import VERDICT_EXIT_CODES
from pickwatch.commands.reading import Force
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.records import as_document, as_lines
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.targets.build import Pricing, pairs_of, targets_of
from pickwatch.workbench.targets.fixtures import read_fixtures
from pickwatch.workbench.targets.measuring import Measurer, ablated
from pickwatch.workbench.targets.train import POLICIES, Evaluation, Judging, train
from pickwatch.workbench.targets.validate import Failure, markdown, read_and_validate

targets = App(name="targets")


@Parameter(name="*", group="Measuring")
@dataclass(frozen=True, kw_only=True)
class Measuring:
    run: str | None = None
    """MODULE:FUNCTION from a fixture's id and the ids of the groups to show, to the quality from 0 to 1."""
    resume: bool = False
    """Keep the runs that this command last made. Pass it only if the agent and its state have not changed."""
    workers: int = 1
    """How many runs go at once."""
    timeout: float = TIMEOUT
    """Seconds for each run."""

    def measurer(self, saved: Path) -> Measurer | None:
        if self.run is None:
            return None
        return Measurer(self.run, saved, resume=self.resume, workers=self.workers, timeout=self.timeout)


_NO_RUNS = Measuring()


@targets.command(name="build", sort_key=0)
def _build(
    fixtures: Path,
    /,
    *,
    out: Path,
    pricing: Annotated[Pricing | None, Parameter(name="*")] = None,
    measuring: Measuring = _NO_RUNS,
    force: Force = False,
) -> None:
    """Turn ablations of state into training targets. With --run, it runs the ablations too.

    Example: pickwatch targets build fixtures.jsonl --run my_agent:score --out targets

    Args:
        fixtures: JSONL of fixture/v1, plain or .gz, or - for standard input.
        out: The folder for targets_v2.jsonl and pairwise_targets.jsonl.
    """
    pricing = pricing or Pricing()
    files = _files(out, ["targets_v2.jsonl", "pairwise_targets.jsonl"], "build", fixtures, force=force)
    given, measurer = read_fixtures(fixtures), measuring.measurer(out / "build_runs.jsonl")
    built = [targets_of(fixture, pricing) for fixture in (ablated(given, measurer) if measurer else given)]
    rows = [row for each in built for row in each]
    pairs = [pair for each in built for pair in pairs_of(each, pricing)]
    files["targets_v2.jsonl"].write(as_lines(rows))
    files["pairwise_targets.jsonl"].write(as_lines(pairs))
    print(f"Wrote {len(rows):,} targets and {len(pairs):,} pairs from {len(built):,} fixtures to {out}.")


@targets.command(name="validate", sort_key=1)
def _validate(
    *,
    targets: Path,
    pairwise_targets: Path | None = None,
    out: Path | None = None,
    json: bool = False,
    as_markdown: Annotated[bool, Parameter(name="--markdown")] = False,
    force: Force = False,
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
    reports = {"target_quality.json": as_document(validation)} if json or not as_markdown else {}
    if as_markdown or not json:
        reports["target_quality.md"] = [markdown(validation).encode()]
    if out:
        for name, file in _files(out, reports, "validate", targets, force=force).items():
            file.write(reports[name])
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
    measuring: Measuring = _NO_RUNS,
    force: Force = False,
    json: bool = False,
) -> None:
    """Fit a selector, and promote it if the paired gate allows it over the heuristic on held-out fixtures.

    Each choice is judged by a run of that very set of groups. If one is missing, --run runs both anew.

    Exits with 0 for ALLOW, 2 for BLOCK, 3 for NEED MORE DATA and 1 for an error.

    Example: pickwatch targets train --targets targets/targets_v2.jsonl --run my_agent:score --out selector

    Args:
        targets: A targets_v2.jsonl that passes `validate`.
        out: The folder for the candidate and its evaluation. Only ALLOW writes selector.json there.
        json: Print the evaluation as JSON.
    """
    rows, validation = read_and_validate(targets)
    if not validation.passed:
        raise BadInputError(f"{targets} is not fit to train on. {_describe(validation.hard_failures[0])}")
    names = [
        "candidate.json",
        "evaluation.json",
        "selector.json",
        *map("{}_decisions.jsonl".format, POLICIES),
    ]
    files = _files(out, names, "train", targets, force=force)
    training = train(rows, judging or Judging(), measuring.measurer(out / "train_runs.jsonl"))
    evaluation = training.evaluation
    files["candidate.json"].write(as_document(training.selector.model))
    files["evaluation.json"].write(as_document(evaluation))
    for policy, decisions in training.logs.items():
        files[f"{policy}_decisions.jsonl"].write(as_lines(decisions))
    if evaluation.decision is Verdict.ALLOW:
        files["selector.json"].write(as_document(training.selector.model))
    if json:
        print_json(evaluation)
    else:
        _show(evaluation, out / "selector.json")
    sys.exit(VERDICT_EXIT_CODES[evaluation.decision])


def _files(
    folder: Path, names: Iterable[str], command: str, source: Path, *, force: bool
) -> dict[str, OutputFile]:
    job = job_of(f"targets {command}", source)
    return {name: OutputFile(folder / name, job, force=force, inputs={"input": source}) for name in names}


def _describe(failure: Failure) -> str:
    return f"{failure.check} ({failure.count:,}): {', '.join(map(repr, failure.examples))}"


def _show(evaluation: Evaluation, promoted: Path) -> None:
    rows = [(f"{evaluation.judged_on:,} held out", "Wrong", "Utility", "Tokens", "Broke a rule", "Overspent")]
    for name, record in (("Heuristic", evaluation.heuristic), ("Selector", evaluation.selector)):
        utility, tokens = record.mean_utility, record.mean_tokens
        means = ("-", "-") if utility is None or tokens is None else (f"{utility:.3f}", f"{tokens:,.0f}")
        rows.append(
            (name, f"{record.wrong:,}", *means, f"{record.broke_invariants:,}", f"{record.overspent:,}")
        )
    ending = f"Promoted to {promoted}." if evaluation.decision is Verdict.ALLOW else "It was not promoted."
    print_table(evaluation.decision, "bold", rows, [evaluation.reason, *evaluation.notes, ending])
