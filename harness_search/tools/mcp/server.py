"""MCP servers in this process, and the rollout that their handlers serve."""

import asyncio
import queue
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from mcp import types
from mcp.server import Server
from pydantic import TypeAdapter, ValidationError

from harness_search.common.data import Data, Json, as_text
from harness_search.common.errors import BadInput, ToolError, describe
from harness_search.common.event_loop import resolve
from harness_search.tools.functions import FunctionTool
from harness_search.tools.results import read_result
from harness_search.tools.toolset import ToolContext, ToolSpec

_TYPES = ("string", "integer", "number", "boolean", "object", "array")


class Caller:
    """A rollout, as a server in this process sees it.

    While it waits for a reply it lends its thread to the handler. So state that is bound to that
    thread works, and a slow handler does not hold up the loop that all rollouts share.
    """

    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]

    def wait_for[T](self, call: Coroutine[Any, Any, T]) -> T:
        jobs = self._jobs = queue.SimpleQueue()

        async def start() -> asyncio.Task[T]:
            task = asyncio.create_task(call)
            task.add_done_callback(lambda _: jobs.put(None))
            return task

        task: asyncio.Task[T] = resolve(start())
        failure = None
        for job, future in iter(jobs.get, None):
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(job())
            except (Exception, SystemExit) as error:
                failure = error
                future.set_exception(ToolError(describe(error)))
        if failure:  # as it was raised: the protocol would pass an outage off as a failed call
            task.exception()  # or asyncio logs that nobody looked
            raise failure
        return task.result()

    async def run(self, job: Callable[[], Any]) -> Any:
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        return await asyncio.wrap_future(future)


CALLER: ContextVar[Caller] = ContextVar("caller")


class Distractor(Data):
    """A tool that changes nothing and always gives the same reply."""

    description: str
    required: dict[str, str | Json] = {}
    """For each parameter, the name of a JSON type or a whole schema."""
    optional: dict[str, str | Json] = {}
    reply: Any = None
    error: str | None = None
    """If given, the call fails with this message."""

    def spec(self, name: str) -> ToolSpec:
        properties = {}
        for parameter, kind in (self.required | self.optional).items():
            if isinstance(kind, str) and kind not in _TYPES:
                raise BadInput(f"give {name}.{parameter} a schema or one of {', '.join(_TYPES)}")
            properties[parameter] = {"type": kind} if isinstance(kind, str) else kind
        # Shaped like a function's schema, so that its form does not give a distractor away.
        schema: Json = {"additionalProperties": False, "properties": properties}
        if self.required:
            schema["required"] = list(self.required)
        return ToolSpec(name, self.description, schema | {"type": "object"}, side_effects=False)

    def answer(self, spec: ToolSpec, arguments: Json) -> Any:
        spec.check(arguments)
        if self.error is not None:
            raise ToolError(self.error)
        return self.reply


class BuiltServer(Server[Any]):
    """A server of the task's own functions, which are validated and declared as functions are."""

    def __init__(self, name: str, functions: Sequence[FunctionTool[..., Any]]) -> None:
        # Without a version, the library reads its own from disk for every connection.
        super().__init__(name, version="1")
        self.functions = {function.__name__: function for function in functions}


def build_server(
    name: str,
    tools: Sequence[Callable[..., Any]],
    distractors: Path | Mapping[str, Json] | None = None,
) -> Server[Any]:
    """A server for `MCP(server=...)`. It lists its tools by name, distractors among the rest.

    Args:
        tools: Typed functions. Parameters called `state` and `workspace` get the rollout's own.
        distractors: A YAML file or a mapping, from a tool's name to the fields of a `Distractor`.
    """
    marked = (tool if isinstance(tool, FunctionTool) else FunctionTool(tool) for tool in tools)
    prepared = [tool.prepare(stateful=True) for tool in marked]
    entries: list[tuple[ToolSpec, Callable[[Json], Any] | FunctionTool[..., Any]]]
    entries = [(tool.specs()[0], tool) for tool in prepared]
    for key, distractor in _read(name, distractors or {}).items():
        spec = distractor.spec(key)
        entries.append((spec, partial(distractor.answer, spec)))
    handlers = {spec.name: handler for spec, handler in entries}
    if len(handlers) < len(entries):
        names = [spec.name for spec, _ in entries]
        raise BadInput(f"{name} has two tools called {max(names, key=names.count)!r}; rename one")
    listing = sorted((_listed(spec) for spec, _ in entries), key=lambda tool: tool.name)

    def answer(context: ToolContext, tool: str, arguments: Json) -> str:
        handler = handlers[tool]
        if not isinstance(handler, FunctionTool):
            return as_text(handler(arguments))
        with handler.connect(context) as invoke:
            return as_text(read_result(invoke(tool, arguments)))

    async def list_tools() -> list[types.Tool]:
        return listing

    async def call_tool(tool: str, arguments: Json) -> list[types.TextContent]:
        caller = CALLER.get()
        text = await caller.run(partial(answer, caller.context, tool, arguments))
        return [types.TextContent(type="text", text=text)]

    server = BuiltServer(name, prepared)
    server.list_tools()(list_tools)  # type: ignore[no-untyped-call]
    server.call_tool(validate_input=False)(call_tool)
    return server


def _listed(spec: ToolSpec) -> types.Tool:
    return types.Tool(
        name=spec.name,
        description=spec.description,
        inputSchema=spec.parameters,
        annotations=None
        if spec.side_effects is None
        else types.ToolAnnotations(readOnlyHint=spec.is_harmless),
    )


def _read(server: str, source: Path | Mapping[str, Json]) -> dict[str, Distractor]:
    try:
        data = yaml.safe_load(source.read_bytes()) if isinstance(source, Path) else source
        return TypeAdapter(dict[str, Distractor]).validate_python(data)
    except (OSError, yaml.YAMLError, ValidationError) as error:
        raise BadInput(f"fix the distractors of {server}: {describe(error)}") from error
