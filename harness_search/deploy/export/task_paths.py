"""The paths that a task's code builds. A tool may use them only once it is called."""

import ast
import glob
import re
from collections.abc import Iterator
from pathlib import PurePath

_JOINS = ("joinpath", "with_name", "join")
_OPENS = re.compile(r"(\w+\.)?(open|Path|connect|read_\w+|load_workbook)")
_HAS_EXTENSION = re.compile(r".*\*.*\.\w+")


def patterns(node: ast.AST) -> Iterator[str]:
    """The glob patterns for `HERE / f"{name}.json"`, `HERE.glob("*.md")` and the like."""
    match node:
        case ast.Call(ast.Attribute(attr="glob" | "rglob" as how), [ast.Constant(str(text))]):
            found = [f"**/{text}" if how == "rglob" else text]
        case ast.BinOp(_, ast.Div(), right):
            found = [_as_pattern(right)]
        case ast.Call(ast.Attribute(attr=name), [*_, last]) if name in _JOINS:
            found = [_as_pattern(last)]
        case _:
            found = []
    yield from (one for one in found if _HAS_EXTENSION.fullmatch(one) and _is_relative(one))


def from_working_folder(module: ast.Module) -> Iterator[str]:
    """Each relative path that is opened as it is written."""
    nodes = list(ast.walk(module))
    joined = [n.right for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div)]
    for node in nodes:
        match node:
            case ast.Call(opener, [ast.Constant(str(text)), *_]) if node not in joined:
                if _OPENS.fullmatch(ast.unparse(opener)) and _is_relative(text):
                    yield text


def _as_pattern(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)):
            return glob.escape(text)
        case ast.JoinedStr(parts):
            return re.sub(r"\*+", "*", "".join(map(_as_pattern, parts)))
        case ast.BinOp(left, ast.Add(), right):
            return _as_pattern(ast.JoinedStr([left, right]))
    return "*"


def _is_relative(text: str) -> bool:
    return not PurePath(text).is_absolute()
