"""The command line in this process, and the examples in a shell."""

import io
import os
import subprocess
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from pickwatch.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def command(*arguments):
    """What `pickwatch` would exit with and print."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with patch("sys.argv", ["pickwatch", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
                main()
        except SystemExit as stop:
            code = stop.code or 0
    if isinstance(code, str):
        err.write(code)
        code = 1
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def run_example(name, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = ["sh", EXAMPLES / name / "run.sh", folder]
    return subprocess.run(script, env=env, capture_output=True, text=True, timeout=120)
