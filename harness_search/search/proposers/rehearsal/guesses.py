"""Plausible calls for a case, from its text, what is expected of it and earlier results."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from typing import Any

from harness_search.common.data import Json, as_text, plain
from harness_search.common.json_schema import violation
from harness_search.task.case import Case
from harness_search.task.score import Call
from harness_search.tools.toolset import ToolSpec

VALUES_PER_PARAMETER = 5
CALLS_PER_TOOL = 12
_CODE = re.compile(r"[\w.+-]+@[\w.-]+\w|(?=[\w./-]*\d)\w(?:[\w./-]*\w)?")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")
_QUOTED = re.compile(r"[\"“]([^\"”\n]{1,80})[\"”]|(?<!\w)'([^'\n]{1,80})'(?!\w)")
_PROPER = re.compile(r"(?<=[\w,:] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_FREE_TEXT = re.compile(r"reason|message|text|note|body|summary|comment|description|query|question")


def guess_arguments(spec: ToolSpec, case: Case, earlier: Sequence[Call]) -> list[Json]:
    """Sets of arguments for the tool, the likeliest first."""
    fields, required = spec.parameters.get("properties", {}), spec.parameters.get("required", ())
    known = list(chain(_leaves(case.expected), _leaves(case.data)))
    found = [leaf for call in reversed(earlier) for leaf in islice(_leaves(call.result), 200)]
    named = {key for key, _ in known}
    options = {}
    for name in (name for name in fields if name in required or name in named):
        schema = fields[name] | {"$defs": spec.parameters.get("$defs", {})}
        values = {as_text(v): v for v in _values(name, schema, case, known, found)}
        fitting = (fit for value in values.values() if (fit := _fitted(schema, value)) is not None)
        options[name] = list(islice(fitting, VALUES_PER_PARAMETER))
        if name not in required:  # leaving it out is the second guess
            options[name].insert(1, None)
    ranks = islice(product(*(range(len(values)) for values in options.values())), 5000)
    chosen = (
        {name: values[at] for (name, values), at in zip(options.items(), rank, strict=True)}
        for rank in sorted(ranks, key=sum)[:CALLS_PER_TOOL]
    )
    return [{name: value for name, value in one.items() if value is not None} for one in chosen]


def codes_in(text: str) -> list[str]:
    """Words that look like ids: they hold a digit, or are an email address."""
    return _CODE.findall(text[:4000])


def _values(
    name: str, schema: Json, case: Case, known: list[tuple[str, Any]], found: list[tuple[str, Any]]
) -> Iterator[Any]:
    def related(key: str) -> bool:
        mine, theirs = name.casefold().split("_"), key.casefold().split("_")
        return mine[-len(theirs) :] == theirs or theirs[-len(mine) :] == mine

    yield from (value for key, value in chain(found, known) if key == name)
    yield from (value for key, value in chain(found, known) if related(key))
    expected = [value for _, value in _leaves(case.expected)]
    words = [word for value in expected for word in re.findall(r"[\w.@-]+", as_text(value))]
    if choices := schema.get("enum") or schema.get("$defs", {}).get(
        schema.get("$ref", "").rpartition("/")[2], {}
    ).get("enum"):
        yield from sorted(choices, key=lambda choice: choice not in expected + words)
    if schema.get("type") == "boolean":
        yield from (True, False)
    if _FREE_TEXT.search(name.casefold()):
        yield case.input[:200]
    if schema.get("type") in ("number", "integer"):
        yield from (number.replace(",", "") for number in _NUMBER.findall(case.input[:4000]))
    yield from codes_in(case.input)
    yield from ("".join(parts) for parts in _QUOTED.findall(case.input[:4000]))
    yield from (word for word in words if word in case.input)
    yield from expected
    yield from _PROPER.findall(case.input[:4000])
    yield from (value for _, value in found)
    yield from words


def _fitted(schema: Json, value: Any) -> Any:
    """The value in the form that the schema takes, or None."""
    forms = [value, as_text(value)]
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            forms.append(json.loads(value))
    forms.append([value])
    return next((form for form in forms if violation(schema, form) is None), None)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar in the value, with the nearest key above it. JSON text is looked into."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, str | int | float | list | Mapping):
        value = plain(value)
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, str(name))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, key)
    elif value is not None and value != "":
        yield key, value
