"""The workflow as an OpenAI-compatible chat endpoint."""

import asyncio
import json
import math
import socket
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe
from harness_search.deploy import chat
from harness_search.deploy.guard import Guard, ServerLimits
from harness_search.deploy.repeats import Failure, RequestKey
from harness_search.deploy.service import Service
from harness_search.deploy.source import Feedback, HarnessSource
from harness_search.runs.solver import Solver
from harness_search.task.case import Case
from harness_search.task.task import Task

_NO_RETRY = {"X-Should-Retry": "false"}
"""OpenAI's clients repeat a failed request unless told not to, and the case may have acted."""


def solver_for(task: Task, budget_usd: float | None = None, **models: Any) -> Solver:
    """A default budget would end a server for good, so each request is limited in its place."""
    return Solver(task, budget_usd=math.inf if budget_usd is None else budget_usd, **models)


def app_for(
    solver: Solver,
    source: HarnessSource,
    token: str | None,
    limits: ServerLimits,
    accept_metadata: bool = False,
) -> Starlette:
    """Without a token, only loopback is answered."""
    api = _Routes(solver, source, token, limits, accept_metadata)
    routes = [
        Route("/v1/chat/completions", api.complete, methods=["POST"]),
        Route("/v1/feedback", api.feedback, methods=["POST"]),
        Route("/v1/models", api.models),
    ]
    handled = (HTTPException, BadInput, ValidationError, ClientDisconnect, Exception)
    handlers = dict.fromkeys(handled, _refusal)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=api.lifespan)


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


class _Routes:
    def __init__(
        self,
        solver: Solver,
        source: HarnessSource,
        token: str | None,
        limits: ServerLimits,
        accept_metadata: bool,
    ) -> None:
        self._task, self._source, self._accept_metadata = solver.task, source, accept_metadata
        self._guard, self._service = Guard(token, limits), Service(solver, source, limits)

    @asynccontextmanager
    async def lifespan(self, _app: Starlette) -> AsyncIterator[None]:
        yield
        self._service.close()

    async def complete(self, request: Request) -> Response:
        body = await self._guard.body(request)
        asked = chat.Chat.model_validate_json(body)
        case = self._case(asked)
        key = RequestKey.of(request.headers, body, case)
        gone = asyncio.create_task(_disconnect(request))
        try:
            outcome = await self._service.outcome(key, case, gone)
        finally:
            gone.cancel()
        if outcome is None:
            raise ClientDisconnect
        if isinstance(outcome, Failure):
            return _error(outcome.status, outcome.message, _NO_RETRY)
        return _reply(
            asked, outcome, asked.ignored + ["metadata"] * bool(asked.metadata and not case.data)
        )

    async def feedback(self, request: Request) -> Response:
        feedback = Feedback.model_validate_json(await self._guard.body(request))
        if not await run_in_threadpool(self._source.feedback, feedback):
            raise HTTPException(404, "this server has no log of a completion with that id")
        return _json({"id": feedback.id, "object": "feedback", "verdict": feedback.verdict})

    async def models(self, request: Request) -> Response:
        self._guard.admit(request)
        model = {"id": self._task.name, "object": "model", "created": 0}
        return _json({"object": "list", "data": [model | {"owned_by": "harness-search"}]})

    def _case(self, asked: chat.Chat) -> Case:
        text = asked.input(self._task.instructions)
        if asked.metadata and self._task.setup and not self._accept_metadata:
            raise BadInput(
                "metadata would not reach the task's setup; leave it out, or start the server "
                "with --accept-metadata"
            )
        data = asked.metadata if self._accept_metadata else None
        return Case(f"chatcmpl-{uuid.uuid4().hex}", text, data=data or {})


async def _disconnect(request: Request) -> None:
    """Once the body has been read, the only message left is that the client has gone."""
    await request.receive()


def _reply(asked: chat.Chat, answer: chat.Answer, ignored: list[str]) -> Response:
    notes = {"X-Handover": answer.handover, "X-Ignored-Fields": ", ".join(ignored)}
    headers = {"X-Request-Id": answer.id} | {name: text for name, text in notes.items() if text}
    if answer.failure:
        return _error(422, answer.failure, headers)
    if asked.stream:
        return Response("".join(chat.events(asked, answer)), 200, headers, "text/event-stream")
    return _json(chat.completion(asked, answer), 200, headers)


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
