"""The cost of one process, and of the peers that a command's cost is set against."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Drive = Callable[[str], None]  # takes the first line of a command, which is stopped afterwards
# A child's peak memory starts at its parent's, so a small process stands between it and the benchmark.
_LAUNCHER = """
import os, signal, sys
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ)
signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
_, status, usage = os.wait4(child, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""
_JSON_LOOP = """
import json, sys
for path in sys.argv[1:]:
    for line in open(path, encoding="utf-8"):
        json.loads(line)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def beside(self, peer: "Cost") -> str:
        return f"{self.seconds:.2f} s ({self.seconds / peer.seconds:.1f}×), {self.megabytes:,.0f} MB"


def pickwatch(*arguments: object, runs: int = 1, drive: Drive | None = None) -> Cost:
    return _cheapest(["-m", "pickwatch", *arguments], runs, drive)


def json_loop(*paths: Path, runs: int = 1) -> Cost:
    """`json.loads` on each line. With no file, that is little more than the interpreter's start."""
    return _cheapest(["-c", _JSON_LOOP, *paths], runs)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what} gave {found!r}, not {wanted!r}")


def _cheapest(arguments: list[object], runs: int, drive: Drive | None = None) -> Cost:
    """Other work on the machine only ever adds to a time."""
    return min((_cost(arguments, drive) for _ in range(runs)), key=lambda cost: cost.seconds)


def _cost(arguments: list[object], drive: Drive | None) -> Cost:
    command, piped = [sys.executable, *map(str, arguments)], subprocess.PIPE
    with (
        tempfile.NamedTemporaryFile("r") as usage,
        subprocess.Popen(
            [sys.executable, "-c", _LAUNCHER, usage.name, *command], stdout=piped, stderr=piped
        ) as process,
    ):
        if drive and (line := process.stdout.readline()):
            try:
                drive(line.decode().strip())
            finally:
                process.terminate()
        output, errors = process.communicate()
        seconds, megabytes = map(float, usage.read().split())
    if process.returncode and not output:  # a verdict has an exit code too, but comes with its output
        sys.exit(f"{' '.join(command)} failed: {errors.decode()}")
    return Cost(seconds, megabytes, output)
