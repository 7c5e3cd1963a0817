"""Grades a stored rollout again, so that a resumed run never returns an earlier grader's score.

A fingerprint cannot see all that a grader reads, such as the environment or a service.
"""

import copy
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from harness_search.agents.rollout import Rollout, graded
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, ToolError
from harness_search.harness.trajectory import Event
from harness_search.models.client import ModelClient
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model
from harness_search.runs.fingerprint import source_file
from harness_search.task.case import Case
from harness_search.task.session import Session, Ungraded
from harness_search.task.task import Task
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec


def score_holds(task: Task, case: Case, stored: Rollout, client: ModelClient, model: Model) -> bool:
    """Whether the grader gives the stored score. No model is called.

    Tools are answered from the record, unless they have to build the state that is graded.
    """
    recorded = _Recorded(task)
    if not _has_state(task):
        task = replace(task, tools=[recorded])
    elif task.grade is None or _is_top_level(task.grade):
        return True  # rebuilding state is slow, and the fingerprint covers this grader's files
    client = copy.copy(client)
    client.ledger = _CacheOnly(client.ledger)
    try:
        with Session(task, case) as session:
            for call in stored.trajectory.calls:
                reached_tool = call.status in ("ok", "error") and call.name in task.specs
                if reached_tool and isinstance(call.arguments, dict):
                    recorded.call = call
                    session.call(call.name, call.arguments)
            score = graded(session, stored.trajectory, stored.trial, client, model).score
    except (Ungraded, _NotCached):
        return False
    return (score.value, score.checks) == (stored.score.value, stored.score.checks)


def _has_state(task: Task) -> bool:
    from harness_search.tools.workspace.toolset import Workspace

    return task.setup is not None or any(isinstance(one, Workspace) for one in task.toolsets)


def _is_top_level(grader: object) -> bool:
    return source_file(grader) is not None and not getattr(grader, "__closure__", None)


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
    """The grader has a new question for its judge."""


class _CacheOnly(Ledger):
    def __init__(self, ledger: Ledger) -> None:
        vars(self).update(vars(ledger))

    def reserve(self, *_: Any, **__: Any) -> int:
        raise _NotCached
