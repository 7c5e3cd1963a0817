"""Grades a stored rollout again, so that a resumed run never returns an earlier grader's score.

No hash can see all that a grader reads, such as the environment, a database or a service.
No model is called here.
"""

import copy
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

from harness_search.agents.rollout import Rollout, graded
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, ToolError
from harness_search.harness.schema import Harness
from harness_search.harness.trajectory import Event
from harness_search.models.client import ModelClient
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model
from harness_search.runs.roles import JUDGE
from harness_search.task.case import Case
from harness_search.task.score import Score
from harness_search.task.session import Session, Ungraded
from harness_search.task.task import Task
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec


class Recheck:
    def __init__(self, task: Task, client: ModelClient) -> None:
        self._task = task
        self._client = copy.copy(client)
        self._client.ledger = _CacheOnly(client.ledger)

    def runs_tools(self, harness: Harness) -> bool:
        """Whether `holds` has to run them, which can be slow."""
        return self._has_state or _has_code(harness)

    def holds(
        self,
        harness: Harness,
        case: Case,
        model: Model,
        stored: Rollout,
        run_again: Callable[[ModelClient], Rollout],
        *,
        check_tools: bool,
    ) -> bool:
        """Whether the grader gives the stored score and, if asked, the tools their results."""
        try:
            if _has_code(harness):  # the calls that generated code makes are not in the record
                score = run_again(self._client).score
            elif check_tools and not self._tools_agree(case, stored):
                return False
            else:
                score = self._grade(case, model, stored)
        except Ungraded:
            return False
        except _NotCached as missing:
            # With the task's files unchanged, a new request comes from a tool whose result varies.
            return missing.role != JUDGE and not check_tools
        return (score.value, score.checks) == (stored.score.value, stored.score.checks)

    def _grade(self, case: Case, model: Model, stored: Rollout) -> Score:
        """Tools are answered from the record, unless they have to build the state to be graded."""
        recorded = _Recorded(self._task)
        task = self._task if self._has_state else replace(self._task, tools=[recorded])
        with Session(task, case) as session:
            for call in self._calls(stored):
                recorded.call = call
                session.call(call.name, _arguments(call))
            return graded(session, stored.trajectory, stored.trial, self._client, model).score

    def _tools_agree(self, case: Case, stored: Rollout) -> bool:
        """A result that differs each time, such as a clock's, is no sign of a change."""
        calls = self._calls(stored)

        def results() -> list[str]:
            with Session(self._task, case) as session:
                made = [session.call(call.name, _arguments(call)) for call in calls]
            return [one.text if one.error is None else f"Error: {one.error}" for one in made]

        now = results()
        differing = [n for n, call in enumerate(calls) if call.text != (now[n] or "(no output)")]
        again = results() if differing else []
        return all(now[n] != again[n] for n in differing)

    def _calls(self, stored: Rollout) -> list[Event]:
        """Those that reached one of the task's tools."""
        made = (call for call in stored.trajectory.calls if call.status in ("ok", "error"))
        return [call for call in made if call.name in self._task.specs]

    @cached_property
    def _has_state(self) -> bool:
        from harness_search.tools.workspace.toolset import Workspace

        task = self._task
        return task.setup is not None or any(isinstance(one, Workspace) for one in task.toolsets)


def _has_code(harness: Harness) -> bool:
    return bool(harness.code.tools or harness.code.hooks)


def _arguments(call: Event) -> Json:
    assert isinstance(call.arguments, dict)  # otherwise it would not have reached the tool
    return call.arguments


class _Recorded(Toolset):
    """The task's tools, which give the result that `call` had."""

    call: Event

    def __init__(self, task: Task) -> None:
        self._specs = list(task.specs.values())

    def specs(self) -> Sequence[ToolSpec]:
        return self._specs

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(self._invoke)

    def _invoke(self, _name: str, _arguments: Json) -> Any:
        if self.call.status == "error":
            raise ToolError(self.call.text.removeprefix("Error: "))
        try:
            return json.loads(self.call.text)
        except (ValueError, RecursionError):
            return self.call.text


class _NotCached(HarnessSearchError):
    def __init__(self, role: str) -> None:
        super().__init__(f"the cache has no reply of the {role}")
        self.role = role


class _CacheOnly(Ledger):
    def __init__(self, ledger: Ledger) -> None:
        vars(self).update(vars(ledger))

    def reserve(self, key: str, role: str, *_: Any, **__: Any) -> int:
        raise _NotCached(role)
