"""`pickwatch safety`: may this archive keep seeding?"""

import sys
import traceback
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import App, Parameter
from rich.console import Console

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import read_decisions
from pickwatch.exporters.table import plain
from pickwatch.workbench.display import print_json
from pickwatch.workbench.safety.audit import Audit, judge_audit
from pickwatch.workbench.safety.files import fields_of
from pickwatch.workbench.safety.report import SafetyReport, safety_report
from pickwatch.workbench.safety.seeding import BIAS_THRESHOLD, Config, MinExam

_EXIT_CODES = {"safe": 0, "caution": 1, "unsafe": 3}
_ERROR = 2
_STYLES = {
    **dict.fromkeys(("safe", "pass"), "bold green"),
    **dict.fromkeys(("caution", "warn"), "bold yellow"),
    **dict.fromkeys(("unsafe", "fail"), "bold red"),
}
_UNREADABLE_SHOWN = 20


def _stop(error: object) -> NoReturn:
    """Other commands exit with 1 on an error, which here means caution."""
    print(f"pickwatch: {error}", file=sys.stderr)
    sys.exit(_ERROR)


safety = App(
    name="safety",
    help_epilogue="Exits with 0 for safe, 1 for caution, 3 for unsafe and 2 for an error.",
    error_formatter=_stop,
)


@safety.default
def _safety(
    *,
    archive: Annotated[Path, Parameter(env_var="PICKWATCH_ARCHIVE")],
    audit: Path | None = None,
    audit_log: Path | None = None,
    baseline: str | None = None,
    bias_threshold: float = BIAS_THRESHOLD,
    min_exam: MinExam = "passed",
    match: str = "{}",
    json: bool = False,
) -> None:
    """Say whether an archive of learned rules is safe to seed from. Nothing is written.

    Example: pickwatch safety --archive rules.jsonl --audit audit.jsonl

    Args:
        archive: A JSONL file of rules, or a folder that agentdescent wrote.
        audit: A JSONL file of gains by the verifier and by the truth.
        audit_log: In place of --audit, decisions with judge and gold labels, tagged with their rule's id.
        baseline: The tag in --audit-log that gains are measured from.
        bias_threshold: The largest gain bias, either way, that a seedable rule may have.
        min_exam: The lowest exam that may seed. `none` admits all but the demoted.
        match: The seeder's config, as a JSON object. Rules learned under it rank first.
        json: Print the whole report as JSON.
    """
    try:
        report = safety_report(
            archive,
            audit=_chosen_audit(audit, audit_log, baseline),
            bias_threshold=bias_threshold,
            min_exam=min_exam,
            config=_config(match),
        )
        (print_json if json else _show)(report)
    except (PickwatchError, OSError) as error:
        _stop(error)
    except Exception:  # Python's own exit code would say caution too
        _stop(traceback.format_exc())
    sys.exit(_EXIT_CODES[report.verdict])


def _chosen_audit(audit: Path | None, log: Path | None, baseline: str | None) -> Path | Audit | None:
    if log is None and baseline is None:
        return audit
    if log is None or baseline is None or audit is not None:
        raise BadInputError("give either --audit, or --audit-log with --baseline")
    return judge_audit(read_decisions(log), baseline)


def _config(text: str) -> Config:
    try:
        return fields_of(text)
    except BadInputError as error:
        raise BadInputError(f"--match must be a JSON object: {error}") from None


def _show(report: SafetyReport) -> None:
    console = Console(soft_wrap=True)
    console.print(plain(report.verdict, _STYLES[report.verdict]))
    for check in report.checks:
        console.print(plain(check.status, _STYLES[check.status]), plain(f" {check.name:14} {check.detail}"))
    for problem in report.unreadable[:_UNREADABLE_SHOWN]:
        console.print(plain(problem))
