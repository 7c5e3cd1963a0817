"""The labels and tools that a harness gets wrong most often, which a mean can hide."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput
from harness_search.graders.calls import ToolCalls, expected_calls
from harness_search.runs.entries import Expecting
from harness_search.task.case import Case
from harness_search.task.labels import ITEM, Label, called_in, labels_of, leaves, parsed
from harness_search.task.task import Task

SHOWN = 5

type Kind = Literal["label", "tool"]


@dataclass(frozen=True)
class ClassScore:
    """Of the cases that expect one label or tool."""

    kind: Kind
    name: str
    cases: int
    right: float
    """The sum of their scores."""


def expecting(task: Task, cases: Sequence[Case], every: Sequence[Case]) -> tuple[Expecting, ...]:
    """`every` has the cases of all splits, as few cases cannot tell a label from a free answer."""
    labels, found = set(labels_of(every)), defaultdict[tuple[Kind, str], list[str]](list)
    for case in cases:
        for key in set(_classes(task, case, labels)):
            found[key].append(case.id)
    return tuple(Expecting(*key, tuple(ids)) for key, ids in sorted(found.items()))


def worst(scores: Mapping[str, float], classes: Sequence[Expecting]) -> list[ClassScore]:
    """A few of each kind, the lowest mean first. Those with full marks are left out."""
    flawed = []
    for one in classes:
        own = [scores[case] for case in one.cases if case in scores]
        if sum(own) < len(own):
            flawed.append(ClassScore(one.kind, one.name, len(own), float(sum(own))))
    flawed.sort(key=lambda one: (one.right / one.cases, -one.cases))
    by_kind = ([one for one in flawed if one.kind == kind] for kind in ("label", "tool"))
    return [one for own in by_kind for one in own[:SHOWN]]


def expected_tools(task: Task, case: Case) -> set[str] | None:
    """None if the case does not say which it calls."""
    if isinstance(task.grade, ToolCalls):  # its `expected` may hold the calls
        with suppress(BadInput):  # the grader reports it
            return {call.name for call in expected_calls(case)} - set(task.grade.ignore_tools)
        return None
    return set() if case.step_kind == "text" else called_in(case)


def _classes(task: Task, case: Case, labels: set[Label]) -> Iterator[tuple[Kind, str]]:
    yield from (("tool", name) for name in expected_tools(task, case) or ())
    if case.expected is not None and not (case.step_kind or isinstance(task.grade, ToolCalls)):
        for field, value in leaves(parsed(case.expected)):
            if Label(value, field) in labels:
                keys = ".".join(key for key in field if key != ITEM)
                yield "label", f"{keys}: {as_text(value)}" if keys else as_text(value)
