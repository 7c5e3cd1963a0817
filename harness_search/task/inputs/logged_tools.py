"""The tools of a logged agent. They are offered to the model, and never run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import ToolError
from harness_search.task.case import Case
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec

TOOL_LIST = "tool_list"
"""The key in `case.data` that names a step's tools, where it was not offered all of the task's."""
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


@dataclass(frozen=True, eq=False)
class LoggedTools(Toolset):
    tools: Sequence[Json]
    """All of them, in OpenAI's chat format."""
    lists: Mapping[str, Sequence[Json]]
    """What some steps were offered instead."""
    system_prompt: str
    """What the logs share, which the task's instructions stand for."""

    def specs(self) -> Sequence[ToolSpec]:
        return [ToolSpec(**tool["function"], side_effects=True) for tool in self.tools]

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(_refuse)

    def offered(self, case: Case) -> dict[str, ToolSpec]:
        tools = self.lists.get(case.data.get(TOOL_LIST, ""), self.tools)
        return {tool["function"]["name"]: ToolSpec(**tool["function"]) for tool in tools}


def _refuse(name: str, _arguments: Json) -> None:
    raise ToolError(f"{name} is known only from logs, and cannot run; use `harness-search proxy`")


def logged_tools(tools: Sequence[object]) -> LoggedTools | None:
    """Given a task's tools: they are these if its cases are logged steps."""
    return next((toolset for toolset in tools if isinstance(toolset, LoggedTools)), None)


def inferred_tools(calls: Iterable[Json]) -> list[Json]:
    """For each tool that is called, a definition that fits all of its calls."""
    arguments: defaultdict[str, list[Json]] = defaultdict(list)
    for call in calls:
        arguments[call["name"]].append(call["arguments"])
    functions = (
        {"name": name, "description": "", "parameters": _schema(arguments[name])}
        for name in sorted(arguments)
    )
    return [{"type": "function", "function": function} for function in functions]


def _schema(values: Sequence[Any]) -> Json:
    objects = [value for value in values if isinstance(value, Mapping)]
    arrays = [value for value in values if isinstance(value, list)]
    others = (value for value in values if not isinstance(value, Mapping | list))
    types = {_TYPES.get(type(value), "string") for value in others}
    if "number" in types:
        types.discard("integer")
    schemas: list[Json] = [{"type": name} for name in sorted(types)]
    if arrays:
        schemas.append({"type": "array", "items": _schema([v for one in arrays for v in one])})
    if objects:
        schemas.append(_object_schema(objects))
    return {"anyOf": schemas} if len(schemas) > 1 else next(iter(schemas), {})


def _object_schema(objects: Sequence[Mapping[str, Any]]) -> Json:
    members: defaultdict[str, list[Any]] = defaultdict(list)
    places: Counter[str] = Counter()
    for one in objects:
        for place, (key, value) in enumerate(one.items()):
            members[key].append(value)
            places[key] += place
    keys = sorted(members, key=lambda key: (places[key] / len(members[key]), key))
    return {
        "type": "object",
        "properties": {key: _schema(members[key]) for key in keys},
        "required": [key for key in keys if len(members[key]) == len(objects)],
    }
