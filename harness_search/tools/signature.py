"""What a callable asks of its caller, once its partials, decorators and `self` are seen through."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def layers(function: Any) -> Iterator[Any]:
    """The callable and all that it wraps, from the outside in."""
    yield function
    if isinstance(function, partial):
        yield from layers(function.func)
    elif inspect.ismethod(function):
        yield from layers(function.__func__)
    elif getattr(function, "__signature__", None):
        return
    elif hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)
    elif callable(function) and not inspect.isclass(function):
        call = function.__call__
        if inspect.ismethod(call) or hasattr(call, "__wrapped__"):  # an object with `__call__`
            yield from layers(call)


def overridden(function: Any) -> Iterator[Any]:
    """What the base classes have under the name of each method among its layers."""
    for method in filter(inspect.ismethod, layers(function)):
        for base in type(method.__self__).__mro__:
            yield vars(base).get(getattr(method, "__name__", ""))


def referred_to(function: Any) -> Iterator[Any]:
    """The globals and enclosing variables that its code names, and the arguments bound to it."""
    for layer in layers(function):
        if isinstance(layer, partial):
            yield from (*layer.args, *layer.keywords.values())
        elif inspect.isfunction(layer):
            for cell in layer.__closure__ or ():
                with suppress(ValueError):  # not assigned yet
                    yield cell.cell_contents
            for step in dis.get_instructions(layer):
                if step.opname == "LOAD_GLOBAL":
                    yield layer.__globals__.get(step.argval)


def open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The named parameters that no `partial` or method has bound."""
    *outer, inner = layers(function)
    partials = [layer for layer in outer if isinstance(layer, partial)]
    by_position = sum(len(layer.args) for layer in partials) + sum(map(inspect.ismethod, outer))
    by_name = {name for layer in partials for name in layer.keywords}
    return [
        parameter
        for index, parameter in enumerate(inspect.signature(inner).parameters.values())
        if parameter.kind not in _VARIADIC
        and parameter.name not in by_name
        and not (parameter.kind in POSITIONAL and index < by_position)
    ]


def bound_names(function: Callable[..., Any]) -> set[str]:
    """The keywords and parameters that a `partial` or a method has filled in."""
    *outer, inner = layers(function)
    keywords = {name for layer in outer if isinstance(layer, partial) for name in layer.keywords}
    named = {
        p.name for p in inspect.signature(inner).parameters.values() if p.kind not in _VARIADIC
    }
    return keywords | named - {parameter.name for parameter in open_parameters(function)}


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    *_, inner = layers(function)
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(inner).parameters.values())


def type_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, as a hidden parameter's type may exist only for the type checker."""
    if parameter.annotation is parameter.empty:
        return Any
    *_, inner = layers(function)
    names = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or inspect)
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    return get_type_hints(holder, names, include_extras=True)["it"]


def name_of(function: Callable[..., Any]) -> str:
    names = (
        getattr(layer, "__name__", type(layer).__name__)
        for layer in _own_layers(function, "__name__")
    )
    return next(names)


def doc_of(function: Callable[..., Any]) -> str:
    return next(filter(None, map(inspect.getdoc, _own_layers(function, "__doc__"))), "")


def _own_layers(function: Callable[..., Any], attribute: str) -> Iterator[Any]:
    """The layers, skipping each `partial` that does not set this attribute itself."""
    for layer in layers(function):
        if not isinstance(layer, partial) or attribute in vars(layer):
            yield layer
