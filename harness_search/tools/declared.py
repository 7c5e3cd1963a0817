"""What `hs.tool` can be given besides a function: a JSON schema, and a stub for a write."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, InvalidArguments
from harness_search.common.json_schema import check_schema
from harness_search.tools import signature
from harness_search.tools.toolset import ToolSpec

_PARAMETERS = ("parameters", "input_schema", "inputSchema")
"""Where a tool's definition has its schema: OpenAI's, Anthropic's and MCP's."""


def read_definition(given: object) -> tuple[str | None, str | None, Json]:
    """The name, description and parameters in a tool's definition, or in a bare schema."""
    if isinstance(given, Mapping):
        given = given.get("function") or given
    if not isinstance(given, Mapping):
        raise BadInput(f"a tool's schema is a dict, not a {type(given).__name__}")
    definition = copy.deepcopy(dict(given))
    key = next((key for key in _PARAMETERS if key in definition), None)
    if not all(isinstance(definition.get(one) or "", str) for one in ("name", "description")):
        raise BadInput("a tool's name and description must be text")
    if key is None and "name" in definition and any(map(_has_properties, [given, *given.values()])):
        raise BadInput(f'put the schema of {definition["name"]} under "parameters"')
    schema = definition if key is None and "name" not in definition else definition.get(key) or {}
    try:
        check_schema(schema)
    except ValueError as error:
        raise BadInput(f"a tool's schema is {error}") from error
    if schema and schema.get("type", "object" if "properties" in schema else None) != "object":
        raise BadInput('write a tool\'s schema as {"type": "object", "properties": {...}}')
    parameters = {"type": "object", "properties": {}} | schema
    return definition.get("name"), definition.get("description"), parameters


def _has_properties(value: object) -> bool:
    return isinstance(value, Mapping) and "properties" in value


class SchemaArguments:
    """Checks a call by a schema that the user gave. The function gets JSON values as keywords."""

    def __init__(self, spec: ToolSpec, function: Callable[..., Any], injected: set[str]) -> None:
        named = [p for p in signature.open_parameters(function) if p.name not in injected]
        self._spec, self._function = spec, function
        self._named = {p.name for p in named}
        self._needed = {p.name for p in named if p.default is p.empty}
        self._fixed = injected | signature.bound_names(function)
        self.names = set(spec.parameters["properties"])
        if refused := [name for name in sorted(self.names) if not self._takes(name)]:
            raise BadInput(
                f"the schema of {spec.name} has {refused[0]!r}, which a model cannot pass to its "
                "function; add the parameter, or take it out of the schema"
            )
        if missing := self._needed - self.names:
            raise BadInput(
                f"{spec.name} needs {min(missing)!r}, which its schema lacks; add it, or bind it "
                "with functools.partial"
            )

    def parse(self, arguments: Json) -> Json:
        """With the schema's defaults. Raises InvalidArguments."""
        self._spec.check(arguments)
        values = copy.deepcopy(self._spec.defaults) | arguments
        is_open = self._spec.parameters.get("additionalProperties", False) is not False
        for name in sorted(values.keys() - self.names):
            if not (is_open and self._takes(name)):
                raise InvalidArguments(f"Invalid arguments: there is no parameter {name!r}")
        if missing := self._needed - values.keys():
            raise InvalidArguments(f"Invalid arguments: {min(missing)!r} is required")
        return values

    def _takes(self, name: str) -> bool:
        is_taken = name in self._named or signature.takes_any_keyword(self._function)
        return is_taken and name not in self._fixed


def check_stub(stub: object, tool: str, offered: Collection[str]) -> None:
    for parameter in _stub_parameters(stub):
        if parameter.default is parameter.empty and parameter.name not in offered:
            raise BadInput(
                f"the stub of {tool} takes {parameter.name!r}, which the tool does not have; "
                f"name its parameters from {sorted(offered)}"
            )


def stub_result(stub: Any, arguments: Json, context: Json) -> Any:
    """A function gets those of the call's arguments, and of the context, that it names."""
    if not callable(stub):
        return copy.deepcopy(stub)
    offered, named = arguments | context, _stub_parameters(stub)
    # A schema's optional argument may be left out of a call.
    values = {p.name: offered.get(p.name) for p in named if p.default is p.empty}
    values |= {p.name: offered[p.name] for p in named if p.name in offered}
    return stub(**(arguments | values if signature.takes_any_keyword(stub) else values))


def _stub_parameters(stub: object) -> list[inspect.Parameter]:
    if not callable(stub):
        return []
    try:
        return signature.open_parameters(stub)
    except ValueError as error:  # a built-in, such as `dict`
        raise BadInput("a stub is a value, or a function with named parameters") from error
