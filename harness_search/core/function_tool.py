"""A typed function as a tool."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, get_type_hints, overload

import docstring_parser
from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from harness_search.core.data import Json
from harness_search.core.errors import BadInput, ToolError, describe
from harness_search.core.tool import Invoke, ToolContext, Toolset, ToolSpec


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and a small model pays for every token."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool(Toolset):
    def __init__(self, function: Callable[..., Any], *, side_effects: bool | None = None) -> None:
        self.function = function
        self._side_effects = side_effects

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def specs(self) -> Sequence[ToolSpec]:
        return [self._spec]

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(partial(self._invoke, context))

    def prepare(self, *, stateful: bool) -> "FunctionTool":
        """A copy with its schema. Without a `setup`, `state` is an argument like any other."""
        ready = FunctionTool(self.function, side_effects=self._side_effects)
        try:
            ready._derive_schema({"state", "workspace"} if stateful else set())
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            raise BadInput(
                f"cannot make a tool of {self.function!r} ({describe(error)}); "
                "give it named parameters with types that JSON can hold"
            ) from error
        return ready

    def _derive_schema(self, injectable: set[str]) -> None:
        named = self.function.func if isinstance(self.function, partial) else self.function
        hints = get_type_hints(named, include_extras=True)
        doc = docstring_parser.parse(inspect.getdoc(named) or "")
        notes = {param.arg_name: param.description for param in doc.params}
        parameters = inspect.signature(self.function).parameters
        self._injected = injectable & parameters.keys()
        # Fields get neutral names, as a parameter may be called `schema` or `_id`.
        fields: Json = {
            f"field_{index}": (
                hints.get(name, Any),
                Field(... if p.default is p.empty else p.default, alias=name),
            )
            for index, (name, p) in enumerate(parameters.items())
            if name not in self._injected and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        self._arguments: type[BaseModel] = create_model(
            "Arguments", __config__={"extra": "forbid", "coerce_numbers_to_str": True}, **fields
        )
        schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        for name, field in schema["properties"].items():
            if notes.get(name):
                field.setdefault("description", notes[name])
        description = (doc.description or "").strip()
        self._spec = ToolSpec(named.__name__, description, schema, self._side_effects)

    def _invoke(self, context: ToolContext, _name: str, arguments: Json) -> Any:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe(error)}") from error
        values = {
            str(field.alias): getattr(checked, name)
            for name, field in self._arguments.model_fields.items()
        }
        return self.function(**values, **{name: getattr(context, name) for name in self._injected})


@overload
def tool(function: Callable[..., Any], *, side_effects: bool | None = None) -> FunctionTool: ...
@overload
def tool(*, side_effects: bool | None = None) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, *, side_effects: bool | None = None) -> Any:
    """Mark a function. With `side_effects`, a measurement records its calls and makes none."""
    mark = partial(FunctionTool, side_effects=side_effects)
    return mark(function) if function else mark
