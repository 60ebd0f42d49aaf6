"""`pickwatch judge`: a model's opinion of recorded picks."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.types import NonNegativeInt, PositiveFloat, PositiveInt
from filelock import FileLock, Timeout

from pickwatch.collector.client.model import ModelApi
from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.content.folder import recorded_files
from pickwatch.collector.dialects.values import fields_of, items_of, text_of
from pickwatch.commands.options import VERDICT_EXIT_CODES
from pickwatch.commands.reading import Force, Json
from pickwatch.commands.recorded import Comparing, Content, Source, is_pairs
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.monitor.verdicts.wording import printable
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.judges.formulate.protocols import PROTOCOLS
from pickwatch.workbench.judges.formulate.scan import Service
from pickwatch.workbench.judges.picks.asking import Judge, tokens_in
from pickwatch.workbench.judges.picks.forecast import Forecast, forecast
from pickwatch.workbench.judges.picks.gold import write_gold
from pickwatch.workbench.judges.picks.prompt import PLAN, best_in, state_of
from pickwatch.workbench.judges.picks.scores import SCORES_FILE, Score, Scores
from pickwatch.workbench.logs import LABELS_FILE
from pickwatch.workbench.output import with_progress
from pickwatch.workbench.review.answers import AnswerFile
from pickwatch.workbench.review.conversations import Conversations, Recorded
from pickwatch.workbench.review.counted import counted_picks
from pickwatch.workbench.review.from_sidecar import send
from pickwatch.workbench.review.items import Item
from pickwatch.workbench.shadow.changes import read_changes
from pickwatch.workbench.shadow.running import Budget

KEY_VARIABLE = "PICKWATCH_JUDGE_KEY"
_HINTS = {404: "check --model, and whether the address should end in /v1"}
_SIZED = 20  # calls whose size stands for that of the rest
_SEND_EVERY = 50


@Parameter(name="*", group="Judge")
@dataclass(frozen=True, kw_only=True)
class Asking:
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible API. Its key is read from PICKWATCH_JUDGE_KEY."""
    model: str | None = None
    """The model to ask for. By default, the only one that the endpoint lists."""
    formulation: Path | None = None
    """A report of `formulate`, or its folder. The formulation that it ranks first is used."""
    name: str | None = None
    """The judge_name. By default it is made of the model and the question, and changes with them."""
    request: Annotated[str | None, Parameter(json_dict=False)] = None
    """A JSON object of fields to set in each request. A null removes the field."""
    max_calls: NonNegativeInt = 1_000
    """The most calls that this run makes."""
    max_total_tokens: PositiveInt | None = None
    """Start no call that would take this run's tokens past this number."""
    dry_run: bool = False
    """Say how many calls and tokens it would take, and make none."""
    workers: PositiveInt = 4
    """How many calls run at once."""
    timeout: PositiveFloat = 120.0
    """Seconds to wait for each reply."""

    def connect(self, scores: Scores) -> Judge:
        if self.endpoint is None:
            raise BadInputError("name the judge's --endpoint")
        formulation, is_usable = (
            best_in(self.formulation) if self.formulation else (PLAN.formulations[0], True)
        )
        if not is_usable:
            _say(f"{formulation.name!r} ranks first, though `formulate` found no formulation usable")
        fields = read_changes(None, None, (), None, self.request, needs_tools=False).fields
        api = ModelApi("the judge", self.endpoint, KEY_VARIABLE, _HINTS, self.timeout)
        service = Service(api.url, api.call, PROTOCOLS["openai"], self.model or _only_model(api))
        budget = Budget(self.max_calls, self.max_total_tokens)
        return Judge(service, formulation, fields, scores, budget, self.name or "")


def judge(
    sources: Annotated[list[str], Parameter(allow_leading_hyphen=False)],
    /,
    *,
    server: Annotated[str | None, Parameter(env_var="PICKWATCH_HTTP")] = None,
    out: Path | None = None,
    follow: bool = False,
    interval: PositiveFloat = 30.0,
    gold: Annotated[Path | None, Parameter(name="--write-gold")] = None,
    asking: Asking | None = None,
    content: Content | None = None,
    comparing: Comparing | None = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Ask a model whether recorded picks were right, or forecast the verdict on a folder from `shadow`.

    Example: pickwatch judge calls --endpoint http://localhost:8080/v1 --server 127.0.0.1:4318 --follow

    Example: pickwatch judge v2 --endpoint http://localhost:8080/v1

    Args:
        sources: Folders from `serve --record` and trace files, or one folder from `shadow`.
        server: Post the scores to the sidecar at this --http address.
        out: The file of scores. By default judged.jsonl, in the folder from `shadow` or else here.
        follow: Keep judging what is added to a recording, until interrupted or the budget is spent.
        interval: Seconds between looks at the recording.
        gold: Ask nothing. Write the answers from `review` into this folder, as a set for `formulate`.
    """
    asking, content, comparing = asking or Asking(), content or Content(), comparing or Comparing()
    folder = next((Path(each) for each in sources if is_pairs(Path(each))), None)
    if folder is None:
        content = replace(content, recording=(*sources, *content.recording))
    elif follow or len(sources) > 1:
        raise BadInputError("a folder from `shadow` goes alone, and cannot be followed")
    home = folder or Path()
    if gold is not None:
        answers = [AnswerFile(path, {}).answers() for path in comparing.labels or [home / LABELS_FILE]]
        items = [answer for each in answers for answer in each.values()]
        _say(write_gold(gold, items, content.conversations(folder), force=force))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _locked(out or home / SCORES_FILE) as scores:
        if folder is not None:
            _forecast(folder, asking, scores, content.conversations(folder), comparing, json=json)
        else:
            run = _Run(asking.connect(scores), asking, comparing, Client(server) if server else None)
            run.start(content.source(), interval if follow else None, json=json)


def _forecast(
    folder: Path,
    asking: Asking,
    scores: Scores,
    conversations: Conversations,
    comparing: Comparing,
    *,
    json: bool,
) -> None:
    """The exit code is the gate's, so that no pipeline can take a forecast for an ALLOW."""
    pairs = comparing.pairs(folder, None, [each for each in [folder / LABELS_FILE] if each.is_file()])
    items, asked = pairs.with_labels([]).open, asking.connect(scores)
    with _accounted(asked, asking):
        _ask(asked, items, conversations, asking, lambda _: None)
    result = forecast(pairs, [], asked.score, asked.name)
    if json:
        print_json(result)
    elif not asking.dry_run:
        _show(result)
    sys.exit(VERDICT_EXIT_CODES[result.decision])


class _Run:
    """Scores the picks of a recording that count, and posts them."""

    def __init__(self, asked: Judge, asking: Asking, wanted: Comparing, sidecar: Client | None) -> None:
        self._judge, self._asking, self._wanted, self._sidecar = asked, asking, wanted, sidecar
        self._seen: dict[str, Score | None] = {}  # by the item's key
        self._unsent: dict[Score, None] = {}
        self._sent = set[Score]()
        self._stamps: dict[Path, int] = {}

    def start(self, source: Source, interval: float | None, *, json: bool) -> None:
        if self._sidecar:
            self._sidecar.send_labels([])  # a wrong address or token must cost no call
        with _accounted(self._judge, self._asking):
            if interval is None or self._asking.dry_run:
                self._round(source)
            else:
                with suppress(KeyboardInterrupt):
                    self._follow(source, interval)
            self._post()
        if not self._seen and interval is None:
            raise BadInputError("the sources hold no pick to judge: check --tag and --selector")
        scores = [each for each in self._seen.values() if each and each.judge_wrong is not None]
        flagged, name = sum(bool(each.flagged) for each in scores), self._judge.name
        if json:
            print_json(
                {"judge_name": name, "picks": len(self._seen), "judged": len(scores), "flagged": flagged}
            )
        elif not self._asking.dry_run:
            sent = "were posted" if self._sidecar else "can be sent with `pickwatch push`"
            print(
                printable(
                    f"{name} judged {len(scores):,} of {len(self._seen):,} picks, and flags {flagged:,}."
                )
            )
            print(f"The scores are in {self._judge.scores.path}, and {sent}.")

    def _follow(self, source: Source, interval: float) -> None:
        folders = list(map(Path, source.sources))
        if not all(map(Path.is_dir, folders)):
            raise BadInputError("--follow needs folders from `serve --record`")
        while True:
            try:
                if changed := self._changed(folders):
                    self._round(Source(sources=changed, skill_tools=source.skill_tools, tools=source.tools))
                self._post()
            except (UnavailableError, FileNotFoundError, BadInputError) as error:
                # The recorder may be writing a file, or have just deleted it.
                self._stamps.clear()
                _say(f"{error}, and will try again")
            if self._judge.budget.is_spent:
                return
            time.sleep(interval)

    def _changed(self, folders: Sequence[Path]) -> list[str]:
        sizes = {path: path.stat().st_size for each in folders for path in recorded_files(each)}
        changed = [str(path) for path, size in sizes.items() if size != self._stamps.get(path, 0)]
        self._stamps = sizes
        return changed

    def _round(self, source: Source) -> None:
        traffic, wanted = source.read(), self._wanted
        items = counted_picks(
            [
                each
                for each in traffic.decisions()
                if wanted.tag in (None, each.tag) and wanted.selector in (None, each.selector)
            ]
        )
        fresh = [each for each in items if self._seen.get(each.key) is None]
        try:
            _ask(self._judge, fresh, Recorded(lambda _: traffic, source.tools), self._asking, self._take)
        finally:
            for item in fresh:  # those of an earlier run may never have been posted, and a repeat is harmless
                self._seen[item.key] = score = self._judge.score(item, item.picks[0])
                self._queue(score)

    def _queue(self, score: Score | None) -> None:
        if score and score.judge_wrong is not None and score not in self._sent:
            self._unsent[score] = None

    def _take(self, score: Score) -> None:
        self._queue(score)
        if len(self._unsent) % _SEND_EVERY == 0:
            with suppress(UnavailableError):  # they are sent again at the end of the round
                self._post()

    def _post(self) -> None:
        if self._sidecar and not self._asking.dry_run:
            send(self._sidecar, [each.label for each in self._unsent])
        self._sent.update(self._unsent)
        self._unsent.clear()


def _ask(
    asked: Judge,
    items: Sequence[Item],
    conversations: Conversations,
    asking: Asking,
    take: Callable[[Score], None],
) -> None:
    if not (jobs := asked.unpaid(items)):
        return
    conversations.prepare([item for item, _ in jobs])
    sizes = [tokens_in(state_of(conversations.of(item), pick.names)) for item, pick in jobs[:_SIZED]]
    calls = min(len(jobs), asked.budget.max_calls - asked.budget.calls)
    tokens = calls * sum(sizes) // len(sizes)
    _say(f"will make at most {calls:,} calls to {asked.service.url}, with about {tokens:,} tokens")
    if not asking.dry_run:
        with closing(asked.ask_each(jobs, conversations, asking.workers)) as scores:
            for score in filter(None, with_progress(scores, "Asking the judge", len(jobs))):
                take(score)


@contextmanager
def _accounted(asked: Judge, asking: Asking) -> Iterator[None]:
    try:
        yield
    finally:
        if not asking.dry_run:
            _say(f"made {asked.budget.calls:,} calls, of about {asked.budget.tokens:,} tokens")
        for reason, count in asked.problems.most_common():
            _say(f"{count:,} picks got no score: {reason}")
        if asked.budget.is_spent:
            _say("the budget ran out: run it again to go on")


@contextmanager
def _locked(path: Path) -> Iterator[Scores]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), blocking=False):
            yield Scores(path)
    except Timeout:
        raise PickwatchError(f"another run is writing to {path}") from None


def _only_model(api: ModelApi) -> str:
    models = [text_of(fields_of(each).get("id")) for each in items_of(api.call("/models", None).get("data"))]
    if len(models) != 1:
        raise BadInputError(f"the judge lists {len(models):,} models: name one with --model")
    return models[0]


def _show(result: Forecast) -> None:
    counts = {
        "the baseline's pick": result.prefers_baseline,
        "the candidate's pick": result.prefers_candidate,
        "neither": result.no_preference,
        "not judged": result.unjudged,
    }
    headline = f"Forecast, not a verdict: {result.forecast}" if result.forecast else "No forecast"
    premise = f"If people answered as {result.judge_name} does: " if result.forecast else ""
    print_table(
        headline,
        "bold",
        [("The judge prefers", "Disagreements"), *((what, f"{n:,}") for what, n in counts.items())],
        [
            printable(premise + result.forecast_reason),
            f"The verdict, on people's labels alone, is {result.decision}. `pickwatch review` asks for them.",
        ],
    )


def _say(message: str) -> None:
    print(f"pickwatch: {printable(message)}", file=sys.stderr, flush=True)
