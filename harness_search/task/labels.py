"""What a task's cases choose among: answers, values of an answer's fields, and tools."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import as_text, plain
from harness_search.task.case import Case

type Field = tuple[str, ...]
"""The keys that lead to a value in a JSON answer. Empty for the whole answer."""

ITEM = "[]"
"""In a field, any item of a list."""
CALLED: Field = ("<called>",)
"""Stands for the names of the tools in the `calls` column."""
UNSEEN_SHARE = 0.2
"""Values seen only once estimate how often a new case needs a new one (Good and Turing)."""
_TOOL_NAME_FIELDS = {(), ("name",), ("function", "name")}


@dataclass(frozen=True)
class Label:
    value: str | float | bool | None
    field: Field = ()


def labels_of(cases: Sequence[Case]) -> tuple[Label, ...]:
    """Give it the cases of all splits, as a rare label may be in any of them."""
    values: defaultdict[Field, list[Any]] = defaultdict(list)
    for case in cases:
        if case.expected is not None and not case.step_kind:  # a logged reply is free text
            for field, value in set(leaves(parsed(case.expected))):
                values[field].append(value)
    labels = {Label(name, CALLED) for case in cases for name in called_in(case) or ()}
    for field, seen in values.items():
        # Any field may be null, even one whose other values never repeat.
        kept = seen if is_closed(seen) else [value for value in seen if value is None]
        labels.update(Label(value, field) for value in kept)
    return tuple(sorted(labels, key=lambda label: (label.field, as_text(label.value))))


def by_field(labels: Iterable[Label]) -> dict[Field, list[Any]]:
    """The labels of the answer and of its fields, without the tools."""
    grouped: dict[Field, list[Any]] = {}
    for label in labels:
        if label.field != CALLED:
            grouped.setdefault(label.field, []).append(label.value)
    return grouped


def is_closed(values: Sequence[object]) -> bool:
    """Whether a new case is likely to need one of the values that these did."""
    seen_once = sum(count == 1 for count in Counter(values).values())
    return seen_once <= UNSEEN_SHARE * len(values)


def called_in(case: Case) -> set[str] | None:
    """The tools in the case's `calls` column, if it has one."""
    calls = parsed(case.data.get("calls"))
    if not isinstance(calls, list | dict):
        return None
    entries = calls if isinstance(calls, list) else [calls]
    found = (leaf for entry in entries for leaf in leaves(entry))
    return {name for field, name in found if field in _TOOL_NAME_FIELDS and isinstance(name, str)}


def covering(cases: Iterable[Case], count: int) -> list[Case]:
    """The first `count` cases, and one more for each label that these lack."""
    cases = list(cases)
    missing, chosen = set(labels_of(cases)), list[Case]()
    for case in cases:
        own = {Label(value, field) for field, value in leaves(parsed(case.expected))}
        own |= {Label(name, CALLED) for name in called_in(case) or ()}
        if len(chosen) < count or not own.isdisjoint(missing):
            chosen.append(case)
            missing -= own
    return chosen


def parsed(value: object) -> Any:
    """As JSON data. A spreadsheet holds an object or a list as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return plain(value)


def leaves(value: Any, field: Field = ()) -> Iterator[tuple[Field, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*field, key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, (*field, ITEM))
    else:
        yield field, value
