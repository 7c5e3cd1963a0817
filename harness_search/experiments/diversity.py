"""How much a workflow varies from case to case."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

from rapidfuzz.distance import Levenshtein

from harness_search.api.probes import reference, run_probe
from harness_search.common.errors import BadInput
from harness_search.common.tool_names import FINISH
from harness_search.task.case import Case
from harness_search.task.score import Outcome
from harness_search.task.task import Task


def diversity(routes: Sequence[Sequence[str]]) -> float | None:
    """The mean Levenshtein distance of two sequences of tool names, over the longer one's length.

    `finish` is left out, since a plain reply ends a rollout just as well.
    """
    steps = [[name for name in route if name != FINISH] for route in routes]
    if len(steps) < 2:
        return None
    return fmean(Levenshtein.normalized_distance(a, b) for a, b in combinations(steps, 2))


def reference_routes(task: Task, cases: Sequence[Case]) -> list[list[str]]:
    """The tools that the task's reference solution calls on each case, if it has one."""
    routes: list[list[str]] = []

    def note(_case: Case, outcome: Outcome) -> bool:
        routes.append([call.name for call in outcome.calls])
        return True

    probe = run_probe(reference(replace(task, grade=note), cases))
    if probe.faults:
        raise BadInput(f"{probe.faults[0]}; fix the task {task.name}")
    return routes
