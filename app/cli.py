"""The `pickwatch` command. Each subcommand's module loads only when it runs."""

import io
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Group, Parameter
from cyclopts.config import Dict, Env, Toml

from pickwatch.events.errors import PickwatchError

COMMANDS = {
    "Start here": {
        "demo": "Watch a few answers block a version, and then a live rollout.",
        "serve": "Run the sidecar, which takes your agent's spans.",
        "shadow": "Try a new version on recorded model calls, before you release it.",
    },
    "Get a verdict": {
        "review": "Answer in a browser what a verdict still needs.",
        "gate": "Say whether a new version may ship, from logs or from a sidecar.",
        "replay": "Put your own queries to an agent, and log its picks for `gate`.",
        "sample": "Write the decisions that need a label to a worksheet.",
        "plan": "Work out how many labels a verdict will take.",
    },
    "Find the cause, and fix it": {
        "repair": "Fix the tools of a blocked version, and confirm that on fresh queries.",
        "report": "Show the error rate in a log, by tag and by the number of tools.",
        "diagnose": "Say whether the selector picks wrong, or the skills have broken.",
        "probes": "List the queries to run with the right pick forced.",
        "run-probes": "Run those queries against an agent, and record whether they succeed.",
        "tune": "Repair a selector from its scores, and test that on other decisions.",
    },
    "Operate a sidecar": {
        "status": "Show its verdicts.",
        "push": "Send it logs of decisions or labels.",
        "export": "Write its decisions and labels to a file.",
        "promote": "Make a tag the baseline.",
        "reset": "Forget the decisions and labels of a tag.",
    },
    "Bring in data": {
        "convert": "Print the decisions in files of traces, as JSONL.",
        "pull": "Read decisions and labels out of Langfuse or Phoenix.",
        "simulate": "Write a synthetic log to try these commands on.",
    },
    "Work with a judge": {
        "judge": "Ask a model whether recorded picks were right.",
        "formulate": "Measure which way of asking a judge works best.",
        "calibrate": "Fit a confidence model, which is a judge that costs nothing to run.",
        "ppi": "Estimate the error rate from a few gold labels and a judge's scores.",
    },
    "Check what an agent learns": {
        "safety": "Say whether an archive of learned rules is safe to seed from.",
        "exam": "Pass or fail a learned rule by the gate's verdict.",
        "targets": "Train a selector of memory and state, and check it.",
        "budget": "Work out a safe number of candidates, or size of library.",
        "audit": "Measure whether drawing more samples exploits a verifier.",
    },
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
_GENERAL = Group("General", sort_key=len(COMMANDS))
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
    group_commands=_GENERAL,
    help_format="plaintext",  # Markdown would double the time of --help
    default_parameter=Parameter(negative=()),
    help="Measure how often an agent's selector picks wrong, and gate rollouts on it.",
)
for place, (job, commands) in enumerate(COMMANDS.items()):
    group = Group(job, sort_key=place)
    for order, (name, summary) in enumerate(commands.items()):
        function = name.replace("-", "_")
        shown = None if [name] == sys.argv[1:2] else summary  # a summary would hide the command's own example
        path = f"pickwatch.commands.{function}:{function}"
        app.command(path, name=name, help=shown, group=group, sort_key=order)


@app.meta.default
def _run(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    config: Annotated[
        Path | None,
        Parameter(env_var="PICKWATCH_CONFIG", group=_GENERAL, help="The sidecar's TOML file of settings."),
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
