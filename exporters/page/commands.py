"""Commands that the page suggests, written so that they run as shown."""

import re
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts import label_plan
from pickwatch.monitor.verdicts.status import SeriesStatus

_ANY_HOST = re.compile(r"(?<=://)(0\.0\.0\.0|\[::\])(?=:)")
_MENDED_BY_LABELS = {"sample", "stale", "lost_picks", "targets", "drift", "upgrade", "wrong_runs"}
_WHOLE_RUNS = "`pickwatch sample --runs`"
_TRIAL = '[{"selector": "trial", "tag": "v1", "chosen": "search", "target": "search"}]'


class WritePort(NamedTuple):
    url: str
    has_token: bool


class Step(NamedTuple):
    advice: str
    command: str


@dataclass(frozen=True)
class Commands:
    """`read` is the read port as the browser reached it. A monitor inside a program has no write port."""

    read: str
    write: WritePort | None
    shows_ids: bool

    def first_run(self) -> list[Step]:
        label = Step(
            "Say what the right pick was, for all runs or a random sample.",
            'span.set_attribute("pickwatch.target", "search")',
        )
        if self.write is None:
            processor = 'provider.add_span_processor(SelectionSpanProcessor(monitor, tag="v1"))'
            return [Step("Give this monitor your agent's spans, and name its version.", processor), label]
        settings = [
            f"OTEL_EXPORTER_OTLP_ENDPOINT={self._write()}",
            "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
            "OTEL_RESOURCE_ATTRIBUTES=service.version=v1",
        ]
        trial = [f"curl {self._write('/v1/events')} -H 'Content-Type: application/json'", f"-d '{_TRIAL}'"]
        if self.write.has_token:
            settings.append('OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$PICKWATCH_TOKEN"')
            trial.append('-H "Authorization: Bearer $PICKWATCH_TOKEN"')
        exports = "\n".join(f"export {each}" for each in settings)
        return [
            Step("Send your agent's GenAI or OpenInference spans, and name its version.", exports),
            label,
            Step("Or try one labelled decision now.", " \\\n  ".join(trial)),
        ]

    def next_steps(self, status: SeriesStatus, baseline: SeriesStatus | None) -> list[Step]:
        series = f"--selector={shlex.quote(status.selector)}"
        if "anchor" in status.blocked_by and self.write:
            promote = f"pickwatch promote --tag={shlex.quote(status.tag)} {series} --server {self._write()}"
            return [Step("To accept the rises so far, make this version the baseline.", promote)]
        if not _lacks_labels(status, baseline):
            return []
        if not self.shows_ids:
            advice = "To draw decisions to label, give the sidecar and the command a read token."
            return [Step(advice, "export PICKWATCH_READ_TOKEN=$(openssl rand -hex 16)")]
        sheet = f"labels-{re.sub(r'[^A-Za-z0-9.]+', '-', status.tag)[:40]}.csv"
        draw = f"pickwatch sample --tag={shlex.quote(status.tag)} {series}"
        out = f"--out {sheet} --server {shlex.quote(self.read)}"
        if self.write is None:
            send = Step(
                "Pass on each answer.", 'monitor.label(event_id=..., target=..., label_source="gold")'
            )
        else:
            push = f"pickwatch push {sheet} --server {self._write()}"
            send = Step("Fill it in from the top, and send it. Then move it out of the next one's way.", push)
        if status.unanswered:
            return [Step("List the queries on which the two disagree.", f"{draw} --paired {out}"), send]
        if label_plan.HOW in status.reason:
            return [
                Step("If the sheet is lost, list its open rows again.", f"{draw} --unanswered {out}"),
                send,
            ]
        if _WHOLE_RUNS in status.reason:
            return [Step("Draw a sheet of whole runs to label.", f"{draw} --runs {out}"), send]
        return [Step("Draw a sheet of decisions to label.", f"{draw} {out}"), send]

    def _write(self, path: str = "") -> str:
        assert self.write is not None
        host = re.sub(r"^\w+://|:\d+$", "", self.read)
        return shlex.quote(_ANY_HOST.sub(lambda _: host, self.write.url) + path)


def _lacks_labels(status: SeriesStatus, baseline: SeriesStatus | None) -> bool:
    """Whether more gold labels would help, and a sheet could ask for some."""
    if status.decision is not Verdict.NEED_MORE_DATA or not status.selections or "doubt" in status.withheld:
        return False
    if _WHOLE_RUNS in status.reason:
        return True
    if status.unanswered or (status.baseline_labels_needed and baseline and _has_unlabelled(baseline)):
        return True
    is_wanted = status.labels_needed or _MENDED_BY_LABELS.intersection(status.withheld) or not status.labelled
    return bool(is_wanted) and _has_unlabelled(status)


def _has_unlabelled(status: SeriesStatus) -> bool:
    return status.coverage is not None and status.coverage < 1
