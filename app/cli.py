"""The `pickwatch` command. Each subcommand's module loads only when it runs."""

import sys

from cyclopts import App

from pickwatch.events.errors import PickwatchError

COMMANDS = {
    "convert": "Print the decisions in OTLP trace and log files, as JSONL.",
}

app = App(
    name="pickwatch", help="Measure how often an agent's selector picks wrong, and gate rollouts on it."
)
for name, summary in COMMANDS.items():
    app.command(f"pickwatch.commands.{name}:{name}", name=name, help=summary)


def main() -> None:
    try:
        app()
    except (PickwatchError, OSError) as error:
        sys.exit(f"pickwatch: {error}")
