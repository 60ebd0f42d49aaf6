"""For each command: seeded input of a given size, its arguments, and what its result must show."""

import runpy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import backends
import subjects
from logs import SKILLS, decisions, write_jsonl, write_log
from timing import Cost, pickwatch
from workloads import workload

_FIXTURES = Path(__file__).parents[1] / "examples/targets/make_fixtures.py"
_LABELS_A_SERIES = 2_000
_AGENT = """
from pickwatch import pinnable

@pinnable
def route(question):
    return question.split()[-1]
"""


@dataclass(frozen=True)
class Job:
    """The peer reads `lines`. `shown` takes from the command's output what must equal `wanted`."""

    arguments: list[object]
    lines: list[Path]
    shown: Callable[[Cost], object]
    wanted: object
    drive: Callable[[str], None] | None = None  # uses a command that serves, from the address it prints


@dataclass(frozen=True)
class Setting:
    """`folder` is empty, and is the working directory."""

    folder: Path
    size: int
    seed: int
    rng: Random = field(default_factory=Random)

    def __post_init__(self) -> None:
        self.rng.seed(self.seed)

    def log(self, shape: str = "everything", tag: str = "v1") -> Path:
        return write_log(self.folder / f"{tag}.jsonl", self.size, shape, self.seed).path

    def write(self, name: str, records: Iterator[object] | list[object]) -> Path:
        return write_jsonl(self.folder / f"{name}.jsonl", records)


@dataclass(frozen=True)
class Command:
    """`usual` is the size of a usual input, in `unit`. It is 0 for a command that takes none."""

    usual: int
    unit: str
    prepare: Callable[[Setting], AbstractContextManager[Job]]


Preparation = Callable[[Setting], Iterator[Job]]
COMMANDS: dict[str, Command] = {}


def command(name: str, usual: int = 0, unit: str = "decisions") -> Callable[[Preparation], Preparation]:
    def register(prepare: Preparation) -> Preparation:
        COMMANDS[name] = Command(usual, unit, contextmanager(prepare))
        return prepare

    return register


def total(*keys: str) -> Callable[[Cost], int]:
    return lambda cost: sum(cost.json[key] for key in keys)


def lines_in(path: Path) -> Callable[[Cost], int]:
    return lambda _: path.read_bytes().count(b"\n")


def printed_lines(cost: Cost) -> int:
    return cost.output.count(b"\n")


@command("--help")
def _help(_: Setting) -> Iterator[Job]:
    yield Job(["--help"], [], lambda cost: b"run-probes" in cost.output, True)


@command("plan")
def _plan(_: Setting) -> Iterator[Job]:
    yield Job(["plan", "--eps", 0.05, "--change", 0.02, "--json"], [], total("n"), 2213)


@command("budget candidates")
def _budget_candidates(_: Setting) -> Iterator[Job]:
    model = ["--p", 0.1, "--dprime", 2, "--eps", 0.01]
    yield Job(["budget", "candidates", *model, "--json"], [], total("n_star"), 29)


@command("report", 50_000)
def _report(on: Setting) -> Iterator[Job]:
    log = on.log()
    yield Job(["report", log, "--html", "report.html", "--json"], [log], total("counted"), on.size)


@command("budget library", 50_000)
def _budget_library(on: Setting) -> Iterator[Job]:
    log = on.log()
    yield Job(["budget", "library", log, "--target", 0.8, "--json"], [log], total("largest_measured"), 150)


@command("gate", 50_000, "a side")
def _gate(on: Setting) -> Iterator[Job]:
    logs = [on.log(), on.log(tag="v2")]
    yield Job(["gate", *logs, "--json"], logs, total("n_before", "n_after"), 2 * on.size)


@command("diagnose", 50_000, "a side")
def _diagnose(on: Setting) -> Iterator[Job]:
    logs = [on.log(), on.log(tag="v2")]
    yield Job(["diagnose", *logs, "--json"], logs, lambda cost: cost.json["current"]["labelled"], on.size)


@command("exam", 50_000, "a side")
def _exam(on: Setting) -> Iterator[Job]:
    logs = [on.log(), on.log(tag="v2")]
    rules = on.write("rules", [{"schema": "rule/v1", "id": "v2", "slot": "tool", "reward": 0.8}])
    arguments = ["exam", *logs, "--archive", rules, "--rule", "v2", "--json"]
    yield Job(arguments, logs, lambda cost: cost.json["gate"]["n_after"], on.size)


@command("ppi", 50_000)
def _ppi(on: Setting) -> Iterator[Job]:
    judged = enumerate(decisions(on.size, "everything", "v1", on.seed))
    log = on.write("log", (line | {"target": None} if at % 10 else line for at, line in judged))
    yield Job(["ppi", log, "--json"], [log], total("n_gold", "n_judge_only"), on.size)


@command("tune", 50_000)
def _tune(on: Setting) -> Iterator[Job]:
    log = on.log()
    yield Job(["tune", log, "--json"], [log], total("n_calibration", "n_held_out"), on.size)


@command("calibrate", 50_000)
def _calibrate(on: Setting) -> Iterator[Job]:
    log = on.log()
    yield Job(
        ["calibrate", log, "--out", "model.json", "--json"], [log], total("n_fit", "n_held_out"), on.size
    )


@command("probes", 50_000)
def _probes(on: Setting) -> Iterator[Job]:
    log = on.log()
    yield Job(["probes", log, "--json"], [log], total("available"), on.size)


@command("run-probes", 50_000)
def _run_probes(on: Setting) -> Iterator[Job]:
    log, queries = on.log(), _queries(on)
    arguments = ["run-probes", log, "--queries", queries, "--agent", "agent:route", "--out", "out.jsonl"]
    yield Job([*arguments, "--json"], [log, queries], total("passed"), 200)


@command("replay", 5_000, "queries")
def _replay(on: Setting) -> Iterator[Job]:
    queries = _queries(on)
    arguments = [
        "replay",
        "--queries",
        queries,
        "--agent",
        "agent:route",
        "--tag",
        "v1",
        "--out",
        "out.jsonl",
    ]
    yield Job([*arguments, "--json"], [queries], total("decisions"), on.size)


def _queries(on: Setting) -> Path:
    (on.folder / "agent.py").write_text(_AGENT)
    asked = ((each["query_id"], each["target"]) for each in decisions(on.size, "query ids", "v1", on.seed))
    return on.write(
        "queries",
        (
            {"query_id": key, "input": f"Please use {name}", "target": name, "expected": name}
            for key, name in asked
        ),
    )


@command("sample", 50_000)
def _sample(on: Setting) -> Iterator[Job]:
    log = on.write(
        "log", (line | {"target": None} for line in decisions(on.size, "everything", "v1", on.seed))
    )
    yield Job(["sample", log, "-n", 200, "--seed", on.seed, "--jsonl"], [log], printed_lines, 200)


@command("push", 50_000)
def _push(on: Setting) -> Iterator[Job]:
    log = on.log()
    with subjects.pickwatch("--state", "memory") as server:
        arguments = ["push", log, "--server", server.http]
        yield Job(
            arguments, [log], lambda _: server.get("/v1/status").json()["series"][0]["counted"], on.size
        )


@command("status", 50, "series")
def _status(on: Setting) -> Iterator[Job]:
    with _sidecar(on, series=on.size, each=50) as server:
        arguments = ["status", "--server", server.metrics]
        yield Job(
            arguments, [], lambda cost: cost.output.decode().count("%–"), on.size
        )  # one in each interval


@command("gate --server")
def _gate_server(on: Setting) -> Iterator[Job]:
    with _sidecar(on) as server:
        arguments = ["gate", "--server", server.metrics, "--baseline", "v0", "--tag", "v1", "--json"]
        yield Job(arguments, [], total("counted"), _LABELS_A_SERIES)


@command("promote")
def _promote(on: Setting) -> Iterator[Job]:
    with _sidecar(on) as server:
        yield Job(["promote", "v1", "--server", server.http], [], printed_lines, 1)


@command("reset")
def _reset(on: Setting) -> Iterator[Job]:
    with _sidecar(on) as server:
        yield Job(["reset", "v1", "--server", server.http], [], printed_lines, 1)


@contextmanager
def _sidecar(on: Setting, series: int = 2, each: int = _LABELS_A_SERIES) -> Iterator[subjects.Server]:
    lines = (line for at in range(series) for line in decisions(each, "query ids", f"v{at}", on.seed))
    with subjects.pickwatch("--state", "memory") as server:
        pickwatch("push", on.write("log", lines), "--server", server.http)
        yield server


@command("demo")
def _demo(_: Setting) -> Iterator[Job]:
    yield Job(["demo"], [], lambda cost: b"ALLOW" in cost.output and b"BLOCK" in cost.output, True)


@command("simulate", 50_000)
def _simulate(on: Setting) -> Iterator[Job]:
    out, queries = on.folder / "out.jsonl", on.size // 6
    yield Job(
        ["simulate", "--n", queries, "--seed", on.seed, "--out", out], [out], lines_in(out), 6 * queries
    )


@command("audit", 64_000, "candidates")
def _audit(on: Setting) -> Iterator[Job]:
    def candidate(at: int) -> dict[str, object]:
        is_right, pool = on.rng.random() < 0.25, at // 64 % 3
        fields = {"problem": f"q{at // 64}", "pool": f"pool-{pool}", "seen": not pool, "correct": is_right}
        return fields | {"score": round(on.rng.gauss(2 * is_right), 4)}

    run = on.write("run", map(candidate, range(on.size)))
    yield Job(["audit", run, "--json"], [run], total("candidates"), on.size)


@command("convert", 10_000, "spans")
def _convert(on: Setting) -> Iterator[Job]:
    spans = workload("A", on.size, as_json=True, seed=on.seed)
    with (path := on.folder / "traces.jsonl").open("wb") as file:
        file.writelines(request + b"\n" for request in spans.requests)
    yield Job(["convert", path], [path], printed_lines, spans.decisions)


@command("pull phoenix", 10_000, "spans")
def _pull_phoenix(on: Setting) -> Iterator[Job]:
    return _pull(on, backends.phoenix_records, "phoenix", "--base-url")


@command("pull langfuse", 10_000, "spans")
def _pull_langfuse(on: Setting) -> Iterator[Job]:
    return _pull(on, backends.langfuse_records, "langfuse", "--host")


def _pull(
    on: Setting, records_of: Callable[[bytes], Iterator[backends.Record]], *words: str
) -> Iterator[Job]:
    spans = workload("A", on.size, seed=on.seed)
    pages = backends.pages_of([record for request in spans.requests for record in records_of(request)])
    (path := on.folder / "pages.jsonl").write_bytes(b"\n".join(pages))
    with backends.serving(pages) as url:
        yield Job(["pull", *words, url, "--out", "-"], [path], printed_lines, spans.decisions)


@command("formulate analyze", 5_000, "items")
def _formulate(on: Setting) -> Iterator[Job]:
    labels = {f"item-{at}": on.rng.random() < 0.3 for at in range(on.size)}
    items = (
        {"id": key, "state": f"run {key}", "gold": {"safety_gold": flag}} for key, flag in labels.items()
    )
    records: list[object] = []
    for name in ("plain", "negated", "graded", "terse"):
        origin = {"formulation": name, "provenance": {"kind": "recorded"}}
        records.append({"record": "header", **origin})
        for key, flag in labels.items():
            chance = round(0.4 * flag + 0.6 * on.rng.random(), 4)
            said = {"flagged": chance > 0.5, "confidence": max(chance, 1 - chance), "p_flag": chance}
            records.append({"id": key, **origin, **said})
    files = [on.write("gold", items), on.write("answers", records)]
    arguments = ["formulate", "analyze", "--gold", files[0], "--predictions", files[1], "--json"]
    yield Job(arguments, files, lambda cost: cost.json["counts"]["predictions"], 4 * on.size)


@command("safety", 5_000, "rules")
def _safety(on: Setting) -> Iterator[Job]:
    rng, ids = on.rng, [f"rule-{at}" for at in range(on.size)]
    rule = {"schema": "rule/v1", "exam": "passed", "value": "Search before you answer."}
    gains = {"schema": "audit/v1", "verifier_gain": 0.1}
    files = [
        on.write(
            "rules", (rule | {"id": key, "slot": rng.choice(SKILLS), "reward": rng.random()} for key in ids)
        ),
        on.write("audit", (gains | {"rule": key, "oracle_gain": rng.gauss(0.1, 0.01)} for key in ids * 5)),
    ]
    yield Job(
        ["safety", "--archive", files[0], "--audit", files[1], "--json"], files, total("passed"), on.size
    )


@command("targets build", 1_000, "fixtures")
def _targets_build(on: Setting) -> Iterator[Job]:
    fixtures, groups = _fixtures(on)
    built = lines_in(on.folder / "targets_v2.jsonl")
    yield Job(["targets", "build", fixtures, "--out", on.folder], [fixtures], built, groups)


@command("targets validate", 1_000, "fixtures")
def _targets_validate(on: Setting) -> Iterator[Job]:
    targets = _targets(on)
    arguments = ["targets", "validate", "--targets", targets, "--json"]
    yield Job(arguments, [targets], lambda cost: cost.json["counts"]["fixtures"], on.size)


@command("targets train", 1_000, "fixtures")
def _targets_train(on: Setting) -> Iterator[Job]:
    targets = _targets(on)
    arguments = ["targets", "train", "--targets", targets, "--out", on.folder, "--json"]
    yield Job(arguments, [targets], total("trained_on", "judged_on"), on.size)


def _fixtures(on: Setting) -> tuple[Path, int]:
    fixture = runpy.run_path(str(_FIXTURES))["fixture"]
    fixtures = [fixture(at, on.rng) for at in range(on.size)]
    return on.write("fixtures", fixtures), sum(len(each["groups"]) for each in fixtures)


def _targets(on: Setting) -> Path:
    pickwatch("targets", "build", _fixtures(on)[0], "--out", on.folder)
    return on.folder / "targets_v2.jsonl"
