"""The proxy's routes. Each request has a thread, which hands its reply to the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from harness_search.agents.client_apis import token_count
from harness_search.agents.client_apis.apis import APIS
from harness_search.agents.client_apis.protocol import ClientApi
from harness_search.common.data import Json
from harness_search.deploy import web
from harness_search.deploy.failures import Failure
from harness_search.deploy.guard import Guard, ServerLimits, keys_in, too_busy
from harness_search.deploy.proxy.exchange import CHAT_PATH, Exchange
from harness_search.deploy.proxy.service import Proxy
from harness_search.deploy.supervisors import Capped
from harness_search.models.pacing import Halted

type _Part = Json | str | Failure | None
"""A whole reply, an event, or what went wrong. None ends a stream."""


def app_for(proxy: Proxy, token: str | None, limits: ServerLimits) -> Starlette:
    """Without a token, only loopback is answered."""
    guard = Guard(token, limits)
    handler = _Handler(proxy, guard, limits)
    routes = [Route(api.path, partial(handler.post, api), methods=["POST"]) for api in APIS]
    routes.append(Route(token_count.PATH, handler.count_tokens, methods=["POST"]))
    routes.append(web.models_route(guard, proxy.models.model.name))
    return web.app_of(routes, guard, proxy.counts, _error_shape, handler.close)


class _Handler:
    def __init__(self, proxy: Proxy, guard: Guard, limits: ServerLimits) -> None:
        self._proxy, self._guard, self._limits = proxy, guard, limits
        self._workers, self._in_flight = ThreadPoolExecutor(limits.max_concurrent), 0

    def close(self) -> None:
        self._workers.shutdown(wait=False)
        self._proxy.close()

    async def count_tokens(self, request: Request) -> Response:
        return web.json_response(token_count.count_tokens(await self._guard.body(request)))

    async def post(self, api: ClientApi, request: Request) -> Response:
        body = await self._guard.body(request)
        if self._in_flight >= self._limits.max_concurrent:
            raise too_busy()
        exchange = Exchange(api, body, keys_in(request), Capped(self._limits.max_request_usd))
        parts, loop = asyncio.Queue[_Part](), asyncio.get_running_loop()

        def receive(part: _Part) -> None:
            self._in_flight -= not isinstance(part, str)
            parts.put_nowait(part)

        def send(part: _Part) -> None:
            loop.call_soon_threadsafe(receive, part)

        async def halt_when_gone() -> None:
            await web.disconnect(request)
            exchange.supervisor.halt.set()

        self._in_flight += 1
        self._workers.submit(self._work, exchange, send)
        gone = asyncio.create_task(halt_when_gone())
        try:
            first = await parts.get()
        finally:
            gone.cancel()
        headers = exchange.headers | {"X-Request-Id": exchange.id}
        if first is None:
            raise ClientDisconnect
        if isinstance(first, Failure):
            return web.json_response(_error(api, first), first.status, {**headers, **first.headers})
        if isinstance(first, dict):
            return web.json_response(first, 200, headers)
        headers |= {"Cache-Control": "no-cache"}
        return StreamingResponse(_events(exchange, first, parts), 200, headers, "text/event-stream")

    def _work(self, exchange: Exchange, send: Callable[[_Part], object]) -> None:
        """Sends any number of events, and then exactly one other part."""
        last: _Part = None
        try:
            answer = self._proxy.answer(exchange)
            if isinstance(answer, dict):
                last = answer
                return
            with closing(answer):
                for event in answer:
                    if exchange.supervisor.halt.is_set():
                        break
                    send(event)
        except Halted:
            pass  # the client has gone
        except Exception as error:
            last = self._proxy.failure(exchange, error)
        finally:
            send(last)


async def _events(
    exchange: Exchange, first: str, parts: asyncio.Queue[_Part]
) -> AsyncIterator[str]:
    part: _Part = first
    try:
        while isinstance(part, str):
            yield part
            part = await parts.get()
        if isinstance(part, Failure):
            yield exchange.api.error_event(part.status, part.message)
    finally:
        exchange.supervisor.halt.set()


def _error(api: ClientApi, failure: Failure) -> Json:
    body = api.error(failure.status, failure.message)
    details = {name: value for name, value in failure.details.items() if name in body["error"]}
    return body | {"error": body["error"] | details}


def _error_shape(request: Request) -> web.ErrorShape:
    by_path = {api.path: api for api in APIS} | {token_count.PATH: token_count.API}
    usual = "/v1/messages" if "anthropic-version" in request.headers else CHAT_PATH
    return (by_path.get(request.url.path) or by_path[usual]).error
