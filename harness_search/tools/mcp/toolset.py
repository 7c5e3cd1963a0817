"""The tools of an MCP server, as a toolset."""

import asyncio
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import types

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, InvalidArguments, Outage, ToolError, one_line
from harness_search.common.event_loop import resolve
from harness_search.common.json_schema import violation
from harness_search.tools.mcp.connection import Connection, Lost
from harness_search.tools.mcp.listing import model_names, result_text
from harness_search.tools.mcp.server import CALLER, BuiltServer, Caller, build_server
from harness_search.tools.mcp.transports import Http, Memory, Stdio, Transport
from harness_search.tools.outages import reads_as_outage
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec


class MCP(Toolset):
    """An MCP server's tools, for a task's `tools=[...]`. Give one of the first three arguments.

    Args:
        command: Starts a stdio server in the folder of the calling file, with `env` and few other
            variables. `python` is the Python that runs this program.
        url: A streamable HTTP endpoint, which is sent `headers`.
        server: A server object in this process, such as `MCP.build_server` returns.
        only: Offer these tools and no others.
        side_effects: Tools whose calls a measurement records and does not make.
        safe: Tools that a measurement may call with any arguments. A tool in neither list is
            taken as the server annotates it; with no annotation, a measurement is refused.
        per_rollout: Give each rollout its own connection, and so its own stdio process. By
            default, a measurement does so for a command with a `safe` tool that may write.
        detect_outages: Stop when a call's error says that a service behind the server is down.
        timeout_s: A command or url that takes longer over one call counts as hung.
    """

    build_server = staticmethod(build_server)

    returns_text = True

    def __init__(
        self,
        command: Sequence[str] | None = None,
        *,
        url: str | None = None,
        server: Any = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        side_effects: Sequence[str] = (),
        safe: Sequence[str] = (),
        per_rollout: bool | None = None,
        detect_outages: bool = True,
        timeout_s: float = 120.0,
    ) -> None:
        if sum(way is not None for way in (command, url, server)) != 1:
            raise BadInput("give MCP exactly one of command=, url= and server=")
        if (env and command is None) or (headers and url is None):
            raise BadInput("MCP takes env= only with command=, and headers= only with url=")
        if any(isinstance(names, str | bool) for names in (only, side_effects, safe)):
            raise BadInput("MCP takes lists of tool names for only=, side_effects= and safe=")
        if both := set(side_effects) & set(safe):
            raise BadInput(f"take {min(both)!r} out of either side_effects= or safe=")
        if not timeout_s > 0:
            raise BadInput("an MCP server's timeout_s must be positive")
        self._transport: Transport
        if command is not None:
            file = sys._getframe(1).f_globals.get("__file__")
            folder = Path(file).resolve().parent if file else Path.cwd()
            self._transport = Stdio(command, env or {}, folder)
        else:
            self._transport = Memory(server) if url is None else Http(url, headers or {})
        self._only = None if only is None else sorted(only)
        self._side_effects, self._safe = sorted(side_effects), sorted(safe)
        self._per_rollout = True if server is not None else per_rollout
        self._may_write = False
        """A tool that measurements run is not annotated as read-only."""
        self._timeout_s = timeout_s if server is None else None
        self._built = server if isinstance(server, BuiltServer) else None
        self._detect_outages = detect_outages and self.errors_are_text
        self._specs: dict[str, ToolSpec] | None = None
        self._server_names: dict[str, str] = {}
        self._processes: dict[int, _Shared] = {}

    @property
    def errors_are_text(self) -> bool:
        return self._built is None

    def __getstate__(self) -> Json:
        """A copy for another process makes its own connection."""
        return vars(self) | {"_processes": {}}

    @property
    def _shared(self) -> "_Shared":
        """One for each process, since a fork cannot use its parent's connection."""
        return self._processes.setdefault(os.getpid(), _Shared(_Link(self._transport)))

    def __repr__(self) -> str:
        return (
            f"MCP({self._transport!r}, only={self._only}, side_effects={self._side_effects}, "
            f"safe={self._safe}, per_rollout={bool(self._per_rollout)}, "
            f"timeout_s={self._timeout_s})"
        )

    @staticmethod
    def context() -> ToolContext:
        """In a handler of a `server=`: the calling rollout's `.state` and `.workspace`."""
        if (caller := CALLER.get(None)) is None:
            raise BadInput("MCP.context() works only in a tool call to an MCP(server=...)")
        return caller.context

    def specs(self) -> Sequence[ToolSpec]:
        if self._specs is None:
            resolve(self._list())
        return list((self._specs or {}).values())

    def require_declared(self) -> None:
        unknown = [self._server_names[s.name] for s in self.specs() if s.side_effects is None]
        if unknown and not self._built:
            raise BadInput(
                f"the MCP server {self._transport.name} does not say which of its tools write, and "
                "a measurement would really run them; give hs.MCP "
                f"side_effects={json.dumps(self._side_effects + unknown)}, "
                "then move those that only read to safe=[...]"
            )

    def validate(self, spec: ToolSpec, arguments: Json) -> None:
        try:
            json.dumps(arguments, ensure_ascii=False, allow_nan=False, default=str).encode()
        except ValueError as error:
            raise InvalidArguments(f"Invalid arguments: {one_line(error)}") from error
        if self._built and (function := self._built.functions.get(self._server_names[spec.name])):
            function.validate(spec, arguments)
        else:
            spec.check(arguments)

    @contextmanager
    def connect(self, context: ToolContext) -> Iterator[Invoke]:
        self.specs()
        if not self._is_per_rollout(live=context.live):
            yield lambda name, arguments: self._call(self._shared.link, name, arguments)
            return
        caller = Caller(context)
        link = _Link(self._transport, caller)
        if not isinstance(self._transport, Stdio):  # a process starts at its first call
            resolve(link.connection())
        try:
            yield lambda name, arguments: caller.wait_for(self._call(link, name, arguments))
        finally:
            resolve(link.aclose())

    def close(self) -> None:
        """End the shared connection now, not when the program exits. A later call reopens it."""
        resolve(self._shared.link.aclose())

    def _is_per_rollout(self, *, live: bool) -> bool:
        if self._per_rollout is not None:
            return self._per_rollout
        return self._may_write and isinstance(self._transport, Stdio) and not live

    async def _list(self) -> None:
        async with self._shared.listing:
            if self._specs is not None:
                return
            transport = self._transport
            try:
                tools = await (await self._shared.link.connection()).list_tools()
            except (Lost, Outage) as error:
                kind = Outage if isinstance(transport, Http) else BadInput
                reason = error.__cause__ or error
                raise kind(
                    f"the MCP server {transport.name} did not start ({reason}); {transport.remedy}"
                ) from None
            self._may_write = any(
                tool.name in self._safe and not (tool.annotations and tool.annotations.readOnlyHint)
                for tool in tools
            )
            if self._is_per_rollout(live=False):
                await self._shared.link.aclose()
            self._specs = self._offered(tools)

    def _offered(self, tools: Sequence[types.Tool]) -> dict[str, ToolSpec]:
        names = [tool.name for tool in tools]
        if unknown := {*(self._only or ()), *self._side_effects, *self._safe} - set(names):
            raise BadInput(
                f"the MCP server {self._transport.name} has no tool {min(unknown)!r}; "
                f"it has {one_line(', '.join(names))}"
            )
        shown = model_names(names)
        self._server_names = {new: name for name, new in shown.items()}
        return {
            shown[tool.name]: ToolSpec(
                shown[tool.name],
                tool.description or "",
                {"type": "object", "properties": {}} | tool.inputSchema,
                self._has_side_effects(tool),
            )
            for tool in tools
            if self._only is None or tool.name in self._only
        }

    def _has_side_effects(self, tool: types.Tool) -> bool | None:
        """What the user says, else what the server says. None if neither does."""
        if tool.name in self._side_effects or tool.name in self._safe:
            return tool.name in self._side_effects
        hints = tool.annotations or types.ToolAnnotations()
        if hints.readOnlyHint is not None:
            return not hints.readOnlyHint
        # `destructiveHint: false` describes a write that only adds.
        return None if hints.destructiveHint is None else True

    async def _call(self, link: "_Link", name: str, arguments: Json) -> str:
        assert self._specs is not None
        spec = self._specs[name]
        try:
            return result_text(await self._send(link, spec, arguments))
        except ToolError as error:
            # The protocol does not tell refused arguments from other failures.
            if not self._built and violation(spec.parameters, arguments, formats=True):
                raise InvalidArguments(str(error)) from error
            is_reported = not isinstance(error, _Crashed)
            if is_reported and self._detect_outages and reads_as_outage(str(error), arguments):
                cause = self._transport.redact(str(error))
                raise Outage(
                    f"the tool {name} could not reach a service: {cause}; "
                    "bring it back, or give hs.MCP detect_outages=False if the call is at fault"
                ) from None
            raise

    async def _send(self, link: "_Link", spec: ToolSpec, arguments: Json) -> Any:
        name, is_shared = self._server_names[spec.name], link is self._shared.link
        if not is_shared and link.ended:  # the rollout's state has gone with it
            raise _down(self._transport, Lost("it ended between two calls"))
        connection = await link.connection()
        try:
            return await connection.call(name, arguments, self._timeout_s)
        except Lost as lost:
            fault = lost
        if is_shared and (spec.is_harmless or not fault.delivered):
            # Another rollout's call may have been the cause. Alone, this one shows if it was.
            try:
                async with self._shared.repeats, aclosing(_Link(self._transport)) as alone:
                    connection = await (alone if fault.delivered else link).connection()
                    return await connection.call(name, arguments, self._timeout_s)
            except Lost as lost:
                fault = lost
        if fault.unavailable or not fault.delivered:
            raise _down(self._transport, fault)
        await link.connection()  # if it does not come back, the model is not to blame
        raise _Crashed(f"The server failed during this call, which may have had effect: {fault}")


class _Crashed(ToolError):
    """The server ended or hung during the call, and has come back."""


class _Link:
    """A connection that is made again when it has ended."""

    def __init__(self, transport: Transport, caller: Caller | None = None) -> None:
        self._transport, self._caller = transport, caller
        self._opening: asyncio.Task[Connection] | None = None

    @property
    def ended(self) -> bool:
        task = self._opening
        return bool(task and task.done() and (task.exception() or not task.result().alive))

    async def connection(self) -> Connection:
        # All who wait share one attempt, so that 256 rollouts do not each wait out a dead server.
        if self._opening is None or self.ended:
            if self._caller:
                CALLER.set(self._caller)  # the tasks of a server in this process inherit it
            self._opening = asyncio.create_task(Connection.open(self._transport))
        try:
            return await self._opening
        except Lost as lost:
            raise _down(self._transport, lost) from lost

    async def aclose(self) -> None:
        if task := self._opening:
            await asyncio.wait([task])
            if not task.exception():
                await task.result().close()


@dataclass(frozen=True)
class _Shared:
    """What a process's rollouts share."""

    link: _Link
    listing: asyncio.Lock = field(default_factory=asyncio.Lock)
    repeats: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(8))
    """A repeated call may start a process."""


def _down(transport: Transport, lost: Lost) -> Outage:
    return Outage(f"the MCP server {transport.name} is down ({lost}); {transport.remedy}")
