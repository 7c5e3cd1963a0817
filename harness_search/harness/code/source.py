"""Generated tools and hooks, read as text. Nothing here executes them.

The tool NAME is a Python file that defines a typed function NAME with a docstring. A hook is a
file that defines any of `HOOK_FUNCTIONS`. Both are given `REQUEST`, the text of the request, and
`call_tool(name, **arguments)` and `ask_model(question, ...)`, which return the result of one of the
task's tools or the model's answer, or raise RuntimeError. `hand_over(reason)` ends them, and gives
up the case. `harness/step/generated.py` runs them.
"""

import ast
import inspect
from functools import lru_cache, reduce
from operator import or_
from typing import Any, Literal

from harness_search.common.errors import BadInput, one_line
from harness_search.tools.functions import FunctionTool
from harness_search.tools.toolset import ToolSpec

CALL_TOOL, ASK_MODEL, REQUEST = "call_tool", "ask_model", "REQUEST"
MAX_SOURCE_CHARS = 100_000
HOOK_FUNCTIONS = {
    "before_call": ("name", "arguments", "calls"),
    "after_call": ("name", "arguments", "result", "calls"),
    "before_finish": ("answer", "calls"),
    "after_answer": ("answer", "calls"),
}
_TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, list, dict)},
    **{"Any": Any, "List": list, "Dict": dict, "None": type(None)},
}


@lru_cache(maxsize=256)
def parse(source: str) -> ast.Module:
    """Raises ValueError."""
    if len(source) > MAX_SOURCE_CHARS:
        raise ValueError(f"the code is over {MAX_SOURCE_CHARS:,} characters")
    try:
        return ast.parse(source)
    except SyntaxError as error:
        place = f"line {error.lineno}: " if error.lineno else ""
        line = one_line(error.text or "", 120)
        raise ValueError(f"{place}{error.msg}{f': `{line}`' if line else ''}") from error
    except (RecursionError, MemoryError) as error:
        raise ValueError("the code is nested too deeply") from error


@lru_cache(maxsize=256)
def as_tool(name: str, source: str) -> FunctionTool[..., Any]:
    """A tool with the function's schema, which returns its checked arguments. Raises ValueError."""
    function = _functions(source).get(name)
    if function is None:
        raise ValueError(f"the tool {name} must define a function: `def {name}(...):`")
    if not (doc := ast.get_docstring(function)):
        raise ValueError(f"give {name} a docstring, which tells the model when to call it")
    parameters = _parameters(function)

    def stand_in(**arguments: Any) -> dict[str, Any]:
        return arguments

    stand_in.__name__, stand_in.__doc__ = name, doc
    stand_in.__annotations__ = {p.name: p.annotation for p in parameters}
    try:
        vars(stand_in)["__signature__"] = inspect.Signature(parameters)
        return FunctionTool(stand_in).prepare(stateful=False)
    except BadInput as error:
        raise ValueError(f"the parameters of {name} have no JSON schema") from error


def tool_spec(name: str, source: str) -> ToolSpec:
    return as_tool(name, source).specs()[0]


def hook_functions(source: str) -> list[str]:
    """Which of `HOOK_FUNCTIONS` the file defines. Raises ValueError."""
    defined = {name: f for name, f in _functions(source).items() if name in HOOK_FUNCTIONS}
    for name, function in defined.items():
        if len(function.args.args) != len(HOOK_FUNCTIONS[name]):
            raise ValueError(f"write `def {_hook_signature(name)}:`")
    if not defined:
        raise ValueError(f"a hook defines any of {', '.join(map(_hook_signature, HOOK_FUNCTIONS))}")
    return list(defined)


def called_tools(source: str) -> list[str]:
    """The tools that the code calls by a name that is written out."""
    names = []
    for node in ast.walk(parse(source)):
        match node:
            case ast.Call(ast.Name("call_tool"), [ast.Constant(str(name)), *_]):
                names.append(name)
    return names


def may_call(source: str, tool: str) -> bool:
    """Code may pass a tool's name to a helper that calls it."""
    return CALL_TOOL in source and any(f"{quote}{tool}{quote}" in source for quote in "'\"")


def asks_model(source: str) -> bool:
    """Whether the code uses the `ask_model` that it is given, and not a function of its own."""
    if ASK_MODEL not in source or ASK_MODEL in _functions(source):
        return False
    names = (node for node in ast.walk(parse(source)) if isinstance(node, ast.Name))
    return any(name.id == ASK_MODEL for name in names)


def _hook_signature(name: str) -> str:
    return f"{name}({', '.join(HOOK_FUNCTIONS[name])})"


def _functions(source: str) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in parse(source).body if isinstance(node, ast.FunctionDef)}


def _parameters(function: ast.FunctionDef) -> list[inspect.Parameter]:
    given = function.args
    if given.posonlyargs or given.vararg or given.kwarg:
        raise ValueError(f"give {function.name} named parameters only, with no `/`, *args or **kw")
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults]
    parameters = []
    for argument, default in zip(
        given.args + given.kwonlyargs, defaults + given.kw_defaults, strict=True
    ):
        try:
            kind = _type(argument.annotation)
            value = inspect.Parameter.empty if default is None else ast.literal_eval(default)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise ValueError(
                f"give the parameter {argument.arg} a type made of str, int, float, bool, list, "
                "dict, Literal and None, and a plain value as its default, if any"
            ) from error
        only = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(argument.arg, only, default=value, annotation=kind))
    return parameters


def _type(node: ast.expr | None) -> Any:
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("typing"), name):
            return _TYPES[name]
        case ast.Constant(None):
            return type(None)
        case ast.BinOp(left, ast.BitOr(), right):
            return _type(left) | _type(right)
        case ast.Subscript(ast.Name(name) | ast.Attribute(ast.Name("typing"), name), inner):
            items = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            if name == "Literal":
                return Literal[tuple(map(ast.literal_eval, items))]
            if name in ("Optional", "Union"):
                return reduce(or_, [*map(_type, items), *[None] * (name == "Optional")])
            return _TYPES[name][tuple(map(_type, items))]
    raise ValueError("not a type that JSON can hold")
