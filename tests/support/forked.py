"""The command line in a process of its own, forked from one that has already imported the slow modules."""

import atexit
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_COMMANDS = ("gate", "pull", "push", "replay", "run_probes", "sample", "targets")
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["pickwatch.cli", "opentelemetry.sdk.trace", *(f"pickwatch.commands.{name}" for name in _COMMANDS)]
)


def pickwatch(*arguments, stdin="", env=None, cwd=None):
    """As `support.servers.pickwatch`, which is for what depends on how Python starts or ends."""
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin)
        given = list(map(str, arguments)), os.environ | {"COLUMNS": "120"} | (env or {}), cwd or Path.cwd()
        process = _context.Process(target=_run, args=(*given, streams), daemon=True)
        process.start()
        process.join(120)
        assert process.exitcode is not None, "it did not end"
        return subprocess.CompletedProcess(arguments, process.exitcode, *map(Path.read_text, streams[1:]))


def _run(arguments, env, cwd, streams):
    from pickwatch.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, sys.stdin = ["pickwatch", *arguments], os.fdopen(0)
    try:
        main()
    finally:
        atexit._run_exitfuncs()
