"""The task's side of one rollout: its state, tools and grader."""

import copy
import inspect
import queue
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from harness_search.core.case import Case
from harness_search.core.data import Json, as_text
from harness_search.core.errors import BadInput, HarnessSearchError, ToolError, describe
from harness_search.core.schema import violation
from harness_search.core.score import Call, Outcome, Score, as_score, exact
from harness_search.core.task import Solution, Task
from harness_search.core.tool import Invoke, ToolContext
from harness_search.runtime.event_loop import resolve

RECORDED = "Done."
"""What the model is told of a call with side effects that was recorded and not made."""


class Ungraded(Exception):
    """The task's own `setup` or grader failed, so the rollout has no score."""


class JudgeNeeded(HarnessSearchError):
    """The grader asked a model where none may be paid for."""


def no_judge(model: str, _prompt: str) -> str:
    raise JudgeNeeded(f"the grader asks the judge {model}")


class Session:
    """Runs users' code on one thread of its own, so that a hang costs only this rollout.

    It is one thread because state such as a database connection or a browser is bound to it.
    """

    def __init__(self, task: Task, case: Case, *, live: bool = False) -> None:
        self.task, self.case = task, case
        self.calls: list[Call] = []
        self._live = live
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._opened = ExitStack()
        self._invokers: dict[str, Invoke] = {}

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(
            "", "harness-search-", ignore_cleanup_errors=True
        )
        self.workspace = Path(self._folder.name)
        self._start_thread()
        try:
            self._state = self._guarded("setup", self._open)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the rollout is over; a failed teardown cannot change it
            self._run(self._opened.close)
        self._jobs.put(None)
        self._folder.cleanup()

    def call(self, name: str, arguments: Json) -> Call:
        """Call one of the task's tools. Its failure is in `error`, and is not raised."""
        try:
            call = Call(name, arguments, self._invoke(name, arguments))
        except HarnessSearchError:
            raise
        except Exception as error:
            text = str(error) if isinstance(error, ToolError) else describe(error)
            call = Call(name, arguments, error=text)
        self.calls.append(call)
        return call

    def grade(self, answer: str, ask: Callable[[str, str], str] = no_judge) -> Score:
        outcome = Outcome(answer, tuple(self.calls), self.workspace, self._state, ask)
        grader = self.task.grade or exact
        return self._guarded("the grader", lambda: as_score(resolve(grader(self.case, outcome))))

    def _invoke(self, name: str, arguments: Json) -> Any:
        spec = self.task.specs.get(name)
        if spec is None:
            raise ToolError(f"There is no tool called {name}.")
        if spec.side_effects and not self._live:
            if problem := violation(spec.parameters, arguments):
                raise ToolError(f"Invalid arguments: {problem}")
            return RECORDED
        return self._run(lambda: resolve(self._invokers[name](name, copy.deepcopy(arguments))))

    def _open(self) -> Any:
        state = None
        if setup := self.task.setup:
            # A copy, so that state built on `case.data` cannot leak into the case's next rollout.
            given = (copy.deepcopy(self.case), self.workspace)[: _arity(setup)]
            if inspect.isgeneratorfunction(setup):
                state = self._opened.enter_context(contextmanager(setup)(*given))
            else:
                state = resolve(setup(*given))
        context = ToolContext(state, self.workspace)
        for toolset in self.task.toolsets:
            invoke = self._opened.enter_context(toolset.connect(context))
            self._invokers.update((spec.name, invoke) for spec in toolset.specs())
        return state

    def _guarded[T](self, what: str, job: Callable[[], T]) -> T:
        try:
            return self._run(job)
        except HarnessSearchError:
            raise
        except Exception as error:
            cause = f"{describe(error)}{_place(error)}"
            raise Ungraded(f"{what} failed on case {self.case.id}: {cause}") from error

    def _run[T](self, job: Callable[[], T]) -> T:
        future: Future[T] = Future()
        self._jobs.put((job, future))
        if not wait([future], self.task.timeout_s).done:
            self._jobs.put(None)  # a thread cannot be killed: leave it, and go on with another
            self._jobs = queue.SimpleQueue()
            self._start_thread()
            raise TimeoutError(f"no result within the task's timeout_s of {self.task.timeout_s:g}")
        return future.result()

    def _start_thread(self) -> None:
        threading.Thread(target=_work, args=[self._jobs], daemon=True).start()


def _work(jobs: "queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]") -> None:
    for job, future in iter(jobs.get, None):
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # such as `exit()`, which must not end the run
            future.set_exception(RuntimeError(f"raised {error!r}"))


def _place(error: Exception) -> str:
    """The line of the user's own code that raised it, or that called what did."""
    ours = str(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith((ours, sys.prefix, sys.base_prefix, "<")):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _arity(setup: Callable[..., Any]) -> int:
    parameters = inspect.signature(setup).parameters.values()
    required = sum(parameter.default is parameter.empty for parameter in parameters)
    if required > 2:
        raise BadInput("a task's setup takes (case) or (case, workspace)")
    return required


def play(task: Task, case: Case, solution: Solution) -> Score:
    """Grade a scripted solution, with no model."""
    with Session(task, case) as session:

        def call(name: str, /, **arguments: Any) -> Any:
            made = session.call(name, arguments)
            if made.error is not None:
                raise ToolError(made.error)
            return made.result

        answer = solution(case.input, call)
        return session.grade("" if answer is None else as_text(answer))
