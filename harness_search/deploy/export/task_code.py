"""A task's Python, without the parts that only a measurement needs."""

import ast
from collections.abc import Iterable

_ARGUMENTS = ("instructions", "cases", "tools", "grade")
_FOR_MEASURING = ("cases", "grade", "reference", "teacher")


def without_measurement(source: bytes) -> bytes:
    """Drops those arguments of `Task(...)`, and the definitions that only they led to."""
    module = ast.parse(source)
    dropped: list[ast.AST] = [part for call in ast.walk(module) for part in _strip(call)]
    if not dropped:
        return source
    dropped += [node for node in module.body if _is_main_block(node)]
    module.body = [node for node in module.body if node not in dropped]
    while unused := (_names(dropped) - {"task"}) & _unused(module):
        for node in module.body[:]:
            if isinstance(node, ast.Import | ast.ImportFrom):
                node.names = [alias for alias in node.names if _bound(alias) not in unused]
                if not node.names:
                    module.body.remove(node)
            elif _defined(node) in unused:
                module.body.remove(node)
                dropped.append(node)
    return f"{ast.unparse(module)}\n".encode()


def _strip(call: ast.AST) -> list[ast.expr]:
    match call:
        case ast.Call(ast.Name("Task") | ast.Attribute(attr="Task")):
            if any(isinstance(value, ast.Starred) for value in call.args):
                return []
        case _:
            return []
    given = [*map(ast.keyword, _ARGUMENTS, call.args), *call.keywords]
    call.args, call.keywords = [], [one for one in given if one.arg not in _FOR_MEASURING]
    if any(one.arg == "cases" for one in given):
        call.keywords.append(ast.keyword("cases", ast.List([], ast.Load())))
    return [one.value for one in given if one.arg in _FOR_MEASURING]


def _unused(module: ast.Module) -> set[str]:
    """The names that are bound at the top, and that no other statement mentions."""
    bound: set[str | None] = set()
    used: set[str] = set()
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            bound.update(map(_bound, node.names))
        else:
            bound.add(_defined(node))
            used |= _names([node]) - {_defined(node)}
    return set(filter(None, bound)) - used


def _defined(node: ast.stmt) -> str | None:
    match node:
        case (  # a decorator may have registered it as a tool
            ast.FunctionDef(name=name, decorator_list=[])
            | ast.AsyncFunctionDef(name=name, decorator_list=[])
            | ast.ClassDef(name=name)
            | ast.Assign(targets=[ast.Name(name)])
            | ast.AnnAssign(target=ast.Name(name))
        ):
            return name
    return None


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
