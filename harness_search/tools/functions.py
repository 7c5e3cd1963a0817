"""A typed function as a tool."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Annotated, Any, Protocol, get_args, get_origin, overload

from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, InvalidArguments, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.tools import signature
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and a small model pays for every token."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool[**P, R](Toolset):
    def __init__(self, function: Callable[P, R], *, side_effects: bool | None = None) -> None:
        if not callable(function):
            raise BadInput(f"a tool is a function or an hs.MCP, not a {type(function).__name__}")
        self.function = self.__wrapped__ = function
        self.__name__, self.__doc__ = signature.name_of(function), signature.doc_of(function)
        # A partial or a decorator around a marked tool keeps the mark.
        inner = (t._side_effects for t in signature.layers(function) if isinstance(t, FunctionTool))
        self._side_effects: bool | None = (
            next(inner, None) if side_effects is None else bool(side_effects)
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """A marked method is bound like any other."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return FunctionTool(self.function.__get__(instance), side_effects=self._side_effects)

    def specs(self) -> Sequence[ToolSpec]:
        return [self._spec]

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(partial(self._invoke, context))

    def validate(self, spec: ToolSpec, arguments: Json) -> None:
        self._parse(arguments)

    def prepare(self, *, stateful: bool) -> "FunctionTool[P, R]":
        """A copy with its schema. Without a `setup`, `state` is an argument like any other."""
        ready = FunctionTool(self.function, side_effects=self._side_effects)
        try:
            ready._derive_schema({"state", "workspace"} if stateful else set())
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            raise BadInput(
                f"cannot make a tool of {self.__name__} ({describe(error)}); give it named "
                "parameters with types that JSON can hold, and bind others with functools.partial"
            ) from error
        return ready

    def _derive_schema(self, injectable: set[str]) -> None:
        import docstring_parser

        doc = docstring_parser.parse(self.__doc__ or "")
        notes = {param.arg_name: param.description for param in doc.params}
        self._parameters = {p.name: p for p in signature.open_parameters(self.function)}
        self._injected = injectable & self._parameters.keys()
        # Fields get neutral names, as a parameter may be called `schema` or `_id`.
        fields: Json = {
            f"field_{index}": _field(parameter, signature.type_of(parameter, self.function))
            for index, (name, parameter) in enumerate(self._parameters.items())
            if name not in self._injected
        }
        self._arguments: type[BaseModel] = create_model(
            "Arguments", __config__={"extra": "forbid", "coerce_numbers_to_str": True}, **fields
        )
        schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        self._fields = {str(field.alias): field for field in self._arguments.model_fields.values()}
        for name, shown in schema["properties"].items():
            if notes.get(name):
                shown.setdefault("description", notes[name])
            if self._fields[name].default_factory in (list, dict):
                shown["default"] = self._fields[name].get_default(call_default_factory=True)
            default = as_text(shown.get("default"))
            if redact(default, secrets_in_environment()) != default:
                del shown["default"]
        description = (doc.description or "").strip()
        self._spec = ToolSpec(self.__name__, description, schema, self._side_effects)

    def _parse(self, arguments: Json) -> Json:
        """The function's arguments, with its defaults. Raises InvalidArguments."""
        # `note: str = None` is common, and its schema invites a null.
        nullable = {name for name, field in self._fields.items() if field.default is None}
        given = {k: v for k, v in arguments.items() if v is not None or k not in nullable}
        try:
            checked = self._arguments.model_validate(given)
        except ValidationError as error:
            raise InvalidArguments(f"Invalid arguments: {describe(error)}") from error
        return dict(zip(self._fields, (value for _, value in checked), strict=True))

    def _invoke(self, context: ToolContext, _name: str, arguments: Json) -> Any:
        values = self._parse(arguments) | {name: getattr(context, name) for name in self._injected}
        unnamed = [
            values.pop(k) for k, p in self._parameters.items() if p.kind is p.POSITIONAL_ONLY
        ]
        function: Callable[..., R] = self.function
        return function(*unnamed, **values)


def _field(parameter: inspect.Parameter, kind: Any) -> tuple[Any, Any]:
    """The type and the settings of a parameter, which may have a `Field(...)` as its default."""
    settings: Json = {"alias": parameter.name}
    if get_origin(kind) is Annotated:
        base, *extras = get_args(kind)
        described = (Field(description=one) if isinstance(one, str) else one for one in extras)
        kind = Annotated[base, *described]
    if isinstance(parameter.default, FieldInfo):
        kind = Annotated[kind, parameter.default]
    elif parameter.default is not parameter.empty:
        settings["default"] = parameter.default
    return kind, Field(**settings)


class _Mark(Protocol):
    def __call__[**P, R](self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool[**P, R](
    function: Callable[P, R], *, side_effects: bool | None = None
) -> FunctionTool[P, R]: ...
@overload
def tool(*, side_effects: bool | None = None) -> _Mark: ...
def tool(function: Callable[..., Any] | None = None, *, side_effects: bool | None = None) -> Any:
    """Declare what a function does to the world.

    With `side_effects=True`, a measurement records its calls and makes none. With `False`, a
    search may also call it with arguments of its own making.
    """
    mark = partial(FunctionTool, side_effects=side_effects)
    return mark if function is None else mark(function)
