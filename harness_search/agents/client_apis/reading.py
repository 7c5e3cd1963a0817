"""Checks on what a client sent, shared by the APIs."""

import json
from collections.abc import Callable, Collection, Iterable
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, one_line

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object", bool: "true or false"}


def parse_body(data: bytes) -> Json:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise BadInput("the request is not a JSON object")
    return body


def required[T](holder: Json, key: str, kind: type[T]) -> T:
    if not isinstance(value := holder.get(key), kind):
        owner = holder.get("type") or holder.get("role")
        where = f" of {one_line(owner, 40)}" if owner else ""
        raise BadInput(f"`{key}`{where} must be {_KINDS[kind]}")
    return value


def optional[T](holder: Json, key: str, kind: type[T]) -> T:
    """The kind's empty value if the key is missing or null."""
    return kind() if holder.get(key) is None else required(holder, key, kind)


def objects(holder: Json, key: str) -> list[Json]:
    items = optional(holder, key, list)
    if not all(isinstance(item, dict) for item in items):
        raise BadInput(f"`{key}` must be a list of objects")
    return items


def each[T](holder: Json, key: str, read: Callable[[Json], T]) -> list[T]:
    """Read every object of a list. An error names the one at fault."""
    results = []
    for index, item in enumerate(objects(holder, key)):
        try:
            results.append(read(item))
        except BadInput as error:
            raise BadInput(f"{key}[{index}]: {error}") from None
    return results


def unsupported(what: str, remedy: str = "leave it out") -> BadInput:
    return BadInput(f"{one_line(what, 200)} cannot be passed on to the model; {remedy}")


def unsupported_tool(kind: object) -> BadInput:
    return unsupported(f"a tool of type `{kind}`", "offer a function that the client runs")


def refuse_others(body: Json, known: Collection[str], defaults: Json) -> None:
    """Refuse the fields that are not known, unless they are empty or state a default."""
    empty: tuple[Any, ...] = (None, False, "", [], {})
    others = [k for k, v in body.items() if k not in known and v not in (*empty, defaults.get(k))]
    if others:
        raise unsupported(", ".join(f"`{name}`" for name in sorted(others)))


def given(holder: Json, keys: Iterable[str]) -> Json:
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def as_content(parts: list[Json]) -> str | list[Json]:
    """Plain text where that is all, as some servers take nothing else."""
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def function_tool(tool: Json, schema_key: str) -> Json:
    function: Json = {"name": required(tool, "name", str)}
    for key, name, kind in (("description", "description", str), (schema_key, "parameters", dict)):
        if tool.get(key) is not None:
            function[name] = required(tool, key, kind)
    return {"type": "function", "function": function | given(tool, ["strict"])}
