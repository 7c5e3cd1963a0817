"""Reads a repository's syntax trees so that two ways of importing one thing compare equal.

Nothing here runs the code.
"""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name

_MAX_HOPS = 20


class Repository:
    def __init__(self, sources: Mapping[str, str | bytes]) -> None:
        """Raises SyntaxError, or ImportError for a relative import that leaves the package."""
        self._modules = {_module_name(path): _Module(path, text) for path, text in sources.items()}

    def resolve(self, dotted: str) -> str | None:
        """Where the name is defined, through any re-exports; None if nowhere."""
        for _ in range(_MAX_HOPS):
            if dotted in self._modules or dotted.partition(".")[0] not in self._modules:
                return dotted
            owner, _, name = dotted.rpartition(".")
            module = self._modules.get(self.resolve(owner) or "")
            if module is None or name not in module.names:
                return None
            if module.names[name] == dotted:
                return dotted
            dotted = module.names[name]
        return None

    def broken_imports(self) -> list[str]:
        return [
            f"{module.path} imports {target}"
            for module in self._modules.values()
            for _, _, target in module.imports(ast.walk(module.tree))
            if self.resolve(target) is None
        ]

    def names(self, path: str) -> set[str]:
        """All that the file defines, assigns or imports."""
        return set(self._modules[_module_name(path)].names)

    def exports(self, package: str) -> dict[str, str | None]:
        listed = [
            item.value
            for node in self._modules[package].tree.body
            if "__all__" in _assigned(node)
            for item in ast.walk(node)
            if isinstance(item, ast.Constant) and isinstance(item.value, str)
        ]
        return {name: self.resolve(f"{package}.{name}") for name in listed}

    def functions(self, path: str) -> dict[str, str]:
        """Each function of the file, with every name it uses replaced by its definition's."""
        module = self._modules[_module_name(path)]
        return {
            name: ast.dump(_Canonical(self, module, node).visit(copy.deepcopy(node)))
            for name, node in module.functions.items()
        }

    def parameters(self, dotted: str) -> ast.arguments | None:
        owner, _, name = dotted.rpartition(".")
        function = self._modules[owner].functions.get(name) if owner in self._modules else None
        return function.args if function else None


class _Module:
    def __init__(self, path: str, text: str | bytes) -> None:
        self.path, self.tree = path, ast.parse(text, path)
        self.functions: dict[str, ast.FunctionDef] = {}
        self.names: dict[str, str] = {}
        for node in self.tree.body:
            self.names |= {name: bound for name, bound, _ in self.imports([node])}
            own = _assigned(node)
            if isinstance(node, ast.FunctionDef):
                self.functions[node.name] = node
                own = [node.name]
            self.names |= {name: f"{_module_name(path)}.{name}" for name in own}

    def imports(self, nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str, str]]:
        """For each import: the name it binds, what that stands for, and what must exist."""
        package = self.path.rpartition("/")[0].replace("/", ".")
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield alias.asname or bound, bound, alias.name
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    target = f"{source}.{alias.name}"
                    yield alias.asname or alias.name, target, target


class _Canonical(ast.NodeTransformer):
    def __init__(self, repository: Repository, module: _Module, function: ast.AST) -> None:
        self._repository = repository
        local = {name: bound for name, bound, _ in module.imports(ast.walk(function))}
        self._names = module.names | local

    def visit_Import(self, node: ast.AST) -> None:
        return None

    def visit_ImportFrom(self, node: ast.AST) -> None:
        return None

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)  # an annotation changes nothing

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        first, dot, rest = ast.unparse(node).partition(".")
        if first not in self._names:
            return node
        return ast.Name(f"@{self._repository.resolve(self._names[first] + dot + rest)}", ast.Load())

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self.visit_Name(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        signature = self._repository.parameters(getattr(node.func, "id", "").removeprefix("@"))
        if signature and len(node.args) <= len(signature.args):
            passed = map(ast.keyword, [parameter.arg for parameter in signature.args], node.args)
            node.keywords = sorted([*passed, *node.keywords], key=lambda word: word.arg or "")
            node.args = []
        return node


def _assigned(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.AnnAssign | ast.AugAssign):
        return [ast.unparse(node.target)]
    return list(map(ast.unparse, node.targets)) if isinstance(node, ast.Assign) else []


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
