"""Counts a log through the monitor's own stages, for every command on files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import astuple, replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import STDIN
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, Label, acceptable
from pickwatch.events.names import respelt
from pickwatch.events.records import read_records
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.changes import NO_SERIES
from pickwatch.monitor.counts.counters import NO_COUNTERS, Counters
from pickwatch.monitor.pipeline.labels import as_line
from pickwatch.monitor.pipeline.offline import Observer, OfflineRun
from pickwatch.monitor.pipeline.outcome import Line, Outcome
from pickwatch.monitor.storage.spool import Spool
from pickwatch.monitor.verdicts.evidence import Arm
from pickwatch.monitor.verdicts.evidence.arms import arm_of
from pickwatch.monitor.verdicts.evidence.designs import Labels, basis_of, has_only_first_picks
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.inputs import nothing_found, only_selector
from pickwatch.workbench.output import with_progress

Records = Iterable[Decision | Label]
# A folder of pairs, as `shadow` writes it.
BEFORE_FILE, AFTER_FILE, LABELS_FILE = "before.jsonl", "after.jsonl", "labels.jsonl"
_line: Callable[..., Line] = Line


@dataclass(frozen=True)
class Log:
    """Decisions and labels, and the part of them that is wanted. None stands for any selector, or any tag.

    The part is chosen only after the join, since a label that fits two tags belongs to neither.
    """

    records: Records
    selector: str | None = None
    tag: str | None = None
    path: Path | None = None

    def wants(self, selector: str | None, tag: str | None) -> bool:
        return self.tag in (None, tag or UNTAGGED) and self.selector in (None, selector or DEFAULT_SELECTOR)


@dataclass(frozen=True)
class CountedLog:
    """`notes` say what was pooled or set aside, so that nothing is in silence."""

    selector: str | None
    tags: dict[str, Counters]
    notes: list[str]

    @property
    def counters(self) -> Counters:
        """For a log whose tags were pooled."""
        return next(iter(self.tags.values()), NO_COUNTERS)

    @property
    def arm(self) -> Arm:
        return arm_of("", _labels_of(self.counters))


def as_log(source: Log | Records) -> Log:
    return source if isinstance(source, Log) else Log(source)


def read_log(path: Path, *, selector: str | None = None, tag: str | None = None) -> Log:
    return Log(with_progress(read_records(path), "Reading"), selector, tag, path)


def read_logs(
    before: Path, after: Path | None, *, selector: str | None, baseline: str | None, current: str | None
) -> tuple[Log, Log]:
    """A baseline and a candidate from two logs, from two tags of one, or from a folder of pairs."""
    if after is None and before.is_dir():
        before, after = before / BEFORE_FILE, before / AFTER_FILE
    if after is None and (baseline is None or current is None):
        raise BadInputError("give two logs, a folder of pairs, or one log with both --baseline and --current")
    if after is None and baseline == current:
        raise BadInputError(f"--baseline and --current are both {baseline!r}")
    if str(before) == str(after) == STDIN:
        raise BadInputError("standard input can hold only one of the two logs")
    first = read_log(before, selector=selector, tag=baseline)
    if after is None:
        return first, Log(first.records, selector, current, before)
    return first, read_log(after, selector=selector, tag=current)


def read_labels(paths: Iterable[Path], beside: Path | None = None) -> Records:
    """The labels of some files, after those that a folder of pairs holds, so that they can correct those."""
    kept = [beside / LABELS_FILE] if beside and (beside / LABELS_FILE).is_file() else []
    for path in (*kept, *paths):
        yield from read_records(path)


def count(log: Log, name: str, observer: Observer | None = None, *, by_tag: bool = False) -> CountedLog:
    """Its tags are pooled, unless `by_tag` is set. `name` says which log this is, in messages."""
    pooled: dict[str, None] = {}
    records = log.records if by_tag or log.tag is not None else _pooled(log, pooled)
    counted = part_of(run(records, name, wanted(log, observer)), log, name)
    if len(pooled) > 1:
        counted.notes.insert(0, f"In {name}, the tags {names(sorted(map(repr, pooled)))} are pooled.")
    return counted


def count_units(log: Log, take: Callable[[Outcome], object], *, by_tag: bool = False) -> CountedLog:
    """Hand over each decision that counts in ε or could, were it labelled."""
    undecided = Spool[Outcome](list[Outcome])  # until it is known whether runs stand by their first picks

    def observe(outcome: Outcome, is_probe: bool) -> None:
        if not is_probe and outcome.pick.is_drawn and outcome.pick.is_first:
            take(outcome)
        elif not is_probe:
            undecided.add(outcome.pick.event_id, outcome)

    counted = count(log, "the log", observe, by_tag=by_tag)
    by_first = {tag: has_only_first_picks(counters) for tag, counters in counted.tags.items()}
    for outcomes in undecided.partitions():
        for outcome in outcomes:
            if outcome.pick.is_first == by_first[outcome.pick.tag]:
                take(outcome)
    return counted


def count_lines(
    log: Log, take: Callable[[int, Decision], object], *, by_tag: bool = False, only_scored: bool = False
) -> CountedLog:
    """Hand over each decision that counts in ε, with its merged labels, and its place in the log."""

    def numbered() -> Iterator[Decision | Label]:
        number = 0
        for record in log.records:
            if isinstance(record, Decision) and log.wants(record.selector, record.tag):
                number += 1
                yield _line(*astuple(record), number) if record.scores or not only_scored else record
            else:
                yield record

    def observe(outcome: Outcome) -> None:
        if (line := outcome.pick.line) and outcome.labels and (gold := outcome.labels.gold):
            decision = as_line(line, outcome)
            if gold.respelt and decision.target:  # so that it is found among the scores
                decision = replace(decision, target=respelt(acceptable(decision.target), decision.picks))
            take(line.number, decision)

    return count_units(Log(numbered(), log.selector, log.tag, log.path), observe, by_tag=by_tag)


def run(records: Records, name: str, observer: Observer | None) -> OfflineRun:
    done = OfflineRun(observer)
    done.run(records)
    if done.received["decisions", "conflicting"]:
        raise BadInputError(
            f"{name} uses one event_id in different queries, conversations or traces. It names one"
            " decision: give repeats of a query its query_id, and each an event_id of its own"
        )
    return done


def wanted(log: Log, observer: Observer | None) -> Observer | None:
    """The observer, kept to the wanted part of the log."""
    if observer is None or log.selector is log.tag is None:
        return observer
    return lambda each, is_probe: observer(each, is_probe) if log.wants(*each.pick.series) else None


def part_of(done: OfflineRun, log: Log, name: str) -> CountedLog:
    held = [series for series, _ in done.counts if series[0]]
    found = [series for series in held if log.wants(*series)]
    # An export that failed must not pass for one that needs more data, which a pipeline may let through.
    if log.path is not None and not found:
        raise nothing_found(log.path, log.selector, log.tag, held)
    tags = {tag: done.counts[selector, tag] for selector, tag in found}
    unjoined = {key.state: line.total for key, line in done.counts[NO_SERIES].family(keys.Unjoined)}
    counted = [(key, line.total) for each in tags.values() for key, line in _labels_of(each).gold()]
    labelled = sum(each.total("right", "wrong") for each in tags.values())
    set_aside = {
        "lines repeat a decision, which counts once.": done.received["decisions", "repeated"],
        "labels are set aside, since one decision stands for each query, conversation or trace.": labelled
        - sum(n for _, n in counted),
        "runs with a target show no decision.": sum(each[keys.Pickless()].total for each in tags.values()),
        "labels are feedback, which does not count.": sum(
            each.total("feedback_right", "feedback_wrong") for each in tags.values()
        ),
        "labels name only a query_id, and count only in a paired gate.": done.received["labels", "by_query"],
        "labels name a decision that is not there.": unjoined.get("waiting"),
        "labels fit several decisions, and are left out. Give them a `tag` or a `span_id`.": unjoined.get(
            "ambiguous"
        ),
    }
    notes = [f"In {name}, {n:,} {what}" for what, n in set_aside.items() if n]
    return CountedLog(only_selector({selector for selector, _ in found}, name), tags, notes)


def _labels_of(counters: Counters) -> Labels:
    return Labels(counters, basis=basis_of([counters]))


def _pooled(log: Log, tags: dict[str, None]) -> Iterator[Decision | Label]:
    """The records, all under the first tag. Each tag that they had is put in `tags`."""
    first = None
    for record in log.records:
        tag = record.tag or UNTAGGED
        if isinstance(record, Label):
            yield record if record.tag is None else replace(record, tag=None)
        elif tag == first or not log.wants(record.selector, None):
            yield record
        else:
            tags[tag], first = None, first or tag
            yield record if tag == first else replace(record, tag=first)
