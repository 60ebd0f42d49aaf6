"""Times the public Python names, in CPU microseconds an item, beside `json.loads` on one decision's line.

python benchmarks/calls.py [NAME...]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from random import Random

import backends
from logs import Fields, decisions, write_jsonl
from timing import expect
from workloads import workload

import pickwatch

_SIZES = (200, 10_000, 100_000)


class Inputs:
    def __init__(self, folder: Path, size: int, seed: int) -> None:
        self.folder, self.size, self.seed = folder, size, seed
        self.rows = list(decisions(size, "everything", "v1", seed))
        self.path = write_jsonl(folder / "log.jsonl", self.rows)
        self.decisions = list(pickwatch.read_decisions(self.path))
        self.flags = [each.gold_wrong for each in self.decisions]

    @cached_property
    def cases(self) -> dict[str, pickwatch.Case]:
        return {d.query_id: pickwatch.Case(d.query_id, "", d.target, d.target) for d in self.decisions}


# Each prepares its input, and returns the work to time, which returns how many items it got through.
Work = Callable[[], int]


def _each(call: Callable[[object], object], items: list) -> Work:
    return lambda: sum(call(item) is not None for item in items)


def _log_record(on: Inputs) -> Work:
    log = pickwatch.DecisionLog(on.folder / "new.jsonl")
    return _each(lambda row: log.record(**row), on.rows)


def _log_extend(on: Inputs) -> Work:
    log = pickwatch.DecisionLog(on.folder / "new.jsonl")
    return lambda: log.extend(on.decisions) or log.path.read_bytes().count(b"\n")


def _monitoring(feed: Callable[[pickwatch.Monitor], object]) -> Work:
    def work() -> int:
        with pickwatch.Monitor() as monitor:
            feed(monitor)
            return monitor.status()[0].counted

    return work


def _monitor_label(on: Inputs) -> Work:
    monitor = pickwatch.Monitor()
    monitor.extend(pickwatch.Decision(each.chosen, event_id=each.query_id) for each in on.decisions)

    def work() -> int:
        with monitor:
            for each in on.decisions:
                monitor.label(event_id=each.query_id, target=each.target, label_source="gold")
            return monitor.status()[0].labelled

    return work


def _ppi_rate(on: Inputs) -> Work:
    pairs = [(each.gold_wrong, each.judge_wrong) for each in on.decisions]
    return lambda: pickwatch.ppi_rate(pairs, [score for _, score in pairs]).n_judge_only


def _judge_audit(on: Inputs) -> Work:
    other = write_jsonl(on.folder / "other.jsonl", decisions(on.size // 2, "everything", "rule", on.seed))
    both = [*on.decisions[: on.size // 2], *pickwatch.read_decisions(other)]
    return lambda: len(pickwatch.judge_audit(both, "v1").biases) * len(both)


def _calibrate(on: Inputs) -> Work:
    return lambda: len(pickwatch.calibrate(on.rows)[0].fitted_on) * 2


def _assess(on: Inputs) -> Work:
    signals = [pickwatch.consensus(answers).signals for answers in _answers(on)]
    return _each(pickwatch.ConfidenceModel().assess, signals)


def _answers(on: Inputs) -> list[list[str]]:
    rng = Random(on.seed)
    return [[f"Use {rng.choice(list(row['scores'])[:3])} for this" for _ in range(5)] for row in on.rows]


def _attribute(on: Inputs) -> Work:
    windows = [pickwatch.Window(each.judge_wrong, 0.9, 0.1) for each in on.decisions]
    return _each(partial(pickwatch.attribute, windows[0]), windows)


def _cases_from_log(on: Inputs) -> Work:
    cases = on.cases
    return lambda: len(pickwatch.cases_from_log(on.decisions, cases, budget=on.size))


def _run_probes(on: Inputs) -> Work:
    cases, agent = list(on.cases.values()), pickwatch.pinnable(lambda _: None)
    return lambda: sum(each.forced_ok for each in pickwatch.run_probes(cases, agent))


def _merge_results(on: Inputs) -> Work:
    results = pickwatch.run_probes(on.cases.values(), pickwatch.pinnable(lambda _: None))
    return lambda: sum(each.forced_ok for each in pickwatch.merge_results(on.decisions, results))


def _from_backend(on: Inputs, records_of: Callable, convert: Callable[[Fields], object]) -> Work:
    records = [each for request in workload("C", 100, seed=on.seed).requests for each in records_of(request)]
    return _each(convert, records * (on.size // len(records)))


CALLS: dict[str, Callable[[Inputs], Work]] = {
    "read_decisions": lambda on: lambda: sum(1 for _ in pickwatch.read_decisions(on.path)),
    "DecisionLog.record": _log_record,
    "DecisionLog.extend": _log_extend,
    "Monitor.record": lambda on: _monitoring(lambda monitor: [monitor.record(**row) for row in on.rows]),
    "Monitor.extend": lambda on: _monitoring(lambda monitor: monitor.extend(on.decisions)),
    "Monitor.label": _monitor_label,
    "gate": lambda on: lambda: pickwatch.gate(on.decisions, on.decisions).n_after,
    "gate, paired": lambda on: lambda: pickwatch.gate(on.decisions, on.decisions, paired=True).n_after,
    "gate_eps": lambda on: lambda: pickwatch.gate_eps(on.flags, on.flags).n_after,
    "diagnose": lambda on: lambda: pickwatch.diagnose(on.decisions, on.decisions).current.labelled,
    "judge_eps": lambda on: lambda: pickwatch.judge_eps(on.decisions).n_gold,
    "ppi_rate": _ppi_rate,
    "judge_audit": _judge_audit,
    "calibrate": _calibrate,
    "consensus": lambda on: _each(pickwatch.consensus, _answers(on)),
    "ConfidenceModel.assess": _assess,
    "Selector.select": lambda on: _each(pickwatch.Selector().select, [row["scores"] for row in on.rows]),
    "pinnable": lambda on: _each(pickwatch.pinnable(len), on.rows),
    "pinned_tools": lambda on: _each(pickwatch.pinned_tools, [row["scores"] for row in on.rows]),
    "tool_choice": lambda on: _each(pickwatch.tool_choice, ["openai"] * on.size),
    "attribute": _attribute,
    "cases_from_log": _cases_from_log,
    "run_probes": _run_probes,
    "merge_results": _merge_results,
    "from_phoenix_span": lambda on: _from_backend(on, backends.phoenix_records, pickwatch.from_phoenix_span),
    "from_langfuse_observation": lambda on: _from_backend(
        on, backends.langfuse_records, pickwatch.from_langfuse_observation
    ),
}


def cell(name: str, size: int, seed: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), size, seed)
        lines = inputs.path.read_text().splitlines()
        own, peer = (_seconds(name, work, size) for work in (CALLS[name](inputs), _each(json.loads, lines)))
    return f"{own / size * 1e6:,.1f} µs ({own / peer:,.1f}×)"


def _seconds(name: str, work: Work, size: int) -> float:
    start = time.process_time()
    expect(name, work(), size)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="; ".join(CALLS))
    parser.add_argument("--size", type=int, action="append")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sizes = options.size or _SIZES
    print("| Call |", *(f"{size:,} items |" for size in sizes))
    print("|---|" + "--:|" * len(sizes))
    for name in options.names or CALLS:
        cell(name, _SIZES[0], options.seed)  # so that no time includes an import
        print(f"| `{name}` |", *(f"{cell(name, size, options.seed)} |" for size in sizes), flush=True)


if __name__ == "__main__":
    main()
