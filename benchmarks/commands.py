"""Times the commands at a hundredth of their usual input, at that input, and at ten times it.

Each time is also given as a multiple of a `json.loads` loop over the same files, start-up included.

python benchmarks/commands.py [COMMAND...]
"""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import pair_jobs  # noqa: F401 (adds to the commands)
from jobs import COMMANDS, Setting
from timing import expect, json_loop, pickwatch

_SCALES = (0.01, 1, 10)


def cell(name: str, scale: float, seed: int) -> str:
    size = max(round(COMMANDS[name].usual * scale), 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        COMMANDS[name].prepare(Setting(Path(folder), size, seed)) as job,
    ):
        cost = pickwatch(*job.arguments, drive=job.drive)
        expect(f"{name} at {size:,}", job.shown(cost), job.wanted)
        return cost.beside(json_loop(*job.lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="COMMAND", help=", ".join(COMMANDS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.update(LANGFUSE_PUBLIC_KEY="stand-in", LANGFUSE_SECRET_KEY="stand-in")
    print("| Command | Usual input | A hundredth | Usual | Ten times |\n|---|---|--:|--:|--:|")
    for name in options.names or COMMANDS:
        command = COMMANDS[name]
        if command.usual:
            row = [f"{command.usual:,} {command.unit}", *(cell(name, each, options.seed) for each in _SCALES)]
        else:
            row = ["None", "", cell(name, 1, options.seed), ""]
        print(f"| `{name}` | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
