"""A tool call, as providers and agent frameworks write it."""

import json
from collections.abc import Mapping
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line

_WRAPPERS = ("function", "function_call", "functionCall", "toolUse")
_NAMES = ("name", "tool", "tool_name", "toolName", "function")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "tool_input", "tool_kwargs", "kwargs")
_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "tool_id", "id")
_KNOWN = {*_WRAPPERS, *_NAMES, *_ARGUMENTS, *_IDS, "result", "type", "index", "status"}


def first_of(value: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    """Parquet gives every key to every row, so a null is as good as absent."""
    return next((value[key] for key in keys if value.get(key) is not None), None)


def call_id(entry: Mapping[str, Any]) -> Any:
    return first_of(_unwrapped(entry), _IDS) or first_of(entry, _IDS)


def parse_call(entry: object, *, strict: bool = False) -> tuple[str, Json]:
    """The name and arguments of a call. Raises ValueError.

    Arguments under an unknown key are never passed over. If `strict`, no unknown key is.
    """
    call = _unwrapped(entry) if isinstance(entry, Mapping) else {}
    if not isinstance(entry, Mapping) or not isinstance(name := first_of(call, _NAMES), str):
        raise ValueError("a tool call has no `name`")
    arguments: Any = next(filter(None, map(call.get, _ARGUMENTS)), {})
    is_stated = first_of(call, _ARGUMENTS) is not None
    for key, value in {**entry, **call}.items():
        if key in _KNOWN or value is None:
            continue
        if (strict and key in entry) or (not is_stated and _as_object(value)):
            raise ValueError(f"a tool call has the unknown key {one_line(key, 40)!r}")
    if (found := _as_object(arguments)) is None:
        raise ValueError(f"the arguments of {one_line(name, 64)} are not a JSON object")
    return name, {str(key): value for key, value in found.items()}


def written_call(entry: object) -> tuple[str, str]:
    """The name, and the arguments as text: as the model wrote them, even if they are broken."""
    call = _unwrapped(entry) if isinstance(entry, Mapping) else {}
    name, arguments = first_of(call, _NAMES), first_of(call, _ARGUMENTS)
    if isinstance(name, str) and isinstance(arguments, str) and arguments:
        return name, arguments
    name, arguments = parse_call(entry)
    return name, as_text(arguments)


def _unwrapped(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    inner = first_of(entry, _WRAPPERS)
    return {**entry, **inner} if isinstance(inner, Mapping) else entry


def _as_object(value: Any) -> Mapping[Any, Any] | None:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return as_mapping(value)


def as_mapping(value: Any) -> Mapping[Any, Any] | None:
    """A Parquet map arrives as a list of pairs."""
    if isinstance(value, list) and value and all(type(v) is tuple and len(v) == 2 for v in value):
        return {str(key): item for key, item in value}
    return value if isinstance(value, Mapping) else None
