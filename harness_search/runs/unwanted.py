"""Calls of tools that a case does not call at all. A score counts one like any other mistake."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from harness_search.agents.rollout import Rollout
from harness_search.graders.calls import ToolCalls
from harness_search.runs.worst import expected_tools
from harness_search.task.case import Case
from harness_search.task.task import Task

type Unwanted = Mapping[str, tuple[str, ...]]
"""By tool, the cases in which it was called. The commonest tool is first."""


def unwanted_calls(task: Task, rollouts: Iterable[tuple[Case, Rollout | None]]) -> Unwanted:
    """Of the tools that may write, in the cases that say which calls they expect."""
    watched = {name for name, spec in task.specs.items() if spec.side_effects is not False}
    if isinstance(task.grade, ToolCalls):
        watched -= set(task.grade.ignore_tools)
    found = defaultdict[str, set[str]](set)
    for case, rollout in rollouts if watched else ():
        if rollout and (expected := expected_tools(task, case)) is not None:
            calls = rollout.trajectory.calls
            made = {call.name for call in calls if call.status in ("ok", "error")}
            for name in (made & watched) - expected:
                found[name].add(case.id)
    ranked = sorted(found, key=lambda name: (-len(found[name]), name))
    return {name: tuple(sorted(found[name])) for name in ranked}


def counted(unwanted: Unwanted) -> dict[str, int]:
    return {tool: len(cases) for tool, cases in unwanted.items()}


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{tool} in {n} case{'s' * (n > 1)}" for tool, n in counts.items())
