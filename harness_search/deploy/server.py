"""The workflow as an OpenAI-compatible chat endpoint."""

import asyncio
import json
import logging
import socket
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from harness_search.core.case import Case
from harness_search.core.data import Json
from harness_search.core.errors import BadInput, BudgetExhausted, Outage, describe
from harness_search.core.secrets import redact, secrets_in_environment
from harness_search.core.task import Task
from harness_search.deploy import chat
from harness_search.deploy.guard import Guard, ServerLimits
from harness_search.deploy.source import Feedback, Served, Source, Version
from harness_search.engine.solver import Solver, no_answer

MAX_WAITING_SHADOWS = 64
_NO_RETRY = {"X-Should-Retry": "false"}
"""OpenAI's clients repeat a failed request unless told not to, and the case may have acted."""
_log = logging.getLogger(__name__)


def make_app(
    task: Task,
    source: Source,
    *,
    token: str | None = None,
    limits: ServerLimits | None = None,
    **models: Any,
) -> Starlette:
    """`models` are the keywords of `Solver`. Without a token, only loopback is answered."""
    return app_for(Solver(task, **models), source, token, limits or ServerLimits())


def app_for(solver: Solver, source: Source, token: str | None, limits: ServerLimits) -> Starlette:
    service = _Service(solver, source, token, limits)
    routes = [
        Route("/v1/chat/completions", service.complete, methods=["POST"]),
        Route("/v1/feedback", service.feedback, methods=["POST"]),
        Route("/v1/models", service.models),
    ]
    handled = (HTTPException, BadInput, ValidationError, ClientDisconnect, Exception)
    handlers = dict.fromkeys(handled, _refusal)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=service.lifespan)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise BadInput(
            f"cannot listen on {host}:{port} ({describe(error)}); give another --host or --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def web_server(app: Starlette) -> uvicorn.Server:
    """Start it with `run([listen(host, port)])`. It finishes the cases in flight as it stops."""
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", server_header=False))


class _Service:
    def __init__(
        self, solver: Solver, source: Source, token: str | None, limits: ServerLimits
    ) -> None:
        self._solver, self._source, self._guard = solver, source, Guard(token, limits)
        self._workers = ThreadPoolExecutor(limits.max_concurrent)
        self._free = limits.max_concurrent
        self._shadows = ThreadPoolExecutor(1)
        self._shadow_places = threading.Semaphore(MAX_WAITING_SHADOWS)

    @asynccontextmanager
    async def lifespan(self, _app: Starlette) -> AsyncIterator[None]:
        yield
        self._workers.shutdown(wait=False)
        self._shadows.shutdown(wait=False, cancel_futures=True)  # they would hold up the exit

    async def complete(self, request: Request) -> Response:
        asked = await self._read(chat.Chat, request)
        case = Case(f"chatcmpl-{uuid.uuid4().hex}", asked.input, data=asked.metadata or {})
        served, shadow = await self._in_thread(self._answer, case)
        headers = {"X-Request-Id": case.id, "X-Ignored-Messages": str(len(asked.messages) - 1)}
        if served.trajectory.handover:
            headers["X-Handover"] = served.trajectory.handover
        if failure := no_answer(served.trajectory):
            response = _error(422, str(failure), headers)
        elif asked.stream:
            response = Response(
                "".join(chat.events(asked, served)), 200, headers, "text/event-stream"
            )
        else:
            response = _json(chat.completion(asked, served), 200, headers)
        if shadow:
            response.background = BackgroundTask(self._queue_shadow, shadow, case)
        return response

    async def feedback(self, request: Request) -> Response:
        feedback = await self._read(Feedback, request)
        if not await self._in_thread(self._source.feedback, feedback):
            raise HTTPException(404, "this server has no log of a completion with that id")
        return _json({"id": feedback.id, "object": "feedback", "verdict": feedback.verdict})

    async def models(self, request: Request) -> Response:
        self._guard.admit(request)
        model = {"id": self._solver.task.name, "object": "model", "created": 0}
        return _json({"object": "list", "data": [model | {"owned_by": "harness-search"}]})

    async def _read[M: BaseModel](self, kind: type[M], request: Request) -> M:
        return kind.model_validate_json(await self._guard.body(request))

    async def _in_thread[A, R](self, work: Callable[[A], R], given: A) -> R:
        if not self._free:
            raise HTTPException(429, "too many requests are in flight", {"Retry-After": "1"})
        self._free -= 1
        try:
            return await asyncio.wrap_future(self._workers.submit(work, given))
        finally:
            self._free += 1

    def _answer(self, case: Case) -> tuple[Served, Version | None]:
        try:
            versions = self._source.versions()
            served = self._run(versions.live, case, live=True)
        except Exception as error:
            _report(case.id, error)
            raise _failure(case, error) from None
        with _never_failing(f"the log of {case.id}"):
            self._source.served(served)
        return served, versions.shadow

    def _run(self, version: Version, case: Case, *, live: bool) -> Served:
        done = self._solver.solve(version.harness, case, version.threshold, live=live)
        return Served(case.id, case.input, case.data, version.label, done)

    async def _queue_shadow(self, shadow: Version, case: Case) -> None:
        if self._shadow_places.acquire(blocking=False):  # else this case goes without
            self._shadows.submit(self._shadow, shadow, case)

    def _shadow(self, shadow: Version, case: Case) -> None:
        with _never_failing(f"the shadow of {case.id}"):
            self._source.shadowed(self._run(shadow, case, live=False))
        self._shadow_places.release()


@contextmanager
def _never_failing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _report(what, error)


def _report(what: str, error: Exception) -> None:
    _log.error("%s failed: %s", what, redact(describe(error), secrets_in_environment()))


def _failure(case: Case, error: Exception) -> HTTPException:
    """The cause is for the operator: it may name addresses and files."""
    status, message = 500, "the case could not be run"
    if isinstance(error, Outage):
        status, message = 502, "a model or service is down, or refuses this server's key"
    elif isinstance(error, BudgetExhausted):
        status, message = 429, "the server's budget is spent"
    return HTTPException(status, f"{message}; see {case.id} in the server's log", _NO_RETRY)


async def _refusal(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _error(error.status_code, error.detail, error.headers)
    if isinstance(error, BadInput | ValidationError | ClientDisconnect):
        return _error(400, describe(error))
    return _error(500, "the server failed; see its log", _NO_RETRY)


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return _json(chat.error(status, message), status, headers)


def _json(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")
