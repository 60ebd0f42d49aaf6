"""`pickwatch gate`: may this version ship?"""

import sys
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError

from pickwatch.commands.options import VERDICT_EXIT_CODES, VERDICT_STYLES
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Duration
from pickwatch.monitor.verdicts.details import sentences_on
from pickwatch.workbench.analysis import gate as workbench
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.logs import read_labels, read_logs

_FOR_A_SIDECAR = {"server", "tag", "wait", "timeout"}
_FOR_EITHER = {"selector", "baseline", "json"}


def _refuse(error: CycloptsError) -> NoReturn:
    """Cyclopts would exit with 2 on a usage error, which here means BLOCK."""
    raise BadInputError(str(error))


def _one_source(**given: object) -> None:
    """A sidecar judges by its own settings, so a --delta that it would ignore must not pass unnoticed."""
    is_remote = "server" in given
    for name in sorted(given.keys() - _FOR_EITHER):
        if (name in _FOR_A_SIDECAR) != is_remote:
            option = "a log" if name in ("before", "after") else f"--{name.replace('_', '-')}"
            raise BadInputError(f"{option} {'does not go with' if is_remote else 'needs'} --server")


gate = App(
    name="gate",
    help_epilogue="Exits with 0 for ALLOW, 2 for BLOCK, 3 for NEED MORE DATA and 1 for an error.",
    error_formatter=_refuse,
    validator=_one_source,
)


@gate.default
def _gate(
    before: Path | None = None,
    after: Path | None = None,
    /,
    *,
    delta: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "anytime",
    paired: bool = False,
    labels: list[Path] | None = None,
    renamed: list[str] | None = None,
    forced_tol: float = 0.02,
    min_coverage: float = 0.5,
    defer_cost: float = 0.2,
    block_regressed_targets: bool = False,
    trust: list[str] | None = None,
    tolerance: list[str] | None = None,
    link: str | None = None,
    selector: str | None = None,
    baseline: str | None = None,
    current: str | None = None,
    server: str | None = None,
    tag: str | None = None,
    wait: bool = False,
    timeout: str = "1h",
    json: bool = False,
) -> None:
    """Say from two logs, or from a running sidecar, whether a new version may ship.

    Example: pickwatch gate before.jsonl after.jsonl --paired --labels sheet.csv

    Example: pickwatch gate --server 127.0.0.1:9464 --tag v2 --wait

    Args:
        before: The baseline's decisions: JSONL, plain or .gz, or - for standard input. Or a folder with
            before.jsonl, after.jsonl and perhaps labels.jsonl, which is always paired.
        after: The candidate's decisions. Leave it out to compare two tags of one log.
        delta: The largest rise in ε that may ship.
        alpha: One minus the confidence. Half of it bounds a wrong ALLOW, and half a wrong BLOCK.
        mode: `anytime` holds however often you run it as the logs grow. `fixed` holds for one look.
        paired: The logs replay the same queries, matched by query_id, event_id or, with no ids, position.
        labels: A file of labels, or a filled sheet from `pickwatch sample`. It may be repeated.
        renamed: A tool that has a new name, as OLD=NEW. It may be repeated.
        forced_tol: The largest fall in forced accuracy that may ship, when both logs have forced_ok.
        min_coverage: The least share of its picks that a version which defers must accept.
        defer_cost: What a deferral costs, where a wrong pick costs 1.
        block_regressed_targets: BLOCK when any one target got worse, and not only by 25 points or more.
        trust: Overrule this kind of objection, as `withheld` in --json names it. It may be repeated.
        tolerance: The share of runs that one guard lets change, as in failed_runs=0.01. It may be repeated.
        link: The address of a trace, with {trace_id}, {span_id} or {event_id} in it, for the examples.
        selector: Read only this selector's decisions.
        baseline: Take this tag as the baseline.
        current: Read only this tag for the candidate.
        server: Ask the sidecar at this --metrics address, in place of reading logs.
        tag: The version to ask the sidecar about.
        wait: Keep asking while the answer is NEED MORE DATA, or there is none.
        timeout: How long to wait.
        json: Print the whole result as JSON.
    """
    if server is not None and tag is not None:
        from pickwatch.commands.asking import ask  # the HTTP client is slow to import

        ask(server, tag, selector, baseline, patience=Duration(timeout) if wait else 0, json=json)
    if before is None:
        raise BadInputError("gate requires an argument: the logs to compare, or --server with --tag")
    result = workbench.gate(
        *read_logs(before, after, selector=selector, baseline=baseline, current=current),
        delta=delta,
        alpha=alpha,
        mode=mode,
        paired=paired or before.is_dir(),
        labels=read_labels(labels or (), before),
        renamed=renamed or (),
        forced_tol=forced_tol,
        min_coverage=min_coverage,
        defer_cost=defer_cost,
        block_regressed_targets=block_regressed_targets,
        trust=trust or (),
        tolerance=tolerance or (),
        link=link,
    )
    exit_with(result, json=json)


def exit_with(result: workbench.GateResult, *, json: bool) -> NoReturn:
    if json:
        print_json(result)
    else:
        _show(result)
    sys.exit(VERDICT_EXIT_CODES[result.decision])


def _show(result: workbench.GateResult) -> None:
    sentences = [result.reason]
    if result.confusions:
        mistakes = (f"{each} ({each.count:,})" for each in result.confusions)
        sentences.append(f"The candidate most often picks {', '.join(mistakes)}.")
    sentences += sentences_on(result.runs, result.examples)
    print_table(result.decision, VERDICT_STYLES[result.decision], result.table(), sentences + result.notes)
