"""`pickwatch repair`: from a blocked shadow folder to a tools file that earned ALLOW."""

from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from pickwatch.collector.client.model import ModelApi
from pickwatch.collector.dialects.values import fields_of, items_of, text_of
from pickwatch.commands.candidates import Address
from pickwatch.commands.gate import exit_with
from pickwatch.commands.reading import Json
from pickwatch.commands.recorded import Content
from pickwatch.commands.repairing import Repair
from pickwatch.commands.shadowing import Spending, locked
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.records import read_document
from pickwatch.workbench.repair.descriptions import Descriptions
from pickwatch.workbench.shadow.settings import SETTINGS_FILE, Settings

_WRITER_KEY = "PICKWATCH_WRITER_KEY"


@Parameter(name="*", group="Other descriptions")
@dataclass(frozen=True, kw_only=True)
class Proposals:
    descriptions: Path | None = None
    """A JSON object with a description to try, or a list of them, for each tool name."""
    writer: str | None = None
    """An OpenAI-compatible API that proposes descriptions. Its key is read from PICKWATCH_WRITER_KEY."""
    writer_model: str | None = None
    """The model to ask there."""

    def of(self, run: Repair, timeout: float) -> Descriptions:
        if self.writer is None:
            if self.writer_model is not None:
                raise BadInputError("--writer-model needs --writer")
            return Descriptions(run.library, self.descriptions, None, run.folder, "")
        api = ModelApi("the writer", self.writer, _WRITER_KEY, {}, timeout)
        model = {"model": self.writer_model} if self.writer_model else {}

        def write(prompt: str) -> str:
            run.pay_for(prompt)
            reply = api.call(
                "/chat/completions", {"messages": [{"role": "user", "content": prompt}], **model}
            )
            choice = fields_of(next(iter(items_of(reply.get("choices"))), None))
            is_cut = choice.get("finish_reason") in ("length", "content_filter")
            return "" if is_cut else text_of(fields_of(choice.get("message")).get("content"))

        return Descriptions(run.library, self.descriptions, write, run.folder, f"{api.url} {model}")


def repair(
    folder: Path,
    /,
    *,
    candidate: Address | None = None,
    proposals: Proposals | None = None,
    spending: Spending | None = None,
    labels: tuple[Path, ...] = (),
    recording: tuple[str, ...] = (),
    next_try: bool = False,
    out: Path | None = None,
    force: bool = False,
    json: Json = False,
) -> None:
    """Fix the tools of a blocked shadow folder, confirm that on fresh queries, and exit as `gate` does.

    Example: pickwatch repair v2 --endpoint http://localhost:8080/v1

    Args:
        folder: A folder from `shadow` whose verdict is BLOCK. A second run goes on from what is there.
        labels: A file of labels, or a filled sheet from `pickwatch sample`. It may be repeated.
        recording: Where the calls are, in place of the sources that `shadow` read. It may be repeated.
        next_try: Give up the try that is open, and choose again.
        out: Where the tools go once they are allowed. By default tools.json in the folder.
        force: Replace --out if it exists.
    """
    spending = spending or Spending()
    if not (folder / SETTINGS_FILE).is_file():
        raise BadInputError(f"{folder} has no {SETTINGS_FILE}, so it is not a folder from `pickwatch shadow`")
    settings, source = (
        read_document(folder / SETTINGS_FILE, Settings),
        Content(recording=recording).source(folder),
    )
    callee = (candidate or Address()).connect(spending.timeout, source.skill_tools)
    proposals = proposals or Proposals()
    inputs = {"descriptions": proposals.descriptions} | {f"file {path}": path for path in labels}
    job = job_of("repair", tag=settings.tag, candidate=settings.candidate)
    tools = OutputFile(out or folder / "tools.json", job, force=force, inputs=inputs)
    with locked(folder):
        run = Repair(folder, settings, source, callee, spending, labels)
        result = run.go_on(proposals.of(run, spending.timeout), tools, next_try=next_try)
    exit_with(result, json=json)
