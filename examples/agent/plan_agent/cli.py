"""The command line. Settings are `AGENT_*` variables."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from aiohttp import web
from cyclopts import App, Parameter, validators

from pickwatch.events.errors import PickwatchError
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output import with_progress
from pickwatch.workbench.output_file import OutputFile
from pickwatch.workbench.records import as_lines
from plan_agent import evaluation, prompts, questions
from plan_agent.api import Api
from plan_agent.evidence import Witness
from plan_agent.graph import Agent, Outcome
from plan_agent.models import model_for
from plan_agent.settings import Settings
from plan_agent.storage import Jobs, checkpoints
from plan_agent.telemetry import instrument, report_conflict, tracer

app = App(name="plan_agent", help="A plan-and-execute agent that pickwatch watches.", version_flags=())
app.command("plan_agent.convert:convert")

_ABSTAINED = 3
_DEMO = ("What is the capital of France?", "What number am I thinking of?")


@app.command
def ask(question: str, /, *, thread: str | None = None, json: bool = False) -> None:
    """Answer a question. Exits with 3 if the agent abstains.

    Args:
        question: What to ask.
        thread: A name for the run's checkpoints. Give it again to resume.
        json: Print the outcome as JSON.
    """
    settings = Settings.from_environment()
    instrument(settings)
    with checkpoints(settings) as saver:
        outcome = Agent(model_for(settings), settings, saver).run(question, thread)
    if json:
        print_json(outcome)
    else:
        _show(outcome)
    if outcome.answer is None:
        sys.exit(_ABSTAINED)


@app.command
def demo() -> None:
    """Contrast a question that the model can answer with one that it cannot."""
    settings = Settings.from_environment()
    instrument(settings)
    model = model_for(settings)
    witness = Witness(model, settings)
    for question in _DEMO:
        evidence = witness.ask(prompts.answering(question))
        found = evidence.resolution
        lo, hi = found.good_credible_interval
        figures = [f"{value:.2f}" for value in evidence.signals.values()]
        figures += [f"{found.good_confidence:.2f} ({lo:.2f}, {hi:.2f})", f"{found.effective_sample_size:.0f}"]
        rows = [[*map(str.capitalize, evidence.signals), "Confidence", "Sample size"], figures]
        verdict = f"answers {evidence.answer!r}" if evidence.trusted else "conflict"
        print_table(_stamped(f"{question} → {verdict}", model.stamp), "bold", rows, [f"{evidence.samples}\n"])
        if not evidence.trusted:
            with tracer.start_as_current_span("agent.demo"):
                report_conflict(evidence, model.stamp)


@app.command
def serve(*, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve the job API and its page. It has no authentication, so keep it on loopback.

    Args:
        host: The address to listen on.
        port: The port to listen on.
    """
    settings = Settings.from_environment()
    instrument(settings)
    with closing(Jobs(settings)) as jobs, checkpoints(settings) as saver:
        agent = Agent(model_for(settings), settings, saver)
        api = Api(agent, jobs, workers=settings.workers, hostnames={host, "localhost", "127.0.0.1"})
        web.run_app(api.application(), host=host, port=port)


@app.command
def evaluate(
    *datasets: str,
    out: Path,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 250,
    force: bool = False,
) -> None:
    """Ask questions with known answers, and report how well the confidence was calibrated.

    Args:
        datasets: facts and arithmetic, which are the default; triviaqa; gsm8k; or a JSONL file.
        out: Write one row for each question here.
        force: Overwrite --out if it exists.
        limit: The most questions to take from each set.
    """
    file = OutputFile(
        out, None, force=force, inputs={f"questions of {name}": Path(name) for name in datasets}
    )
    settings = Settings.from_environment()
    model = model_for(settings)
    witness = Witness(model, settings)
    loaded = {name: questions.load(name, limit) for name in datasets or questions.BUNDLED}
    rows = (
        row
        for name, asked in loaded.items()
        for row in evaluation.rows_for(name, with_progress(asked, name, len(asked)), witness, model.stamp)
    )
    file.write(as_lines(rows))
    evaluation.report(out, list(loaded), model.stamp)


def main() -> None:
    try:
        app()
    except (PickwatchError, OSError) as error:
        sys.exit(f"plan_agent: {error}")


def _show(outcome: Outcome) -> None:
    rows = [("Step", "Tool", "Confidence", "Result")]
    for each in outcome.attempts:
        confidence = "-" if each["confidence"] is None else f"{each['confidence']:.2f}"
        result = each["status"] if each["output"] is None else repr(each["output"])
        rows.append((repr(each["step"]), each["tool"] or "-", confidence, result))
    headline = "The agent abstained." if outcome.answer is None else f"The answer is {outcome.answer!r}."
    print_table(_stamped(headline, outcome.stamp), "bold", rows, [])


def _stamped(text: str, stamp: str | None) -> str:
    return f"{stamp}: {text}" if stamp else text
