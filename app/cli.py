"""The `pickwatch` command. Each subcommand's module loads only when it runs."""

import io
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Dict, Env, Toml

from pickwatch.events.errors import PickwatchError

COMMANDS = {
    "demo": "Watch a few answers block a version, and then a live rollout.",
    "serve": "Run the sidecar.",
    "status": "Show the verdicts of a running sidecar.",
    "push": "Send logs of decisions or labels to a running sidecar.",
    "sample": "Draw decisions at random into a worksheet, for gold labels.",
    "export": "Write a running sidecar's decisions and labels to a file.",
    "promote": "Make a tag the baseline.",
    "reset": "Forget the decisions and labels of a tag.",
    "shadow": "Try a candidate on recorded model calls, for a paired gate.",
    "review": "Answer in a browser what a verdict still needs.",
    "judge": "Ask a model whether recorded picks were right.",
    "repair": "Fix the tools of a blocked shadow run, and confirm that on fresh queries.",
    "replay": "Put queries to an agent, for a paired gate.",
    "report": "Show ε in a log: overall, by tag and by pool size.",
    "gate": "Say whether a new version may ship, from two logs or a sidecar.",
    "diagnose": "Tell mis-selection from forgetting.",
    "ppi": "Estimate ε from a few gold labels and a judge's scores.",
    "formulate": "Measure which way of asking a judge works.",
    "calibrate": "Fit a confidence model, which is a judge that costs nothing.",
    "plan": "Work out how many labels a gate needs.",
    "budget": "Work out a safe number of candidates, or size of library.",
    "audit": "Measure whether more samples exploit a verifier.",
    "tune": "Repair a selector from its scores, judged on held-out decisions.",
    "probes": "List the queries to run next with their target forced.",
    "run-probes": "Run those queries against an agent, and record forced_ok.",
    "simulate": "Write a synthetic log to try these commands on.",
    "safety": "Say whether an archive of learned rules is safe to seed from.",
    "exam": "Stamp a learned rule from the gate's verdict.",
    "targets": "Build, validate and train on targets for a selector of state.",
    "pull": "Read decisions and labels out of Langfuse or Phoenix.",
    "convert": "Print the decisions in OTLP trace and log files, as JSONL.",
}
# The others name the tag that they act on, which a stray variable must never supply.
CONFIGURABLE = ("serve", "pull", "convert")
# What these take from the sidecar's file: for each of their options, its key there.
SHARED_SETTINGS = {
    **{name: {"alpha": "alpha", "delta": "delta"} for name in ("gate", "exam", "judge")},
    "review": {name: name for name in ("alpha", "delta", "http", "metrics")},
    "shadow": {name: name for name in ("alpha", "delta", "skill-tools")},
    **{name: {"alpha": "alpha"} for name in ("report", "diagnose", "ppi")},
    **{name: {"server": "http"} for name in ("push", "promote", "reset")},
    **{name: {"server": "metrics"} for name in ("status", "sample", "export")},
}
# A usage error exits with 1, since 2 means BLOCK, except in these.
FINDINGS_EXIT_1 = frozenset(("formulate", "safety"))
RUN_AN_AGENT = frozenset(("repair", "replay", "run-probes", "shadow", "targets"))


def _version() -> str:
    from importlib.metadata import version
    from importlib.util import find_spec

    return (
        f"{version('pickwatch')} ({'compiled' if find_spec('pickwatch.compiled__mypyc') else 'not compiled'})"
    )


app = App(
    name="pickwatch",
    version=_version,
    help_format="plaintext",  # Markdown would double the time of --help
    default_parameter=Parameter(negative=()),
    help="Measure how often an agent's selector picks wrong, and gate rollouts on it.",
)
for order, (name, summary) in enumerate(COMMANDS.items()):
    function = name.replace("-", "_")
    shown = None if [name] == sys.argv[1:2] else summary  # a summary would hide the command's own example
    app.command(f"pickwatch.commands.{function}:{function}", name=name, help=shown, sort_key=order)


@app.meta.default
def _run(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    config: Annotated[
        Path | None, Parameter(env_var="PICKWATCH_CONFIG", help="The sidecar's TOML file of settings.")
    ] = None,
) -> None:
    command = tokens[0] if tokens else None
    if command in CONFIGURABLE:
        # The others read the sidecar's file too, and have no use for most of it.
        toml = partial(Toml, must_exist=True, use_commands_as_keys=False, allow_unknown=command != "serve")
        app.config = [Env("PICKWATCH_", command=False), *([toml(config)] if config else [])]
    elif config and command in SHARED_SETTINGS and not any(t.startswith("--server") for t in tokens):
        # A sidecar that is named has settings of its own, and `gate --server` refuses to be given any.
        settings = Toml(config, must_exist=True).config
        shared = {
            option: settings[key] for option, key in SHARED_SETTINGS[command].items() if key in settings
        }
        app.config = [Dict(shared, use_commands_as_keys=False)]
    else:
        app.config = []
    app(tokens, exit_on_error=False)


def main() -> None:
    if RUN_AN_AGENT.isdisjoint(sys.argv):  # our own arrays are small, and idle BLAS threads spin
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale's code page may lack "ε", and JSON is UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app.meta(exit_on_error=False)
    except CycloptsError:  # already shown
        sys.exit(2 if FINDINGS_EXIT_1.intersection(sys.argv[1:2]) else 1)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (PickwatchError, OSError) as error:
        sys.exit(f"pickwatch: {error}")
