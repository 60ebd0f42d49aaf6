"""`pickwatch export`: a sidecar's decisions and labels, for the commands on files."""

import sys
from pathlib import Path

from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import ReadPort
from pickwatch.commands.reading import Force, OnlySelector, OnlyTag
from pickwatch.settings import METRICS_ADDRESS
from pickwatch.workbench.output_file import OutputFile, job_of


def export(
    *,
    out: Path,
    tag: OnlyTag = None,
    selector: OnlySelector = None,
    server: ReadPort = METRICS_ADDRESS,
    force: Force = False,
) -> None:
    """Write the decisions that a sidecar or a cluster holds, with their merged labels, as selection/v1.

    Example: pickwatch export --tag v2 --out v2.jsonl

    Args:
        out: Write them here. A name that ends in .gz is gzipped.
    """
    file = OutputFile(out, job_of("export", server=server, tag=tag, selector=selector), force=force)
    client, written = Client(server, retries=0), 0
    series = client.status(idle=True).series
    with file.open() as stream:
        for line in client.export(tag, selector):
            stream.write(line)
            written += line.startswith(b'{"chosen"') and b'"unmatched":true' not in line
    counted = sum(
        each.selections for each in series if tag in (None, each.tag) and selector in (None, each.selector)
    )
    gone = f" Another {counted - written:,} are past the retention, and only in its counts." * (
        counted > written
    )
    print(f"Wrote {written:,} decisions to {out}.{gone}", file=sys.stderr)
