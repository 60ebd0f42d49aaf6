"""Options and exit codes that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from pickwatch.estimators.counts import Verdict

VERDICT_EXIT_CODES = {Verdict.ALLOW: 0, Verdict.BLOCK: 2, Verdict.NEED_MORE_DATA: 3}
VERDICT_STYLES = {
    Verdict.ALLOW: "bold green",
    Verdict.BLOCK: "bold red",
    Verdict.NEED_MORE_DATA: "bold yellow",
}

WritePort = Annotated[
    str, Parameter(env_var="PICKWATCH_HTTP", help="The sidecar's --http address, as a URL or HOST:PORT.")
]
ReadPort = Annotated[
    str,
    Parameter(env_var="PICKWATCH_METRICS", help="The sidecar's --metrics address, as a URL or HOST:PORT."),
]
