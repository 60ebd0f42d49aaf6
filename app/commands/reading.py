"""Arguments that the commands on files share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Log = Annotated[Path, Parameter(help="JSONL, plain or .gz, or - for standard input.")]
OnlySelector = Annotated[str | None, Parameter(help="Read only this selector's decisions.")]
OnlyTag = Annotated[str | None, Parameter(help="Read only this tag's decisions.")]
Alpha = Annotated[float, Parameter(help="One minus the confidence.")]
Json = Annotated[bool, Parameter(help="Print the whole result as JSON.")]
Force = Annotated[bool, Parameter(help="Overwrite a file that is not an earlier output of this same job.")]
