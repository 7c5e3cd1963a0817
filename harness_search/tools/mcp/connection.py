"""One connection to an MCP server. All of it runs on the shared event loop."""

import asyncio
import atexit
import logging
import os
from collections.abc import Coroutine
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, Self

import anyio
import httpx
from mcp import ClientSession, McpError, types
from mcp.shared.memory import MessageStream
from mcp.shared.message import SessionMessage

from harness_search.common.data import Json
from harness_search.common.errors import ToolError, describe
from harness_search.tools.mcp.transports import Http, Transport

START_TIMEOUT_S = 60.0
PING_EVERY_S = 1.0
MAX_TOOLS = 10_000
_CALLS_OWN_FAULT = {400, 413, 422}
"""The HTTP statuses that a model's arguments can earn. Any other is an outage."""
# How the library words a connection that has ended. Servers use the first code for other things.
_CLOSED = (types.CONNECTION_CLOSED, "Connection closed")
_EXPIRED = (32600, "Session terminated")
_QUIET = logging.NullHandler()


class Lost(Exception):
    """The connection ended, or could not be made."""

    def __init__(self, reason: str, *, unavailable: bool = False, delivered: bool = True) -> None:
        super().__init__(reason)
        self.unavailable = unavailable
        """The server turned us away, whatever the call was."""
        self.delivered = delivered
        """The server may have acted on the call."""


class Connection:
    """The library's contexts must be left by the task that entered them, so one task holds them."""

    def __init__(self, transport: Transport) -> None:
        self.loop = asyncio.get_running_loop()
        self.process_id = os.getpid()
        self._transport = transport
        self._ready, self._ending = asyncio.Event(), asyncio.Event()
        self._stderr_tail: list[str] = []
        self._error: BaseException | None = None
        self._holder = asyncio.create_task(self._hold())

    @classmethod
    async def open(cls, transport: Transport) -> Self:
        # With no handler, Python prints a traceback for each fault that is reported here in a line.
        logging.getLogger("mcp.client").addHandler(_QUIET)
        connection = cls(transport)
        await connection._request(connection._initialize(), START_TIMEOUT_S)
        return connection

    @property
    def alive(self) -> bool:
        return not self._ending.is_set()

    async def close(self) -> None:
        self._ending.set()
        await asyncio.wait([self._holder])

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = await self._request(self._all_pages(), START_TIMEOUT_S)
        return tools

    async def call(self, name: str, arguments: Json, timeout_s: float | None) -> Any:
        # Not `call_tool`, which lists the tools again on every new connection.
        params = types.CallToolRequestParams(name=name, arguments=arguments)
        request = types.ClientRequest(types.CallToolRequest(params=params))
        request.model_dump_json()  # text that cannot be sent must fail here, not in the transport
        return await self._request(
            self._session.send_request(request, types.CallToolResult), timeout_s, calling=True
        )

    async def _initialize(self) -> None:
        await self._ready.wait()
        await self._session.initialize()

    async def _all_pages(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        params = None
        for _ in range(MAX_TOOLS):
            page = await self._session.list_tools(params=params)
            tools += page.tools
            if not page.nextCursor:
                return tools
            if len(tools) > MAX_TOOLS or (params and params.cursor == page.nextCursor):
                break
            params = types.PaginatedRequestParams(cursor=page.nextCursor)
        raise ValueError("its list of tools does not end")

    async def _request(
        self, request: Coroutine[Any, Any, Any], timeout_s: float | None, *, calling: bool = False
    ) -> Any:
        reply = asyncio.create_task(request)
        tasks = [reply, asyncio.create_task(self._ending.wait())]
        if calling and isinstance(self._transport, Http):
            tasks.append(asyncio.create_task(self._ping_until_gone()))
        done, pending = await asyncio.wait(tasks, timeout=timeout_s, return_when="FIRST_COMPLETED")
        for task in pending:
            task.cancel()
        error = reply.exception() if reply in done else None
        if reply in done and error is None:
            return reply.result()
        if calling and error is not None and not _ended(error):
            raise ToolError(str(error) if isinstance(error, McpError) else describe(error))
        await self.close()
        if not done:
            raise Lost(f"no reply within {timeout_s:g} s")
        raise self._lost(error)

    def _lost(self, error: BaseException | None) -> Lost:
        expired = _code(error) == _EXPIRED
        cause = self._error or (error if error and not _ended(error) else None)
        reason = self._transport.explain(cause) if cause else "it closed the connection"
        status = cause.response.status_code if isinstance(cause, httpx.HTTPStatusError) else None
        return Lost(
            "".join(self._stderr_tail) or ("HTTP 404" if expired else reason),
            unavailable=status is not None and status not in _CALLS_OWN_FAULT,
            delivered=not expired,
        )

    async def _ping_until_gone(self) -> None:
        """Over HTTP the library waits for ever for a reply whose stream has broken."""
        while True:
            await asyncio.sleep(PING_EVERY_S)
            try:
                await self._session.send_ping()
            except Exception as error:
                if _ended(error):
                    return

    async def _hold(self) -> None:
        _open.add(self)
        try:
            async with self._transport.open(self._stderr_tail) as streams:
                await self._converse(streams)
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self._error = self._error or (None if _ended(cause) else cause)
        finally:
            self._ending.set()
            _open.discard(self)

    async def _converse(self, streams: MessageStream) -> None:
        """Messages pass through here, since a session does not tell when its server has gone."""
        incoming, outgoing = streams
        relay, relayed = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def listen() -> None:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    if not isinstance(message, Exception):
                        await relay.send(message)
                    elif isinstance(self._transport, Http):  # on stdio it is a stray `print`
                        self._error = ValueError("its reply is not MCP")
                        break
            self._ending.set()

        async with (
            relay,
            relayed,
            ClientSession(relayed, outgoing) as self._session,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(listen)
            self._ready.set()
            await self._ending.wait()
            tasks.cancel_scope.cancel()


def _code(error: BaseException | None) -> tuple[int, str] | None:
    return (error.error.code, error.error.message) if isinstance(error, McpError) else None


def _ended(error: BaseException) -> bool:
    broken = anyio.BrokenResourceError | anyio.ClosedResourceError | anyio.EndOfStream
    return isinstance(error, broken) or _code(error) in (_CLOSED, _EXPIRED)


_open: set[Connection] = set()


@atexit.register
def _close_all() -> None:
    own = [each for each in list(_open) if each.process_id == os.getpid()]  # not a parent's
    closing = [asyncio.run_coroutine_threadsafe(each.close(), each.loop) for each in own]
    wait(closing, timeout=10)  # the loop may be stuck in a user's handler
