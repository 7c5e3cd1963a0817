"""Starts a command or a function on a request, and tells how it ended."""

import inspect
import os
import re
import shutil
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from harness_search.agents.program.environment import environment, without_keys
from harness_search.common.data import as_text
from harness_search.common.errors import BadInput, describe, one_line
from harness_search.common.event_loop import resolve
from harness_search.common.process_group import running
from harness_search.task.task import Task

MAX_OUTPUT_BYTES = 1_000_000
_ERROR_LINE = re.compile(r"^(?:[\w.]*(?:Error|Exception|Exceeded)\b|panic:).*", re.MULTILINE)


@dataclass(frozen=True)
class Exit:
    answer: str = ""
    failure: str = ""
    """How it crashed or hung, in words that follow "the program"."""
    error: str = ""
    """What it said of its crash, without the stack."""
    refused: str = ""
    """Why its last request could not be read."""
    timed_out: bool = False
    was_stopped: bool = False
    """It was not allowed to finish."""
    seconds: float = 0.0
    """Its own time, without the waits for the model."""


type Poll = Callable[[], Exit | None]
"""None while the program runs."""


def launch(
    task: Task, request: str, origin: str, key: str, workspace: Path
) -> AbstractContextManager[Poll]:
    if callable(task.agent):
        return _function(task.agent, task.folder, request, f"{origin}/v1", key)
    variables = environment(origin, key, task.folder, workspace)
    return _command(task.agent, request, task.folder, variables)


@contextmanager
def _command(
    argv: Sequence[str], request: str, folder: Path, variables: dict[str, str]
) -> Iterator[Poll]:
    if not shutil.which(folder.absolute() / argv[0] if os.sep in argv[0] else argv[0]):
        raise BadInput(
            f"cannot start the agent {argv[0]!r} in {folder}: there is no such executable; give "
            'the program and each argument apart, as in agent=["python", "agent.py"]'
        )
    # Files and not pipes: a child left running would hold a pipe open.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(request.encode(errors="replace"))
        stdin.seek(0)

        def poll() -> Exit | None:
            if (status := process.poll()) is None:
                return None
            if not status:
                return Exit(_tail(stdout))
            error = _last_error(_tail(stderr))
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            return Exit(failure=f"{how}: {one_line(error)}" if error else how, error=error)

        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        with running(argv, cwd=folder, env=variables, **streams) as process:
            yield poll


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    return file.read().decode(errors="replace").strip()


def _last_error(output: str) -> str:
    """Python ends its report with the error, and most other languages with the stack."""
    starts = [found.start() for found in _ERROR_LINE.finditer(output)]
    lines = output[starts[-1] :].splitlines() if starts else output.splitlines()[-1:]
    return "\n".join(line for line in lines[:20] if not line.lstrip().startswith("at "))


@contextmanager
def _function(agent: Callable[..., Any], folder: Path, *arguments: str) -> Iterator[Poll]:
    """A coroutine is cancelled at the end. A thread cannot be, but loses its address."""
    try:
        inspect.signature(agent).bind(*arguments)
    except TypeError:
        raise BadInput("write the agent's function as agent(request, base_url, api_key)") from None
    exits: list[Exit] = []
    cancels: list[Callable[[], object]] = []

    async def cancellable(work: Awaitable[Any]) -> Any:
        import asyncio

        if task := asyncio.current_task():
            cancels.append(partial(task.get_loop().call_soon_threadsafe, task.cancel))
        return await work

    def work() -> None:
        try:
            answer = agent(*arguments)
            answer = resolve(cancellable(answer)) if inspect.isawaitable(answer) else answer
            exits.append(Exit("" if answer is None else as_text(answer).strip()))
        except BaseException as error:  # also `exit()`
            said = "".join(traceback.format_exception_only(error))
            exits.append(Exit(failure=f"raised {describe(error)}", error=said))

    with without_keys(folder):
        threading.Thread(target=work, daemon=True).start()
        try:
            yield lambda: next(iter(exits), None)
        finally:
            if cancels and not exits:
                cancels[0]()
