"""Runs a stored rollout's tools and grader again, so that a resume never returns an old score.

No hash can see all that they read, such as a database, a service or a file whose name is computed.
No model is called here, and no program of the user's is started.
"""

import copy
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness_search.agents.builtin import run_tool
from harness_search.agents.conversation import exchanges_in
from harness_search.agents.rollout import Rollout, graded
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, ToolError
from harness_search.harness.schema import Harness
from harness_search.harness.step.agent_tools import ToolCall
from harness_search.harness.step.dispatch import MAX_RESULT_CHARS
from harness_search.harness.step.hooks import Hooks, trim
from harness_search.harness.step.transcript import Transcript
from harness_search.harness.trajectory import Event
from harness_search.models.client import EMBEDDING, ModelClient
from harness_search.models.exchange import Reply
from harness_search.models.ledger import CallStore, Ledger
from harness_search.models.model import Model
from harness_search.runs.roles import JUDGE
from harness_search.runs.tool_crashes import ToolCrashes
from harness_search.task.case import Case
from harness_search.task.logged_step import LoggedStep
from harness_search.task.messages import spoken, whole_conversation
from harness_search.task.score import Call, Score
from harness_search.task.session import USER_ROLE, Session, Ungraded
from harness_search.task.task import Task
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec

TICK_S = 1.0
"""How long a clock may take to show another time."""
_WORD = re.compile(r"[\w:.+-]+|\S", re.ASCII)


@dataclass(frozen=True)
class _Replay:
    events: Sequence[Event]
    score: Score | None
    """None if the grader failed, or has a new question for its judge."""


class Recheck:
    def __init__(self, task: Task, client: ModelClient) -> None:
        self._task, self._client = task, client
        self._steady: set[str] = set()  # tools that were waited for, and proved to be no clock

    def needs_tools(self, harness: Harness, stored: Rollout) -> bool:
        """Whether `holds` has to run them or `setup`, which can be slow."""
        if self._task.has_program or isinstance(self._task.grade, LoggedStep):
            return False
        if self._has_state or _has_code(harness):  # the record is not enough to grade by
            return True
        crashes = ToolCrashes(self._task)
        crashes.add(stored.trajectory)
        if crashes.warnings():  # the tool may have been fixed
            return True
        names = {call.name for call in self._calls(stored)}
        made = {name not in self._stubbed and self._task.specs[name].side_effects for name in names}
        return False in made and None not in made  # an undeclared tool may be a write

    def holds(
        self,
        harness: Harness,
        case: Case,
        model: Model,
        stored: Rollout,
        replies: Callable[[], Sequence[Reply]],
        run_again: Callable[[ModelClient], Rollout],
    ) -> bool:
        """Whether the tools give the stored results, and the grader the stored score."""
        if case.step_kind:  # nothing runs in a logged step, so it is taken again
            try:
                return _is_same(run_again(self._offline()).score, stored.score)
            except (Ungraded, _NotCached):
                return False
        if not self.needs_tools(harness, stored):
            return self.grader_agrees(harness, case, model, stored)

        if not self._user_agrees(case, stored):
            return False

        def replay() -> _Replay:
            if not _has_code(harness):
                return self._call_again(self._task, harness, case, model, stored)
            # The calls that generated code makes are not in the record, so it has to run too.
            rollout = run_again(self._offline(replies()))
            return _Replay(rollout.trajectory.events, rollout.score)

        before = stored.trajectory.events if _has_code(harness) else self._calls(stored)
        try:
            now = replay()
            if list(now.events) == list(before):
                return _is_same(now.score, stored.score)
            if not self._only_varies(before, now.events, replay):
                return False
        except (Ungraded, _NotCached):
            return False
        if self._has_state or _has_code(harness):
            return _is_same(now.score, stored.score)
        return self.grader_agrees(harness, case, model, stored)

    def grader_agrees(self, harness: Harness, case: Case, model: Model, stored: Rollout) -> bool:
        """With tools answered from the record. True where that is not enough to grade by."""
        if self._task.has_program:
            return self._has_state or self._program_grade_holds(case, model, stored)
        if not self._user_agrees(case, stored):
            return False
        if self._has_state or _has_code(harness):
            return True
        task = replace(self._task, tools=[_Recorded(self._task)])
        return _is_same(self._call_again(task, harness, case, model, stored).score, stored.score)

    def _program_grade_holds(self, case: Case, model: Model, stored: Rollout) -> bool:
        with Session(replace(self._task, tools=()), case) as session:
            session.calls += map(_as_call, filter(_was_made, stored.trajectory.calls))
            try:
                done = graded(session, stored.trajectory, stored.trial, self._offline(), model)
            except (Ungraded, _NotCached):
                return False
        return _is_same(done.score, stored.score)

    def _user_agrees(self, case: Case, stored: Rollout) -> bool:
        """A function may read anything. A simulated user's replies are cached like the model's."""
        task, done = self._task, stored.trajectory
        if not callable(task.user):
            return True
        exchanges = exchanges_in(done)
        turns: list[tuple[str, str | None]] = [(one.answer, one.reply) for one in exchanges]
        if done.ending == "answered" and len(turns) + 1 < task.max_turns:
            turns.append((done.answer, None))
        with Session(replace(task, tools=(), setup=None), case) as session:
            try:
                return all(
                    session.ask_user(spoken(whole_conversation(case, (), exchanges[:at], answer)))
                    == reply
                    for at, (answer, reply) in enumerate(turns)
                )
            except Ungraded:
                return False

    def _only_varies(
        self, before: Sequence[Event], now: Sequence[Event], replay: Callable[[], _Replay]
    ) -> bool:
        """Whether all that differs also differs from one call to the next, as a clock does."""
        if len(before) != len(now):
            return False
        changed = {n for n, event in enumerate(before) if event != now[n]}
        for pause_s in (0, TICK_S):
            if pause_s and self._steady.issuperset(now[n].name for n in changed):
                break
            time.sleep(pause_s)
            if len(again := replay().events) != len(now):
                return False
            changed = {n for n in changed if _has_changed(before[n], now[n], again[n])}
            if not changed:
                return True
        self._steady.update(now[n].name for n in changed if now[n] == again[n])
        return False

    def _call_again(
        self, task: Task, harness: Harness, case: Case, model: Model, stored: Rollout
    ) -> _Replay:
        """Make the stored calls, and give their results as the model would be shown them."""
        hooks, without_keys, events = Hooks(harness), Transcript().without_keys, []
        hooks.read_request(case.input)
        with Session(task, case) as session:
            for call in self._calls(stored):
                assert isinstance(call.arguments, dict)  # otherwise it reached no tool
                if isinstance(recorded := task.tools[0], _Recorded):
                    recorded.call = call
                result = run_tool(session, ToolCall(call.name, call.arguments))
                text, ok = trim(without_keys(result.text), MAX_RESULT_CHARS), not result.is_error
                shown = hooks.observe(call.name, call.arguments, text, ok=ok) or "(no output)"
                events.append(replace(call, text=shown, status="ok" if ok else "error"))
            try:
                done = graded(session, stored.trajectory, stored.trial, self._offline(), model)
            except (Ungraded, _NotCached):
                return _Replay(events, None)
        return _Replay(events, done.score)

    def _offline(self, replies: Sequence[Reply] = ()) -> ModelClient:
        client = copy.copy(self._client)
        client.ledger = _CacheOnly(self._client.ledger, replies)
        return client

    def _calls(self, stored: Rollout) -> list[Event]:
        """Those that reached one of the task's tools."""
        made = filter(_was_made, stored.trajectory.calls)
        return [call for call in made if call.name in self._task.specs]

    @cached_property
    def _stubbed(self) -> set[str]:
        """The writes whose recorded result comes from a function, which may read anything."""
        stubbed = (one for one in self._task.toolsets if callable(getattr(one, "stub", None)))
        return {spec.name for one in stubbed for spec in one.specs()}

    @cached_property
    def _has_state(self) -> bool:
        from harness_search.tools.workspace.toolset import Workspace

        task = self._task
        return task.setup is not None or any(isinstance(one, Workspace) for one in task.toolsets)


def undeclared_note(task: Task) -> str | None:
    names = [name for name, spec in task.specs.items() if spec.side_effects is None]
    if task.has_program or not names:
        return None
    return (
        f"Undeclared tools ({', '.join(names)}) run again only where grading needs it. Mark a "
        "look-up side_effects=False to have its stored results checked, and a write True."
    )


def _was_made(call: Event) -> bool:
    return call.status in ("ok", "error")


def _as_call(call: Event) -> Call:
    assert isinstance(call.arguments, dict)  # otherwise it reached no tool
    if call.status == "error":
        return Call(call.name, call.arguments, error=call.text.removeprefix("Error: "))
    try:
        return Call(call.name, call.arguments, json.loads(call.text))
    except (ValueError, RecursionError):
        return Call(call.name, call.arguments, call.text)


def _has_code(harness: Harness) -> bool:
    return bool(harness.code.tools or harness.code.hooks)


def _is_same(now: Score | None, stored: Score) -> bool:
    return now is not None and (now.value, now.checks) == (stored.value, stored.checks)


def _has_changed(before: Event, now: Event, again: Event) -> bool:
    """Word by word, so that a time stamp does not hide a change in the data beside it."""
    old, new, newer = (_WORD.findall(event.text) for event in (before, now, again))
    if now == again or before.status != now.status:
        return before != again
    if len(new) != len(newer):  # no part of it is known to be steady
        return False
    return len(old) != len(new) or any(a != b == c for a, b, c in zip(old, new, newer, strict=True))


class _Recorded(Toolset):
    """The task's tools, which give the result that `call` had."""

    call: Event

    def __init__(self, task: Task) -> None:
        self._specs = list(task.specs.values())

    def specs(self) -> Sequence[ToolSpec]:
        return self._specs

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(self._invoke)

    def recorded_result(self, context: ToolContext, arguments: Json) -> Any:
        return self._invoke(self.call.name, arguments)

    def _invoke(self, _name: str, _arguments: Json) -> Any:
        if (made := _as_call(self.call)).error is not None:
            raise ToolError(made.error)
        return made.result


class _NotCached(HarnessSearchError):
    pass


class _InOrder:
    """A cache that gives the model these replies in turn, whatever it is asked."""

    def __init__(self, store: CallStore, replies: Iterator[Reply]) -> None:
        self._store, self._replies = store, replies

    def cached_reply(self, key: str, role: str) -> Reply | None:
        if role in (JUDGE, USER_ROLE, EMBEDDING):
            return self._store.cached_reply(key, role)
        return next(self._replies, None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


class _CacheOnly(Ledger):
    def __init__(self, ledger: Ledger, replies: Sequence[Reply]) -> None:
        vars(self).update(vars(ledger))
        if replies:
            self.store = _InOrder(ledger.store, iter(replies))

    def reserve(self, key: str, role: str, *_: Any, **__: Any) -> int:
        raise _NotCached(f"the cache has no reply of the {role}")
