"""The three ways to reach an MCP server. No `repr` or message here shows a header or variable."""

import os
import re
import signal
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.shared.memory import MessageStream, create_client_server_memory_streams

from harness_search.common.errors import BadInput, describe, one_line
from harness_search.common.secrets import secrets_in_environment


class Transport(ABC):
    name: str
    remedy: str

    @abstractmethod
    def open(self, stderr_tail: list[str]) -> AbstractAsyncContextManager[MessageStream]:
        """Reach the server. On closing, add its last line of standard error to `stderr_tail`."""

    def explain(self, error: BaseException) -> str:
        return describe(error)

    def redact(self, text: str) -> str:
        """The server's words on one line, without the secrets that it was given."""
        return one_line(_hidden(text, [*self._secrets(), *secrets_in_environment()]))

    def _secrets(self) -> list[str]:
        return []


class Stdio(Transport):
    remedy = "run that command in the task's folder to see why"

    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        words = isinstance(command, list | tuple) and all(
            isinstance(word, str | os.PathLike) for word in command
        )
        if not command or not words:
            raise BadInput('an MCP command is a list of words, as in ["python", "server.py"]')
        for variable, value in env.items():
            if not isinstance(value, str):
                raise BadInput(f"the MCP server's variable {variable} is not text; set it")
        self._command, self._env, self._folder = list(map(str, command)), dict(env), folder
        self._shown = [_hidden(word, _keys_in(self._command)) for word in self._command]
        self.name = f"`{' '.join(self._shown)}`"

    def __repr__(self) -> str:
        return f"command={self._shown}, env={sorted(self._env)}"

    @asynccontextmanager
    async def open(self, stderr_tail: list[str]) -> AsyncIterator[MessageStream]:
        program, *arguments = self._command
        if program in ("python", "python3"):
            program = sys.executable
        # The library keeps the process to itself, and spares the children of one that exits. So
        # the server's process group is made known on the first line of its standard error.
        parameters = StdioServerParameters(
            command="/bin/sh",
            args=["-c", 'echo $$ >&2; exec "$@"', "sh", program, *arguments],
            env=self._env,
            cwd=self._folder,
            encoding_error_handler="replace",
        )
        with tempfile.TemporaryFile("a+") as log:
            try:
                async with stdio_client(parameters, log) as streams:
                    yield streams
            finally:
                group = os.pread(log.fileno(), 20, 0).partition(b"\n")[0]
                with suppress(ValueError, OSError):
                    os.killpg(int(group), signal.SIGKILL)
                start = max(len(group), os.fstat(log.fileno()).st_size - 4096)
                tail = os.pread(log.fileno(), 4096, start).decode(errors="replace")
                lines = _hidden(tail, self._secrets()).strip().splitlines()
                stderr_tail.extend(map(one_line, lines[-1:]))

    def _secrets(self) -> list[str]:
        return [*self._env.values(), *_keys_in(self._command)]


class Http(Transport):
    remedy = "check that it is running, and its url and headers"

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            parsed = httpx.URL(url)
        except (httpx.InvalidURL, TypeError):
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise BadInput("an MCP url looks like https://host/mcp")
        for header, value in headers.items():
            if not isinstance(value, str) or not re.fullmatch(r"[!-~]+( +[!-~]+)*", value):
                raise BadInput(f"give the MCP header {header!r} one line of ASCII, unpadded")
        self._url, self._headers = url, dict(headers)
        self.name = f"{parsed.scheme}://{parsed.netloc.decode()}{parsed.path}"

    def __repr__(self) -> str:
        return f"url={self.name!r}"

    @asynccontextmanager
    async def open(self, stderr_tail: list[str]) -> AsyncIterator[MessageStream]:
        # A call may be silent for long, so only saying goodbye has a time limit here.
        async def limit_goodbye(request: httpx.Request) -> None:
            if request.method == "DELETE":
                request.extensions["timeout"] = httpx.Timeout(2).as_dict()

        async with (
            httpx.AsyncClient(
                headers=self._headers,
                timeout=httpx.Timeout(None, connect=10),
                limits=httpx.Limits(max_connections=None),
                event_hooks={"request": [limit_goodbye]},
            ) as client,
            streamable_http_client(self._url, http_client=client) as (read, write, _),
        ):
            yield read, write

    def explain(self, error: BaseException) -> str:
        if isinstance(error, httpx.HTTPStatusError):  # its own text has the whole address
            return f"HTTP {error.response.status_code}"
        return self.redact(describe(error))

    def _secrets(self) -> list[str]:
        return [word for value in self._headers.values() for word in value.split()]


class Memory(Transport):
    remedy = "fix the server"

    def __init__(self, server: Any) -> None:
        # Both libraries called FastMCP keep the protocol's server here.
        self._server = getattr(server, "_mcp_server", server)
        if not isinstance(self._server, Server):
            raise BadInput("an MCP server is a Server or FastMCP object; or use command= or url=")
        self.name = self._server.name

    def __repr__(self) -> str:
        return f"server={self.name!r}"

    @asynccontextmanager
    async def open(self, stderr_tail: list[str]) -> AsyncIterator[MessageStream]:
        options = self._server.create_initialization_options()
        async with (
            create_client_server_memory_streams() as (ours, theirs),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._server.run, *theirs, options)
            yield ours
            tasks.cancel_scope.cancel()


def _keys_in(command: Sequence[str]) -> list[str]:
    """Those of the environment, a url's password, and the value of a flag such as `--api-key`."""
    flagged = r"(?i)(?:key|token|secret|password)(?:=|\n)([^\n&]+)|://[^/:\n]*:([^/\n]+)@"
    found = (value or password for value, password in re.findall(flagged, "\n".join(command)))
    return [*found, *secrets_in_environment()]


def _hidden(text: str, secrets: Iterable[str]) -> str:
    """Short values are settings such as `1`, and hiding them would garble the text."""
    for secret in secrets:
        text = text.replace(secret, "***") if len(secret) >= 8 else text
    return text
