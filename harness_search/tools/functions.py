"""A typed function as a tool."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cached_property, partial
from typing import Annotated, Any, Protocol, TypedDict, Unpack, cast, get_args, get_origin, overload
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, InvalidArguments, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.tools import declared, signature, write_guard
from harness_search.tools.toolset import RECORDED, Invoke, ToolContext, Toolset, ToolSpec


class UntitledSchema(GenerateJsonSchema):
    """Titles repeat the names, and a small model pays for every token."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


type _Models = dict[tuple[str, ...], tuple[type[BaseModel], Json]]
"""By the names of the parameters that the model fills in: their validator and their schema."""

_of_methods = WeakKeyDictionary[Callable[..., Any], _Models]()
"""They are slow to make, and the same for every instance of a class."""


class Declared(TypedDict, total=False):
    name: str
    schema: Mapping[str, Any]
    """A JSON schema of the parameters, or a whole definition in OpenAI's or Anthropic's form."""
    stub: Any
    """What a recorded write returns: a value, or a function of its arguments."""


class FunctionTool[**P, R](Toolset):
    def __init__(
        self,
        function: Callable[P, R],
        *,
        side_effects: bool | None = None,
        **given: Unpack[Declared],
    ) -> None:
        if not callable(function):
            raise BadInput(f"a tool is a function or an hs.MCP, not a {type(function).__name__}")
        self.function = self.__wrapped__ = function
        self.__name__, self.__doc__ = signature.name_of(function), signature.doc_of(function)
        if side_effects is None and "stub" in given:
            side_effects = True
        self._side_effects: bool | None = (
            _inherited_mark(function) if side_effects is None else bool(side_effects)
        )
        inner = (one._given for one in signature.layers(function) if isinstance(one, FunctionTool))
        self._given: Declared = next(inner, Declared()) | given
        if "schema" in given:
            self.__name__ = declared.read_definition(given["schema"])[0] or self.__name__
        self.__name__ = given.get("name", self.__name__)
        if "stub" in self._given:  # public, so that a run notices when it changes
            self.stub = self._given["stub"]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._side_effects:
            write_guard.before_write(self.__name__)
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """A marked method is bound like any other."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return self._like(self.function.__get__(instance))

    def _like[**Q](self, function: Callable[Q, R]) -> "FunctionTool[Q, R]":
        given = self._given | Declared(name=self.__name__)
        copy = FunctionTool(function, **given)
        copy._side_effects = self._side_effects
        return copy

    def specs(self) -> Sequence[ToolSpec]:
        return [self._spec]

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(partial(self._invoke, context))

    def validate(self, spec: ToolSpec, arguments: Json) -> None:
        self._parse(arguments)

    def recorded_result(self, context: ToolContext, arguments: Json) -> Any:
        shared = {name: getattr(context, name) for name in self._injectable}
        return declared.stub_result(
            self._given.get("stub", RECORDED), self._parse(arguments), shared
        )

    def require_declared(self) -> None:
        if self._called_writes:
            raise write_guard.indirect_write(f"the tool {self.__name__}", self._called_writes[0])

    @cached_property
    def _called_writes(self) -> list[str]:
        """Found without running it, as the guard does not follow a call into another thread."""
        if self._side_effects or self._wraps_write:
            return []
        return [one.__name__ for one in signature.referred_to(self.function) if _is_write(one)]

    @property
    def _wraps_write(self) -> bool:
        return any(map(_is_write, signature.layers(self.function)))

    def prepare(self, *, stateful: bool) -> "FunctionTool[P, R]":
        """A copy with its schema. Without a `setup`, `state` is an argument like any other."""
        ready = self._like(self.function)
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
        self._injectable, description = injectable, (doc.description or "").strip()
        if "schema" in self._given:
            _, described, schema = declared.read_definition(self._given["schema"])
            self._spec = ToolSpec(
                self.__name__, described or description, schema, self._side_effects
            )
            self._parse: Callable[[Json], Json] = declared.SchemaArguments(
                self._spec, self.function, self._injected
            ).parse
        else:
            schema = self._schema_from_types(notes)
            self._spec = ToolSpec(self.__name__, description, schema, self._side_effects)
            self._parse = self._parse_by_types
        declared.check_stub(
            self._given.get("stub"), self.__name__, {*schema["properties"], *injectable}
        )

    def _model_from_types(self) -> tuple[type[BaseModel], Json]:
        # Fields get neutral names, as a parameter may be called `schema` or `_id`.
        fields: Json = {
            f"field_{index}": _field(parameter, signature.type_of(parameter, self.function))
            for index, (name, parameter) in enumerate(self._parameters.items())
            if name not in self._injected
        }
        model = create_model(
            "Arguments", __config__={"extra": "forbid", "coerce_numbers_to_str": True}, **fields
        )
        return model, model.model_json_schema(schema_generator=UntitledSchema)

    def _schema_from_types(self, notes: Mapping[str, str | None]) -> Json:
        method = self.function.__func__ if inspect.ismethod(self.function) else None
        known = _of_methods.setdefault(method, {}) if inspect.isfunction(method) else {}
        names = tuple(name for name in self._parameters if name not in self._injected)
        if names not in known:
            known[names] = self._model_from_types()
        self._arguments, schema = known[names][0], deepcopy(known[names][1])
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
        return schema

    def _parse_by_types(self, arguments: Json) -> Json:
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
            values.pop(k, p.default)
            for k, p in self._parameters.items()
            if p.kind is p.POSITIONAL_ONLY
        ]
        if self._side_effects is False and self._wraps_write:  # declared anew, as a dry run may be
            write_guard.allow_writes()
        function: Callable[..., R] = self.function
        return function(*unnamed, **values)


def _is_write(value: object) -> bool:
    return isinstance(value, FunctionTool) and value._side_effects is True


def _inherited_mark(function: Callable[..., Any]) -> bool | None:
    """A partial or a decorator keeps a tool's mark, and a method that overrides a write is one."""
    marks = (t._side_effects for t in signature.layers(function) if isinstance(t, FunctionTool))
    if (mark := next(marks, None)) is not None:
        return mark
    return any(map(_is_write, signature.overridden(function))) or None


def _marked(function: Any, side_effects: bool | None, given: Declared) -> Any:
    """On a class, the mark goes to `__call__` and, if it is True, to the public methods too."""
    if inspect.isclass(function):
        if given and "__call__" in dir(function):
            raise BadInput(
                f"give {min(given)}= with an instance: hs.tool({function.__name__}(), ...)"
            )
        methods = dict(inspect.getmembers_static(function, inspect.isfunction))
        for name, method in methods.items():
            if name == "__call__" or (side_effects and not name.startswith("_")):
                setattr(function, name, FunctionTool(method, side_effects=side_effects))
        if isinstance(call := inspect.getattr_static(function, "__call__", None), FunctionTool):
            if side_effects:
                call = FunctionTool(call.function, side_effects=True)
                function.__call__ = call  # type: ignore[method-assign]
            return function
    return FunctionTool(function, side_effects=side_effects, **given)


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
    function: Callable[P, R], *, side_effects: bool | None = None, **given: Unpack[Declared]
) -> FunctionTool[P, R]: ...
@overload
def tool(*, side_effects: bool | None = None, **given: Unpack[Declared]) -> _Mark: ...
def tool(
    function: Callable[..., Any] | None = None,
    *,
    side_effects: bool | None = None,
    **given: Unpack[Declared],
) -> Any:
    """Declare what a function does to the world and, if need be, its `name`, `schema` or `stub`.

    With `side_effects=True`, which a `stub` implies, a measurement records its calls and makes
    none. With `False`, a search may also call it with arguments of its own making.
    """
    if unknown := given.keys() - Declared.__annotations__.keys():
        raise BadInput(
            f"hs.tool has no {min(unknown)}=; it takes side_effects, name, schema and stub"
        )
    if "stub" in given and given["stub"] is None and side_effects is None:
        raise BadInput(
            "stub=None does not say whether the tool may run; add side_effects=True or False"
        )
    given = cast(Declared, {key: value for key, value in given.items() if value is not None})
    if not isinstance(given.get("name", ""), str):
        raise BadInput("a tool's name must be text")
    if "stub" in given and side_effects is not None and not side_effects:
        raise BadInput("a tool with side_effects=False really runs; drop that or its stub")
    mark = partial(_marked, side_effects=side_effects, given=given)
    return mark if function is None else mark(function)
