"""The action's last step: runs `pickwatch gate`, and reports to GitHub."""

import html
import os
import subprocess
import sys
from pathlib import Path

import msgspec

from pickwatch.estimators.counts import Interval, Verdict
from pickwatch.monitor.verdicts.wording import change_in_points
from pickwatch.workbench.analysis.gate import GateResult

_HOW_TO_ANSWER = (
    "To answer them, run `pickwatch sample --paired --out sheet.csv` on the same logs or folder, fill in"
    " `target` from the top, and give the sheet to this action as `labels`. `pickwatch review` asks the same"
    " in a browser."
)


def main() -> int:
    fails_on_more_data = _switch("FAIL_ON_MORE_DATA")
    result = _gate()
    outputs = {
        "decision": result.decision,
        "d-eps": result.d_eps,
        "d-eps-lo": result.d_eps_lo,
        "d-eps-hi": result.d_eps_hi,
        "unanswered": result.unanswered,
    }
    _append("GITHUB_OUTPUT", [f"{name}={'' if value is None else value}" for name, value in outputs.items()])
    _append("GITHUB_STEP_SUMMARY", _summary(result))
    if result.decision is Verdict.ALLOW:
        print(result.decision)
        return 0
    fails = result.decision is Verdict.BLOCK or fails_on_more_data
    # The reason stays out of the log, where the runner would obey a command hidden in a skill's name.
    print(
        f"::{'error' if fails else 'warning'} title=pickwatch::{result.decision}. The job summary says why."
    )
    return int(fails)


def _gate() -> GateResult:
    env = os.environ
    options = [f"--delta={env['DELTA']}", f"--mode={env['MODE']}", f"--forced-tol={env['FORCED_TOL']}"]
    options += ["--paired"] if _switch("PAIRED") else []
    options += [f"--labels={env['LABELS']}"] if env["LABELS"] else []
    options += [f"--renamed={line}" for line in env["RENAMED"].splitlines() if line.strip()]
    logs = [env[name] for name in ("FOLDER", "BEFORE", "AFTER") if env[name]]
    if len(logs) != (1 if env["FOLDER"] else 2):
        sys.exit("::error title=pickwatch::Give either folder, or both before and after.")
    command = [sys.executable, "-P", "-m", "pickwatch", "gate", "--json", *options]
    answer = subprocess.run([*command, "--", *logs], stdout=subprocess.PIPE)
    if not answer.stdout:
        sys.exit("::error title=pickwatch::The gate gave no verdict. The log says why.")
    return msgspec.json.decode(answer.stdout, type=GateResult)


def _switch(name: str) -> bool:
    """A misspelt "true" must not quietly loosen the gate."""
    value = os.environ[name].lower()
    if value not in ("true", "false"):
        sys.exit(f"::error title=pickwatch::{name.lower().replace('_', '-')} must be true or false.")
    return value == "true"


def _summary(result: GateResult) -> list[str]:
    change = "unknown"
    if result.d_eps is not None and result.d_eps_lo is not None and result.d_eps_hi is not None:
        change = change_in_points(Interval(estimate=result.d_eps, lo=result.d_eps_lo, hi=result.d_eps_hi))
    sentences = [result.reason, *result.notes]
    (_, *titles), *rows = result.table("Before", "After")
    if result.decision is Verdict.NEED_MORE_DATA and result.unanswered:
        sentences.append(_HOW_TO_ANSWER)
    return [
        f"## pickwatch: {result.decision}",
        "",
        f"| | {' | '.join(titles)} |",
        "|---|--:|--:|",
        *(f"| {' | '.join(row)} |" for row in rows),
        f"| Change ({result.method}, {result.mode}) | | {change} |",
        "",
        # Markdown is not read inside an HTML block, which lasts until a blank line.
        *(f"<p>{html.escape(' '.join(sentence.split()))}</p>" for sentence in sentences),
        "",
    ]


def _append(variable: str, lines: list[str]) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


if __name__ == "__main__":
    sys.exit(main())
