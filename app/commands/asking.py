"""`pickwatch gate --server`: the verdict of a running sidecar."""

import sys
from typing import NoReturn

from rich.console import Console

from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import VERDICT_EXIT_CODES, VERDICT_STYLES
from pickwatch.exporters.table import plain
from pickwatch.monitor.verdicts.details import sentences_on
from pickwatch.remote_gate import await_verdict
from pickwatch.workbench.display import print_json


def ask(
    server: str, tag: str, selector: str | None, baseline: str | None, *, patience: float, json: bool
) -> NoReturn:
    progress = Console(stderr=True, soft_wrap=True)
    status = await_verdict(
        Client(server, retries=0, timeout=10),
        tag,
        selector=selector,
        baseline=baseline,
        patience=patience,
        on_wait=lambda reason: progress.print(plain(f"Waiting: {reason}")),
    )
    if json:
        print_json(status)
    else:
        headline = plain(status.decision, VERDICT_STYLES[status.decision])
        sentences = status.reason, *sentences_on(status.runs, status.examples)
        Console(soft_wrap=True).print(headline, *map(plain, sentences), sep="\n")
    sys.exit(VERDICT_EXIT_CODES[status.decision])
