"""The workflow as an OpenAI-compatible chat endpoint."""

import asyncio
import math
import uuid
from collections.abc import Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from harness_search.agents.client_apis.chat_completions import openai_error
from harness_search.common.errors import BadInput
from harness_search.deploy import chat, web
from harness_search.deploy.failures import NO_RETRY, Failure
from harness_search.deploy.guard import Guard, ServerLimits
from harness_search.deploy.repeats import RequestKey
from harness_search.deploy.service import Service
from harness_search.deploy.source import Feedback, HarnessSource
from harness_search.runs.solver import Solver
from harness_search.task.case import Case
from harness_search.task.task import Task


def solver_for(task: Task, budget_usd: float | None = None, **models: Any) -> Solver:
    """A default budget would end a server for good, so each request is limited in its place."""
    if task.has_program:
        raise BadInput(
            "serve cannot keep a program from repeating a write; run the program yourself, "
            "with its base URL at `harness-search proxy`"
        )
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
        web.models_route(api.guard, solver.task.name),
    ]
    service = api.service
    return web.app_of(routes, api.guard, service.counts, lambda _: openai_error, service.close)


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
        self.guard, self.service = Guard(token, limits), Service(solver, source, limits)

    async def complete(self, request: Request) -> Response:
        body = await self.guard.body(request)
        asked = chat.Chat.model_validate_json(body)
        case = self._case(asked)
        self.service.counts.add("requests")
        key = RequestKey.of(request.headers, body, case)
        gone = asyncio.create_task(web.disconnect(request))
        try:
            outcome = await self.service.outcome(key, case, gone)
        finally:
            gone.cancel()
        if outcome is None:
            raise ClientDisconnect
        if isinstance(outcome, Failure):
            return _error(outcome.status, outcome.message, NO_RETRY)
        return _reply(
            asked, outcome, asked.ignored + ["metadata"] * bool(asked.metadata and not case.data)
        )

    async def feedback(self, request: Request) -> Response:
        feedback = Feedback.model_validate_json(await self.guard.body(request))
        if not await run_in_threadpool(self._source.feedback, feedback):
            raise HTTPException(404, "this server has no log of a completion with that id")
        return web.json_response(
            {"id": feedback.id, "object": "feedback", "verdict": feedback.verdict}
        )

    def _case(self, asked: chat.Chat) -> Case:
        messages = asked.conversation(self._task.instructions)
        if asked.metadata and self._task.setup and not self._accept_metadata:
            raise BadInput(
                "metadata would not reach the task's setup; leave it out, or start the server "
                "with --accept-metadata"
            )
        data = asked.metadata if self._accept_metadata else None
        text, history = messages[-1]["content"], messages if len(messages) > 1 else ()
        return Case(f"chatcmpl-{uuid.uuid4().hex}", text, data=data or {}, messages=history)


def _reply(asked: chat.Chat, answer: chat.Answer, ignored: list[str]) -> Response:
    headers = {"X-Request-Id": answer.id} | web.reason_headers(answer.handover, answer.unfamiliar)
    if ignored:
        headers["X-Ignored-Fields"] = ", ".join(ignored)
    if answer.failure:
        return _error(422, answer.failure, headers)
    if asked.stream:
        return Response("".join(chat.events(asked, answer)), 200, headers, "text/event-stream")
    return web.json_response(chat.completion(asked, answer), 200, headers)


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return web.json_response(openai_error(status, message), status, headers)
