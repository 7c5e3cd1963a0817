"""Runs untrusted Python in Monty, an interpreter with no sockets, processes or environment.

Each run has a process of its own. Values cross as JSON text, so a small object that refers to
itself many times cannot swell on our side. At a call of a tool the code pauses, until the agent
has the result.
"""

from __future__ import annotations

import ast
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness_search.common.data import Json
from harness_search.common.errors import ToolError, one_line
from harness_search.harness.code import source as code
from harness_search.harness.step.agent_tools import Calling
from harness_search.tools.workspace.sandbox_view import ROOT

if TYPE_CHECKING:  # imported on first use: a project exported without code does not have it
    import pydantic_monty as monty

_PRELUDE = """
import json as _json
_next = next

def next(items, *default):  # Monty makes a list of a generator expression
    return _next(iter(items), *default)

def _as_json(value):
    return _json.dumps(value, default=lambda v: list(v) if isinstance(v, set) else str(v))

def call_tool(_tool, **arguments):  # with `name, /` Monty would refuse an argument called name
    return _json.loads(_call_host(_tool, _as_json(arguments)))

def ask_model(question, choices=None, schema=None, votes=1):
    if choices is not None and not isinstance(choices, str):
        choices = list(choices)
    given = {"question": question, "choices": choices, "schema": schema, "votes": votes}
    return _json.loads(_ask_host(_as_json(given)))

def hand_over(reason):
    _hand_over_host(_as_json(str(reason)))
"""
_HOST, _ASK, _HAND_OVER = "_call_host", "_ask_host", "_hand_over_host"
_HOSTED = _HOST, _ASK, _HAND_OVER
_SOURCE_FEED = "<python-input-1>"  # Monty's name for what is fed after the prelude
_KNOWN_NAMES = """
Any: object; Dict: object; List: object; Literal: object; Optional: object; Union: object
REQUEST: str
def call_tool(name, /, **arguments): ...
def ask_model(question, choices=None, schema=None, votes=1): ...
def hand_over(reason): ...
"""
_BACKSTOP_S = 300.0
_MB = 1_000_000


@dataclass(frozen=True)
class CodeLimits:
    """For one call of a generated tool or hook."""

    cpu_s: float = 10.0
    """Waiting for the task's tools or the model does not count."""
    memory_mb: int = 256
    tool_calls: int = 5_000
    output_chars: int = 1_000_000
    """For the result, for the arguments of one call, and for what is printed."""
    written_mb: int = 100
    """For files, and again for the arguments of all calls."""


class Crash(Exception):
    """The code raised an exception or met a limit."""


class HandOver(Exception):
    """The code called `hand_over`, which ends it whatever it would catch. Holds the reason."""


@dataclass(frozen=True)
class Surroundings:
    """All that the code can reach."""

    request: str
    workspace: Path | None
    call_tool: Callable[[str, Json], Calling[str]]
    """Gives the result as JSON text. A ToolError goes to the code."""
    ask_model: Callable[[Json], Any]
    """Gives the answer. A ToolError goes to the code, and any other error ends it."""
    on_print: Callable[[str], None]


def run(
    file: str,
    source: str,
    call: tuple[str, list[Any], Json] | None,
    around: Surroundings,
    limits: CodeLimits,
) -> Calling[Any]:
    """Run the file, then `call` a function of it with these. Raises Crash or HandOver."""
    import pydantic_monty as monty

    host = _Host(around, limits)
    # One feed, so that the limits hold for the file and the call together.
    last = f"{call[0]}(*_json.loads(_given)[0], **_json.loads(_given)[1])" if call else "None"
    try:
        with ExitStack() as opened:
            folder = around.workspace
            mount = opened.enter_context(_mount(folder, limits)) if folder else None
            session = opened.enter_context(_session(limits))
            session.feed_run(_PRELUDE)
            paused = session.feed_start(
                f"{source}\n_as_json({last})",
                inputs={
                    code.REQUEST: around.request.encode(errors="replace").decode(),
                    "_given": json.dumps(call and call[1:]),
                },
                print_callback=host.print,
                mount=mount,
                cwd=ROOT,
            )
            while not isinstance(paused, monty.MontyComplete):
                if isinstance(paused, monty.FunctionSnapshot) and paused.function_name in _HOSTED:
                    paused = paused.resume((yield from host.serve(paused)))
                else:  # a file operation, or a name that is not defined
                    paused = paused.resume_auto()
            return host.decode(paused.output, "the result")
    except monty.MontyError as error:
        raise Crash(_located(error, file, source)) from None


def _mount(workspace: Path, limits: CodeLimits) -> monty.MountDir:
    import pydantic_monty as monty

    return monty.MountDir(
        host_path=workspace,
        virtual_path=ROOT,
        mode="read-write",
        write_bytes_limit=limits.written_mb * _MB,
    )


@lru_cache(maxsize=256)
def fault(source: str) -> str | None:
    """Why Monty could not run the file: syntax, a module or a name that it lacks. Runs nothing."""
    import pydantic_monty as monty

    with _session(CodeLimits()) as session:
        try:
            session.feed_run(f"raise StopIteration\n{source}")  # the whole feed is compiled first
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            if not isinstance(error.exception(), StopIteration):
                lines = [f"line {frame.line - 1}: " for frame in error.traceback()]
                return f"{''.join(lines[-1:])}{error}"
        except monty.MontyError as error:
            return one_line(error)
        for node in ast.walk(code.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                try:
                    session.feed_run(ast.unparse(node))
                except monty.MontyError as error:
                    return f"line {node.lineno}: {error}"
    return _undefined_name(source)


def _undefined_name(source: str) -> str | None:
    """The type checker's other findings are often wrong about code that works."""
    import pydantic_monty as monty

    checking = {"type_check_stubs": _KNOWN_NAMES, "type_check_format": "concise"}
    with _session(CodeLimits(), type_check=True, **checking) as session:
        try:
            session.feed_run(f"{source}\n_never_run: int = ''")  # so that the check always fails
        except monty.MontyTypingError as error:
            if found := re.search(
                r":(\d+):\d+: error\[unresolved-reference] (.*)", error.display()
            ):
                return f"line {found[1]}: {found[2]}"
        except monty.MontyError:
            pass
    return None


@contextmanager
def _session(limits: CodeLimits, **options: Any) -> Iterator[monty.MontySession]:
    import pydantic_monty as monty

    bounds: monty.ResourceLimits = {
        "max_feed_duration_secs": limits.cpu_s,
        "max_memory": limits.memory_mb * _MB,
        "max_suspensions": 10 * limits.tool_calls,  # file operations count too
    }
    # No waiting, and the same random numbers each time, since replies are cached by request.
    policy: monty.OSPolicy = {"sleep": "zero", "random_start": {"seed": 0}}
    with (
        monty.Monty(
            max_processes=1,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=_BACKSTOP_S,
        ) as pool,
        pool.checkout(limits=bounds, os_policy=policy, **options) as session,
    ):
        yield session


class _Host:
    """Our side of a run. A limit that is met here ends it, whatever the code would catch."""

    def __init__(self, around: Surroundings, limits: CodeLimits) -> None:
        self._around, self._limits = around, limits
        self._calls = self._sent = self._printed = 0

    def serve(self, paused: monty.FunctionSnapshot) -> Calling[monty.ExternalResult]:
        if paused.function_name == _HAND_OVER:
            raise HandOver(str(self.decode(next(iter(paused.args), None), "the reason")))
        if paused.function_name == _ASK:
            return self.ask(paused.args)
        return (yield from self.call(paused.args))

    def call(self, given: tuple[Any, ...]) -> Calling[monty.ExternalResult]:
        try:
            return {"return_value": (yield from self._around.call_tool(*self._checked(given)))}
        except ToolError as error:
            return {"exception": RuntimeError(str(error))}

    def ask(self, given: tuple[Any, ...]) -> monty.ExternalResult:
        question = self.decode(given[0] if given else None, "a question")
        try:
            return {"return_value": json.dumps(self._around.ask_model(question))}
        except ToolError as error:
            return {"exception": RuntimeError(str(error))}

    def print(self, _stream: str, text: str) -> None:
        room, self._printed = self._limits.output_chars - self._printed, self._printed + len(text)
        if room >= 0:
            self._around.on_print(text if len(text) <= room else f"{text[:room]}\n[rest left out]")

    def decode(self, text: object, what: str) -> Any:
        if not isinstance(text, str) or len(text) > self._limits.output_chars:
            raise Crash(f"{what} must be JSON of at most {self._limits.output_chars:,} characters")
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Crash(f"{what} must be JSON: {one_line(error)}") from None

    def _checked(self, given: tuple[Any, ...]) -> tuple[str, Json]:
        name, text, *_ = (*given, None, None)
        arguments = self.decode(text, "a call's arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict):
            raise ToolError("Write call_tool('name', argument=value).")
        self._calls += 1
        self._sent += len(name) + len(str(text))
        if self._calls > self._limits.tool_calls:
            raise Crash(f"the code made over {self._limits.tool_calls:,} calls")
        if self._sent > self._limits.written_mb * _MB:
            raise Crash(f"the code sent over {self._limits.written_mb} MB to tools")
        return name, arguments


def _located(error: monty.MontyError, file: str, source: str) -> str:
    frames = error.traceback() if hasattr(error, "traceback") else []
    last = source.count("\n") + 1
    lines = [f", line {f.line}" for f in frames if f.filename == _SOURCE_FEED and f.line <= last]
    # Without the time or memory that was measured, which would differ from run to run.
    message = re.sub(r"(limit exceeded):.*", r"\1", str(error))
    return f"{one_line(message, 2000)} ({file}{''.join(lines[-1:])})"
