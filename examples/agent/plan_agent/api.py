"""`POST /jobs` answers at once, and `GET /jobs/{id}` says how the job stands."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from plan_agent.graph import Agent, checked_question
from plan_agent.storage import Job, Jobs

_PAGE = Path(__file__).with_name("page.html")
_LARGEST_BODY = 64 * 1024
_log = logging.getLogger("plan_agent")


class _Submission(msgspec.Struct, forbid_unknown_fields=True):
    question: str


class Api:
    """It answers only under `hostnames`, so that another site's page cannot reach it by rebinding DNS."""

    def __init__(self, agent: Agent, jobs: Jobs, *, workers: int, hostnames: Collection[str]) -> None:
        self._agent, self._jobs, self._hostnames = agent, jobs, hostnames
        self._workers = ThreadPoolExecutor(workers, "job")

    def application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.url.host not in self._hostnames:
                return _refusal(403, "this server does not answer to that host name")
            return await handler(request)

        app = web.Application(middlewares=[guard], client_max_size=_LARGEST_BODY)
        app.add_routes(
            [web.get("/", _page), web.post("/jobs", self._submit), web.get("/jobs/{id}", self._show)]
        )
        app.cleanup_ctx.append(self._working)
        return app

    async def _working(self, _: web.Application) -> AsyncIterator[None]:
        for job in self._jobs.unfinished():
            self._workers.submit(self._run, job)
        yield
        await asyncio.to_thread(self._workers.shutdown, cancel_futures=True)  # the next start takes them up

    async def _submit(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":  # which a form on another site cannot send
            return _refusal(415, "the body must be application/json")
        try:
            question = checked_question(msgspec.json.decode(await request.read(), type=_Submission).question)
            job = await asyncio.to_thread(self._jobs.add, question)
        except (msgspec.DecodeError, UnicodeDecodeError, BadInputError) as error:
            return _refusal(400, str(error))
        except UnavailableError as error:
            return _refusal(503, str(error), {"Retry-After": "5"})
        self._workers.submit(self._run, job)
        return web.json_response(asdict(job), status=202, headers={"Location": f"/jobs/{job.id}"})

    async def _show(self, request: web.Request) -> web.Response:
        job = await asyncio.to_thread(self._jobs.get, request.match_info["id"])
        return web.json_response(asdict(job)) if job else _refusal(404, "there is no such job")

    def _run(self, job: Job) -> None:
        self._jobs.update(replace(job, status="running"))
        try:
            job = replace(job, status="done", outcome=self._agent.run(job.question, job.id))
        except PickwatchError as error:
            job = replace(job, status="failed", error=str(error))
        except Exception:
            _log.exception("job %s failed", job.id)
            job = replace(job, status="failed", error="an internal error, which is in the server's log")
        self._jobs.update(job)


async def _page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_PAGE)


def _refusal(status: int, cause: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"error": cause}, status=status, headers=headers)
