"""A task's Python, without the parts that only a measurement needs."""

import ast
from collections.abc import Iterable, Iterator

_HOMES_OF_TASK = ("harness_search", "harness_search.task.task")
_ARGUMENTS = ("instructions", "cases", "tools", "grade")
_FOR_MEASURING = ("cases", "grade", "reference", "teacher")


def without_measurement(source: bytes) -> bytes:
    """Drops those arguments of `Task(...)`, and the definitions that only they led to."""
    module = ast.parse(source)
    dropped: list[ast.AST] = [part for call in _task_calls(module) for part in _strip(call)]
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


def own_names(module: ast.Module) -> Iterator[str]:
    """The full names of what the code takes from this package."""
    spellings = {"hs", "harness_search"}
    for node in ast.walk(module):
        match node:
            case ast.Import(names):
                yield from (one.name for one in names if one.name.startswith("harness_search."))
                spellings |= {_bound(one) for one in names if one.name == "harness_search"}
            case ast.ImportFrom(str(source), names) if source.split(".")[0] == "harness_search":
                yield from (f"{source}.{one.name}" for one in names if one.name != "*")
    for node in ast.walk(module):
        match node:
            case ast.Attribute(ast.Name(name), attribute) if name in spellings:
                yield f"harness_search.{attribute}"


def _task_calls(module: ast.Module) -> list[ast.Call]:
    """Only those of our `Task`: a tool may well use another class of that name."""
    spellings = {name for node in ast.walk(module) for name in _spellings_of_task(node)}
    spellings.add("hs.Task")  # wherever `hs` was imported from
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) in spellings]


def _spellings_of_task(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names):
            ours = (alias for alias in names if alias.name in _HOMES_OF_TASK)
            yield from (f"{alias.asname or alias.name}.Task" for alias in ours)
        case ast.ImportFrom(module, names) if module in _HOMES_OF_TASK:
            yield from (alias.asname or "Task" for alias in names if alias.name in ("Task", "*"))


def _strip(call: ast.Call) -> list[ast.expr]:
    if any(isinstance(value, ast.Starred) for value in call.args):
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
