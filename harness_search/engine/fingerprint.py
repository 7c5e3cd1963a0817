"""What a run's results depend on, so that a changed task never reuses them."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType

from harness_search.core.case import Case
from harness_search.core.data import digest
from harness_search.core.function_tool import FunctionTool
from harness_search.core.task import Task

_CONSTANT = (str, bytes, int, float, tuple, frozenset)


def fingerprint(task: Task, cases: Sequence[Case]) -> dict[str, str]:
    return {
        "instructions": digest(task.instructions, task.max_steps),
        "cases": digest([digest(case) for case in cases]),
        "tools": digest(task.specs, _behaviour(task.toolsets), _behaviour(task.setup)),
        "grader": digest(_behaviour(task.grade)),
    }


def _behaviour(value: object) -> list[object]:
    return list(_parts(value, {}))


def _parts(value: object, seen: dict[int, object]) -> Iterator[object]:
    """A function's code, and the constants and functions of the user's own that it names.

    Lists and dictionaries are left out, since tools change them as they run.
    """
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif id(value) not in seen:
        # Whether equal tuples are one object is the compiler's choice, so it must not show.
        if not isinstance(value, tuple | frozenset | CodeType):
            seen[id(value)] = value  # kept alive, or a later object could take its id
        for part in _children(value):
            yield from _parts(part, seen)


def _children(value: object) -> Sequence[object]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, frozenset):
        return sorted(map(digest, value))
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if inspect.isfunction(value):
        named = inspect.getclosurevars(value)
        others = [
            part
            for _, part in sorted({**named.globals, **named.nonlocals}.items())
            if isinstance(part, _CONSTANT) or _is_users(part, value.__module__)
        ]
        return [value.__code__, *(value.__defaults__ or ()), *others]
    if isinstance(value, FunctionTool):
        return [value.function]
    if inspect.ismethod(value):
        return [value.__func__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if is_dataclass(value) and not isinstance(value, type):
        settings = (getattr(value, field.name) for field in fields(value) if field.repr)
        return [type(value).__name__, *map(_frozen, settings)]
    return [type(value).__name__, getattr(type(value), "__call__", None)]  # noqa: B004


def _frozen(setting: object) -> object:
    if isinstance(setting, dict):
        return tuple(map(_frozen, setting.items()))
    return tuple(map(_frozen, setting)) if isinstance(setting, list | tuple) else setting


def _is_users(value: object, module: str) -> bool:
    own = getattr(value, "__module__", None) or ""
    return inspect.isfunction(value) and own.partition(".")[0] == module.partition(".")[0]
