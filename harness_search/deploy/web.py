"""The HTTP side that `serve` and `proxy` share."""

import json
import socket
import string
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe
from harness_search.deploy.counts import Counts
from harness_search.deploy.failures import NO_RETRY, Failure
from harness_search.deploy.guard import Guard

OPEN_FILES = 8192

type ErrorShape = Callable[[int, str], Json]


def app_of(
    routes: Sequence[Route],
    guard: Guard,
    counts: Counts,
    shape_for: Callable[[Request], ErrorShape],
    close: Callable[[], None],
) -> Starlette:
    """With /health, and with every error in the shape that the request's client expects."""

    async def health(request: Request) -> Response:
        guard.identify(request)
        return json_response({"status": "ok"} | counts.as_json())

    async def refuse(request: Request, error: Exception) -> Response:
        failure = _failure(error)
        if isinstance(error, HTTPException) and "route" not in request.scope:
            paths = ", ".join(route.path for route in routes)
            failure = Failure(404, f"there is no such route; check the base URL against {paths}")
        body = shape_for(request)(failure.status, failure.message)
        return json_response(body, failure.status, failure.headers)

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        yield
        close()

    routes = [*routes, Route("/health", health)]
    handled = (HTTPException, BadInput, ValidationError, ClientDisconnect, Exception)
    handlers = dict.fromkeys(handled, refuse)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)


def models_route(guard: Guard, name: str) -> Route:
    async def models(request: Request) -> Response:
        guard.admit(request)
        model = {"id": name, "object": "model", "created": 0, "owned_by": "harness-search"}
        return json_response({"object": "list", "data": [model]})

    return Route("/v1/models", models)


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
    _allow_many_connections()
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", server_header=False))


async def disconnect(request: Request) -> None:
    """Once the body has been read, the only message left is that the client has gone."""
    await request.receive()


def json_response(
    body: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _allow_many_connections() -> None:
    """A request holds two sockets, and a process usually starts with room for 1,024 or fewer."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            wanted = OPEN_FILES if hard < 0 else min(hard, OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _failure(error: Exception) -> Failure:
    if isinstance(error, HTTPException):
        return Failure(error.status_code, error.detail, error.headers or {})
    if isinstance(error, BadInput | ValidationError | ClientDisconnect):
        return Failure(400, describe(error))
    return Failure(500, "the server failed; see its log", NO_RETRY)


def reason_headers(handover: str | None, unfamiliar: str | None) -> dict[str, str]:
    """A reason may hold any text, so all but plain ASCII is percent-encoded."""
    reasons = {"X-Handover": handover, "X-Unfamiliar": unfamiliar}
    plain = f" {string.punctuation.replace('%', '')}"
    return {name: quote(text, plain, errors="replace") for name, text in reasons.items() if text}
