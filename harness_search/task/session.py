"""The task's side of one rollout: its state, tools and grader."""

import copy
import queue
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from harness_search.common.data import Json, as_text
from harness_search.common.errors import (
    BadInput,
    HarnessSearchError,
    InvalidArguments,
    Outage,
    ToolError,
    describe,
)
from harness_search.common.event_loop import is_on_loop, resolve
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.task.case import Case, named
from harness_search.task.exact import exact
from harness_search.task.messages import Exchange, whole_conversation
from harness_search.task.output import read_output, same_output
from harness_search.task.score import AskJudge, Call, Outcome, Score, as_score
from harness_search.task.setup import set_up
from harness_search.task.simulated_user import SimulatedUser, UserFailed
from harness_search.task.task import Solution, Task
from harness_search.tools.outages import ErrorResponse, is_doubtful, is_outage, is_success
from harness_search.tools.results import read_result
from harness_search.tools.toolset import RECORDED as RECORDED
from harness_search.tools.toolset import Invoke, ToolContext, Toolset
from harness_search.tools.write_guard import without_writes

GRACE_S = 0.5
"""After Ctrl-C, how long a running tool gets to end, so that the task's teardown can follow."""
USER_ROLE = "user"
MAY_BE_DOWN = "its service may be down"
_OR_TOOL_ERROR = "or raise hs.ToolError if the call is at fault"
_BLOCKING_ASK = (
    "an async grader asks a judge directly, which stalls every other rollout; write "
    "`await asyncio.to_thread(outcome.ask, model, prompt)`, or make the grader a plain `def`"
)


class Ungraded(Exception):
    """The task's own `setup`, user or grader failed, so the rollout has no score."""


class JudgeNeeded(HarnessSearchError):
    """The grader asked a model where none may be paid for."""


type AskRole = Callable[[str | Model, str, Request], Reply]
"""Asks a model other than the agent's, and bills the run under a role."""


def no_judge(model: str | Model, _prompt: str) -> str:
    raise JudgeNeeded(f"the grader asks the judge {getattr(model, 'name', model)}")


def _no_role(_model: str | Model, role: str, _request: Request) -> Reply:
    raise BadInput(f"the {role} model cannot be asked here; measure the task with eval or search")


class Session:
    """Runs users' code on one thread of its own, so that a hang costs only this rollout.

    It is one thread because state such as a database connection or a browser is bound to it.
    """

    def __init__(
        self, task: Task, case: Case, *, live: bool = False, ask_role: AskRole = _no_role
    ) -> None:
        self.task, self.case, self.ask_role = task, case, ask_role
        self.has_user = task.user is not None and ask_role is not _no_role
        """The task's user takes part. Outside a run the user is real, and gets one answer."""
        self.user_usd = 0.0
        self.ran_small_model = False
        """The agent ran in this session, on the model that the harness is searched for."""
        self.halt = threading.Event()
        """Is set when the run stops, so that the user's program is not left running."""
        self.calls: list[Call] = []
        self._live = live
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._opened = ExitStack()
        self._tools: dict[str, tuple[Toolset, Invoke]] = {}
        self._is_interrupted = False
        self._doubt: str | None = None
        """Why the rollout cannot be scored: a call failed, and it is not known by whose fault."""

    def __enter__(self) -> Self:
        if self.has_user:
            self._require_scenario()  # before the agent's first turn is paid for
        if not self._live:
            self.task.require_declared()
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
        closed = self._submit(self._close)  # a failed teardown cannot change the rollout
        self._jobs.put(None)
        if self._is_interrupted:
            wait([closed], GRACE_S)
        elif not wait([closed], self.task.timeout_s).done:
            self._folder.cleanup()

    def call(self, name: str, arguments: Json) -> Call:
        """Call one of the task's tools. Its failure is in `error`; an outage is raised."""
        defaults = self.task.specs[name].defaults if name in self.task.specs else {}
        try:
            call = Call(name, arguments, self._result(name, arguments), defaults=defaults)
        except Exception as error:
            _raise_if_fatal(error, f"the tool {name}", _OR_TOOL_ERROR)
            text = str(error) if isinstance(error, ToolError) else describe(error)
            is_invalid = isinstance(error, InvalidArguments)
            call = Call(name, arguments, error=text, is_invalid=is_invalid, defaults=defaults)
        self.calls.append(call)
        return call

    def ask_user(self, messages: Sequence[Json]) -> str | None:
        """The user's next message, or None if they end the conversation. Raises Ungraded."""
        user = self.task.user
        assert user is not None
        if not isinstance(user, SimulatedUser):
            return self._guarded("the user", lambda: _as_message(user(self.case, messages)))

        def ask(request: Request) -> Reply:
            reply = self.ask_role(user.model, USER_ROLE, request)
            self.user_usd += reply.usage.cost_usd or 0.0
            return reply

        try:
            return user.reply(self.case, messages, ask)
        except UserFailed as error:
            raise Ungraded(
                f"the simulated user failed on case {named(self.case)}: {error}"
            ) from error

    def grade(
        self, answer: str, ask: AskJudge = no_judge, exchanges: Sequence[Exchange] | None = None
    ) -> Score:
        """`exchanges` is None for a script, which holds no conversation."""
        self._require_scenario()  # so that `check` finds a case that lacks one
        if self._doubt:
            raise Ungraded(self._doubt)
        stops: list[HarnessSearchError] = []

        def ask_judge(model: str | Model, prompt: str) -> str:
            try:
                if is_on_loop():
                    raise BadInput(_BLOCKING_ASK)
                return ask(model, prompt)
            except HarnessSearchError as error:
                stops.append(error)
                raise

        tools = {name: spec.parameters for name, spec in self.task.specs.items()}
        calls, form = tuple(self.calls), None if self.case.step_kind else self.task.output
        messages = whole_conversation(self.case, calls, exchanges or (), answer)
        outcome = Outcome(answer, calls, self.workspace, self._state, ask_judge, tools, messages)
        skipped_user = exchanges is None and self.task.user is not None
        grader = self.task.grade or (same_output if form else exact)

        def job() -> Score:
            try:
                output = read_output(form, answer) if form else None
            except ValidationError as error:
                return Score(0, {"valid output": False}, f"invalid answer: {describe(error)}")
            given = replace(outcome, output=output, skipped_user=skipped_user)
            return as_score(resolve(grader(self.case, given)))

        try:
            return self._guarded("the grader", job)
        finally:
            if stops:  # a grader that catches the judge's outage must not turn it into a score
                raise stops[0]

    def _require_scenario(self) -> None:
        if isinstance(self.task.user, SimulatedUser):
            self.task.user.scenario(self.case)

    def _result(self, name: str, arguments: Json) -> Any:
        """A failure that may be the service's or the call's is looked into before it counts."""
        try:
            result = self._invoke(name, arguments)
        except Exception as error:
            if self._live and isinstance(error, ErrorResponse):
                return error.response
            if self._live or not is_doubtful(error, arguments):
                raise
            return self._settle(name, arguments, error)
        if (spec := self.task.specs[name]).is_harmless and is_success(result):
            spec.good_calls.append(arguments)
        return result

    def _settle(self, name: str, arguments: Json, error: Exception) -> Any:
        """The call is at fault if it fails again just after one that is known to be good."""
        good_calls = self.task.specs[name].good_calls
        good = next(iter(good_calls.copy()), None)
        if good is None:
            self._doubt = (
                f"the tool {name} failed on case {named(self.case)}, and {MAY_BE_DOWN}: "
                f"{_cause(error)}; bring it back and resume, {_OR_TOOL_ERROR}"
            )
        else:
            try:
                self._invoke(name, good)
            except Exception as again:
                if is_outage(again) or is_doubtful(again, good):
                    good_calls.clear()
                    raise _outage(again, f"the tool {name}", _OR_TOOL_ERROR) from again
            try:
                return self._invoke(name, arguments)
            except Exception as again:
                if not is_doubtful(again, arguments):
                    raise
                error = again
        if isinstance(error, ErrorResponse):
            return error.response
        raise error

    def _invoke(self, name: str, arguments: Json) -> Any:
        spec = self.task.specs.get(name)
        if spec is None:
            raise ToolError(f"There is no tool called {name}.")
        toolset, invoke = self._tools[name]
        if spec.side_effects:  # recorded or made, the call must pass the same test
            self._run(lambda: toolset.validate(spec, copy.deepcopy(arguments)))

        def job() -> Any:
            if spec.side_effects and not self._live:
                return read_result(toolset.recorded_result(self._context, copy.deepcopy(arguments)))
            return read_result(invoke(name, copy.deepcopy(arguments)))

        return self._run(job if self._live else partial(without_writes, f"the tool {name}", job))

    def _open(self) -> Any:
        setup = self.task.setup
        state = set_up(setup, self.case, self.workspace, self._opened) if setup else None
        self._context = ToolContext(state, self.workspace, self._live)
        for toolset in self.task.toolsets:
            invoke = self._opened.enter_context(toolset.connect(self._context))
            self._tools.update((spec.name, (toolset, invoke)) for spec in toolset.specs())
        return state

    def _close(self) -> None:
        with self._folder:
            self._opened.close()

    def _guarded[T](self, what: str, job: Callable[[], T]) -> T:
        try:
            return self._run(job)
        except Exception as error:
            _raise_if_fatal(error, what, "and try again")
            cause = f"{describe(error)}{_place(error)}"
            raise Ungraded(f"{what} failed on case {named(self.case)}: {cause}") from error

    def _run[T](self, job: Callable[[], T]) -> T:
        try:
            future = self._submit(job)
            future.exception(self.task.timeout_s)  # raises only if the time runs out
        except KeyboardInterrupt:
            self._is_interrupted = True
            raise
        except TimeoutError:
            self._jobs.put(None)  # a thread cannot be killed: leave it, and go on with another
            self._jobs = queue.SimpleQueue()
            self._start_thread()
            raise TimeoutError(
                f"no result within the task's timeout_s of {self.task.timeout_s:g}"
            ) from None
        return future.result()

    def _submit[T](self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((job, future))
        return future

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


def _as_message(returned: object) -> str | None:
    said = resolve(returned)
    if said is not None and not (isinstance(said, str) and said.strip()):
        raise ValueError(f"return the user's message as text, or None to end; not {said!r:.60}")
    return said


def _place(error: Exception) -> str:
    """The line of the user's own code that raised it, or that called what did."""
    ours = str(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith((ours, sys.prefix, sys.base_prefix, "<")):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _raise_if_fatal(error: Exception, what: str, remedy: str) -> None:
    """An outage ends the run: scored, it would pass for the model's mistake."""
    if isinstance(error, HarnessSearchError):
        raise error
    if is_outage(error):
        raise _outage(error, what, remedy) from error


def _outage(error: Exception, what: str, remedy: str) -> Outage:
    return Outage(f"{what} could not reach a service: {_cause(error)}; bring it back, {remedy}")


def _cause(error: Exception) -> str:
    return redact(describe(error), secrets_in_environment()) + _place(error)


def play(task: Task, case: Case, solution: Solution) -> Score:
    """Grade a scripted solution, with no model."""
    with Session(task, case) as session:

        def call(name: str, /, **arguments: Any) -> Any:
            made = session.call(name, arguments)
            if made.error is not None:
                raise ToolError(made.error)
            return made.result

        answer = without_writes("the reference", lambda: solution(case.input, call))
        return session.grade("" if answer is None else as_text(answer))
