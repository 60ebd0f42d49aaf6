"""The commands that work on recorded model calls and on pairs, as more of `jobs`."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import backends  # noqa: F401 (puts the tests' helpers on the path)
import subjects
from jobs import Job, Setting, command, lines_in, total
from logs import decisions
from timing import pickwatch

from support.review import Reviewer, scripted_judge
from support.shadowing import completion, endpoint, lines, tool

_TOOLS = [tool(f"skill_{at}", f"Does task {at} for the current customer. " * 5) for at in range(40)]
_THIEVES = [tool(f"thief_{at}") for at in range(3)]
_ANSWERS = 20
_ROUTER = """
def route(request):
    if request["messages"][-1]["role"] == "tool":
        return None
    name = request["messages"][-1]["content"].split()[-1]
    offered = {each["function"]["name"] for each in request["tools"]}
    return thief if (thief := name.replace("skill", "thief")) in offered else name
"""
_STEPPING_AGENT = """
from pickwatch import pinnable

@pinnable
def route(name):
    return name

def run(question):
    return [route(name) for name in question.split()][-1]
"""
_SHADOW = ["--add-tools", "more.json", "--tag", "v2", "--out", "v2", "--json"]
_ROUTE = ["--function", "router:route"]
_UNLIMITED = ["--max-calls", 10**6]


def _recording(on: Setting) -> Path:
    """Each conversation has a call of a tool and a closing answer, with 40 tools on both spans."""
    schemas = {f"llm.tools.{at}.tool.json_schema": json.dumps(each) for at, each in enumerate(_TOOLS)}
    start = time.time_ns() - 3600 * 10**9

    def span(trace: str, step: int, given: list[dict[str, str]], reply: dict[str, str]) -> object:
        attributes = {"openinference.span.kind": "LLM", **schemas}
        for side, messages in (("input", given), ("output", [reply])):
            for at, message in enumerate(messages):
                attributes |= {f"llm.{side}_messages.{at}.message.{key}": message[key] for key in message}
        return {
            "traceId": trace,
            "spanId": on.rng.randbytes(8).hex(),
            "name": "ChatCompletion",
            "startTimeUnixNano": str(start + 2 * step * 10**9),
            "endTimeUnixNano": str(start + (2 * step + 1) * 10**9),
            "attributes": [{"key": key, "value": {"stringValue": each}} for key, each in attributes.items()],
        }

    def conversation(at: int) -> object:
        name, trace = f"skill_{on.rng.randrange(len(_TOOLS))}", on.rng.randbytes(16).hex()
        asked = [{"role": "user", "content": f"About order {at}, {on.rng.randbytes(99).hex()}: use {name}"}]
        call = {"role": "assistant", "tool_calls.0.tool_call.function.name": name}
        answered = [*asked, call, {"role": "tool", "content": on.rng.randbytes(200).hex()}]
        spans = [
            span(trace, 0, asked, call),
            span(trace, 1, answered, {"role": "assistant", "content": "Done."}),
        ]
        resource = {"attributes": [{"key": "service.version", "value": {"stringValue": "v1"}}]}
        return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}

    (on.folder / "router.py").write_text(_ROUTER)
    (on.folder / "more.json").write_text(json.dumps(_THIEVES))
    return on.write("calls", map(conversation, range(on.size)))


def _logs(on: Setting) -> list[Path]:
    """Two unlabelled logs of the same queries, which disagree on about 15%."""
    sides = {tag: decisions(on.size, "query ids", tag, on.seed) for tag in ("v1", "v2")}
    return [on.write(tag, (line | {"target": None} for line in side)) for tag, side in sides.items()]


def _disagreements(before: object, after: object) -> list[tuple[dict, dict]]:
    pairs = zip(lines(before), lines(after), strict=True)
    return [(old, new) for old, new in pairs if old["chosen"] != new["chosen"]]


@command("shadow", 2_000, "conversations")
def _shadow(on: Setting) -> Iterator[Job]:
    calls = _recording(on)
    yield Job(["shadow", calls, *_ROUTE, *_SHADOW], [calls], lambda cost: cost.json["pairs"] > 0, True)


@command("shadow --all", 2_000, "conversations")
def _shadow_all(on: Setting) -> Iterator[Job]:
    calls = _recording(on)
    with endpoint(lambda request: server.asked.clear() or (200, {}, completion("skill_0"))) as server:
        arguments = ["shadow", calls, "--endpoint", server.url, "--all", *_UNLIMITED, *_SHADOW]
        yield Job(arguments, [calls], total("pairs"), on.size)


@command("repair", 2_000, "conversations")
def _repair(on: Setting) -> Iterator[Job]:
    """A hundredth of this could not be blocked, so that one has 600."""
    calls = _recording(on := Setting(on.folder, max(on.size, 600), on.seed))
    pickwatch("shadow", calls, *_ROUTE, "--all", "--max-calls", on.size // 2, *_SHADOW)
    differing = _disagreements("v2/before.jsonl", "v2/after.jsonl")
    on.write("v2/labels", [{"query_id": old["query_id"], "target": old["chosen"]} for old, _ in differing])
    arguments = ["repair", "v2", *_ROUTE, *_UNLIMITED, "--json"]
    yield Job(arguments, [calls], lambda cost: len(cost.json["fixes"]) > 0, True)


@command("judge", 2_000, "conversations")
def _judge(on: Setting) -> Iterator[Job]:
    calls = _recording(on)
    with scripted_judge(lambda _: model.requests.clear() or 0.1) as model:
        arguments = ["judge", calls, "--endpoint", model.url, *_UNLIMITED, "--json"]
        yield Job(arguments, [calls], total("judged"), on.size)


@command("review FOLDER", 2_000, "conversations")
def _review_folder(on: Setting) -> Iterator[Job]:
    calls = _recording(on)
    pickwatch("shadow", calls, *_ROUTE, "--all", *_UNLIMITED, *_SHADOW)
    wanted = min(_ANSWERS, len(_disagreements("v2/before.jsonl", "v2/after.jsonl")))
    yield Job(["review", "v2", "--out", "answers.jsonl"], [calls], _answers_in(on), wanted, _answer)


@command("review LOGS", 50_000, "a side")
def _review_logs(on: Setting) -> Iterator[Job]:
    logs = _logs(on)
    queries = on.write(
        "queries", ({"query_id": f"query-{at}", "input": f"Task {at}"} for at in range(on.size))
    )
    arguments = ["review", *logs, "--queries", queries, "--out", "answers.jsonl"]
    yield Job(arguments, [*logs, queries], _answers_in(on), _ANSWERS, _answer)


def _answer(address: str) -> None:
    reviewer = Reviewer(address)
    for _ in range(_ANSWERS):
        if reviewer.state["key"]:
            reviewer.answer("both")


def _answers_in(on: Setting):
    return lambda _: len(lines(path)) if (path := on.folder / "answers.jsonl").exists() else 0


@command("gate --paired", 50_000, "a side")
def _gate_paired(on: Setting) -> Iterator[Job]:
    logs = _logs(on)
    yield Job(["gate", *logs, "--paired", "--json"], logs, total("unanswered"), len(_disagreements(*logs)))


@command("sample --paired", 50_000, "a side")
def _sample_paired(on: Setting) -> Iterator[Job]:
    logs, sheet = _logs(on), on.folder / "sheet.jsonl"
    yield Job(
        ["sample", *logs, "--paired", "--out", sheet], logs, lines_in(sheet), len(_disagreements(*logs))
    )


@command("replay with steps", 5_000, "queries")
def _replay_steps(on: Setting) -> Iterator[Job]:
    queries = _stepped_queries(on)
    yield Job(_replay(queries, "v1"), [queries], total("decisions"), on.size)


@command("gate --paired on steps", 5_000, "queries")
def _gate_steps(on: Setting) -> Iterator[Job]:
    for tag in ("v1", "v2"):
        pickwatch(*_replay(_stepped_queries(Setting(on.folder, on.size, on.seed), tag), tag))
    logs = [on.folder / "v1.jsonl", on.folder / "v2.jsonl"]
    yield Job(["gate", *logs, "--paired", "--json"], logs, total("pairs"), on.size)


def _stepped_queries(on: Setting, tag: str = "v1") -> Path:
    """Runs of up to twelve steps, of which v2 takes a twentieth backwards."""

    def query(at: int) -> object:
        steps = [f"skill_{on.rng.randrange(150)}" for _ in range(on.rng.randint(1, 12))]
        taken = steps[::-1] if tag == "v2" and at % 20 == 0 else steps
        return {"query_id": f"query-{at}", "input": " ".join(taken), "steps": steps}

    (on.folder / "agent.py").write_text(_STEPPING_AGENT)
    return on.write("queries", map(query, range(on.size)))


def _replay(queries: Path, tag: str) -> list[object]:
    return [
        "replay",
        "--queries",
        queries,
        "--agent",
        "agent:run",
        "--tag",
        tag,
        "--out",
        f"{tag}.jsonl",
        "--json",
    ]


@command("export", 50_000)
def _export(on: Setting) -> Iterator[Job]:
    log, out = on.log(), on.folder / "out.jsonl"
    with subjects.pickwatch("--state", "memory") as server:
        pickwatch("push", log, "--server", server.http)
        yield Job(["export", "--out", out, "--server", server.metrics], [log], lines_in(out), on.size)


@command("push with no ids", 50_000)
def _push_grown(on: Setting) -> Iterator[Job]:
    with subjects.pickwatch("--state", "memory") as server:
        pickwatch("push", Setting(on.folder, on.size // 2, on.seed).log("no ids"), "--server", server.http)
        arguments = ["push", log := on.log("no ids"), "--server", server.http]
        yield Job(
            arguments, [log], lambda _: server.get("/v1/status").json()["series"][0]["counted"], on.size
        )
