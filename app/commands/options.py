"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

WritePort = Annotated[
    str, Parameter(env_var="PICKWATCH_HTTP", help="The sidecar's --http address, as a URL or HOST:PORT.")
]
ReadPort = Annotated[
    str,
    Parameter(env_var="PICKWATCH_METRICS", help="The sidecar's --metrics address, as a URL or HOST:PORT."),
]
